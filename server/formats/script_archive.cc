#include "formats/script_archive.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "formats/pickle.h"
#include "formats/pickle_globals.h"
#include "formats/script_inputs.h"
#include "formats/script_origin.h"
#include "formats/script_parser.h"

namespace opsmith {
namespace {

void ReadCode(Archive& archive, std::string_view root, Script& script, Arena& arena) {
  size_t bytes = 0;
  for (const std::string_view entry : archive.Names()) {
    std::string_view path = entry;
    if (!absl::ConsumePrefix(&path, root) || !absl::ConsumePrefix(&path, "code/") ||
        !absl::ConsumeSuffix(&path, ".py"))
      continue;
    const std::string_view text = archive.Read(entry).view;
    bytes += text.size();
    if (bytes > kMaxScriptCodeBytes)
      Refuse(Code::kLimitExceeded, "the archive has over {} bytes of code", kMaxScriptCodeBytes);
    ParseScript(text, entry, absl::StrReplaceAll(path, {{"/", "."}}), script, arena);
  }
}

int64_t ReadOperatorVersion(Archive& archive, std::string_view root) {
  constexpr int64_t kNewest = 10;
  const std::string hidden = absl::StrCat(root, ".data/version");
  const Bytes text =
      archive.Read(archive.Contains(hidden) ? hidden : absl::StrCat(root, "version"));
  int64_t version = 0;
  if (!absl::SimpleAtoi(text.view, &version) || version > kNewest) {
    Refuse(Code::kUnsupportedFormat,
           "the archive's operators are not of a version up to {}; upgrade opsmith", kNewest);
  }
  return version;
}

// Names each weight by the shortest path to it, as far as that is a key of the state_dict.
void NameWeights(const Object& root, std::string_view prefix, const Script& script, Arena& arena) {
  constexpr size_t kLongestName = 1024;
  std::deque<std::pair<const Object*, std::string>> pending = {{&root, std::string(prefix)}};
  absl::flat_hash_set<const Object*> seen;
  for (; !pending.empty(); pending.pop_front()) {
    const auto& [object, path] = pending.front();
    if (!seen.insert(object).second) continue;
    if (object->leaf.Is<Value>() && object->leaf.AsValue()->name.empty())
      object->leaf.AsValue()->name = arena.Keep(path);
    if (object->kind == Object::Kind::kInstance &&
        script.functions.contains(absl::StrCat(object->name, ".__setstate__")))
      RefuseOwnState(object->name);
    for (size_t i = 0; i < object->items.size(); ++i) {
      const auto* key = i < object->keys.size() ? object->keys[i].If<std::string_view>() : nullptr;
      pending.emplace_back(
          object->items[i],
          absl::StrCat(path, path.empty() ? "" : ".",
                       key != nullptr ? key->substr(0, kLongestName) : absl::StrCat(i))
              .substr(0, kLongestName));
    }
  }
}

const ScriptFunction& FindMethod(const Script& script, std::string_view type,
                                 std::string_view method) {
  const std::string prefix = absl::StrCat(type, ".");
  // Of overloads, such as those of nn.LSTM, the first is the one for tensors.
  for (const std::string_view suffix : {"", "__0"}) {
    const auto found = script.functions.find(absl::StrCat(prefix, method, suffix));
    if (found == script.functions.end()) continue;
    if (!found->second.fault.empty()) Refuse(Code::kDamagedFile, "{}", found->second.fault);
    return found->second;
  }
  std::vector<std::string_view> methods;
  for (const auto& [name, function] : script.functions) {
    if (name.starts_with(prefix)) methods.push_back(std::string_view(name).substr(prefix.size()));
  }
  std::ranges::sort(methods);
  if (methods.empty())
    Refuse(Code::kNotAGraph, "the archive's module has no compiled method; trace or script it");
  Refuse(Code::kInvalidOption, "the module has no method '{}'; pick one of {} with --method",
         method, absl::StrJoin(methods, ", "));
}

// The code calls a submodule's hooks, but Python calls those of the module itself.
void RefuseHooks(const Script& script, std::string_view type) {
  const auto found = script.classes.find(type);
  if (found == script.classes.end()) return;
  for (const ScriptFunction::Parameter& field : found->second.fields) {
    if (field.name == "__forward_hooks__" || field.name == "__forward_pre_hooks__")
      Refuse("the module has forward hooks; script a module that calls it");
  }
}

}  // namespace

Graph ReadScriptArchive(const std::shared_ptr<Archive>& archive, std::string_view root,
                        const ReadOptions& options, std::shared_ptr<const void>& storage,
                        Arena& arena) {
  const auto script = std::make_shared<Script>();
  storage = script;
  script->locate = [archive, &script = *script,
                    &arena](const std::vector<Diagnostic>& diagnostics) {
    LocateCallSites(script, diagnostics, *archive, arena);
  };
  ReadCode(*archive, root, *script, arena);
  script->operator_version = ReadOperatorVersion(*archive, root);

  TorchWeights weights(arena);
  const auto load = [&](std::string_view name) {
    return Unpickle(archive->Read(absl::StrCat(root, name, ".pkl")).view,
                    {arena, &weights, [&](std::string_view key) {
                       return archive->ReadUnchecked(absl::StrCat(root, name, "/", key));
                     }});
  };
  const Object* module = load("data");
  script->constants = load("constants");
  CheckPickle(module->kind == Object::Kind::kInstance);
  NameWeights(*module, "", *script, arena);
  NameWeights(*script->constants, "constants", *script, arena);

  const std::string_view method = options.method.empty() ? "forward" : options.method;
  script->entry = &FindMethod(*script, module->name, method);
  if (method == "forward") RefuseHooks(*script, module->name);
  script->arguments = {module};
  const std::string traced = absl::StrCat(root, "traced_inputs.pkl");
  const Object* examples = archive->Contains(traced)
                               ? Unpickle(archive->Read(traced).view, {arena})->Find(method)
                               : nullptr;
  Block& body = arena.NewBlock();
  DeclareScriptInputs(*script, examples, options.inputs, body, arena);
  return {.body = &body,
          .name = "model",
          .weights = weights.values(),
          .is_validated = false,
          .script = script.get()};
}

}  // namespace opsmith

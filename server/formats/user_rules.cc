#include "formats/user_rules.h"

#include <algorithm>
#include <deque>

#include "absl/strings/str_replace.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/text.h"
#include "formats/onnx_framing.h"
#include "formats/onnx_source.h"
#include "formats/wire_format.h"
#include "onnx/defs/parser.h"

namespace opsmith {
namespace {

// A rule imports this domain to say from which opset on it applies.
constexpr std::string_view kSinceDomain = "opsmith.since";

struct Storage {
  onnx::ModelProto file;
  std::deque<OnnxSource> bodies;
};

// libonnx's parser recurses without a limit.
void CheckNesting(std::string_view text) {
  int depth = 0;
  char closer = 0;  // Of the string or the comment that the text is in.
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (closer != 0) {
      if (closer == '"' && letter == '\\') ++i;
      if (letter == closer) closer = 0;
      continue;
    }
    if (letter == '"' || letter == '#') closer = letter == '#' ? '\n' : '"';
    if (letter == '{' || letter == '(' || letter == '<') ++depth;
    if (letter == '}' || letter == ')' || (letter == '>' && !text.substr(0, i).ends_with('=')))
      depth = std::max(depth - 1, 0);
    if (depth > kMaxTextNesting)
      Refuse(Code::kLimitExceeded, "its brackets are nested over {} deep", kMaxTextNesting);
  }
}

void ParseText(const std::string& text, onnx::ModelProto& model) {
  CheckNesting(text);
  onnx::OnnxParser parser(text.c_str());
  onnx::Common::Status status;
  try {
    if (text.contains("ir_version") && onnx::OnnxParser(text.c_str()).Parse(model).IsOK()) return;
    model.Clear();
    while (status.IsOK() && !parser.EndOfInput()) status = parser.Parse(*model.add_functions());
  } catch (const std::exception& error) {
    Refuse(Code::kInvalidGraph, "it is not ONNX text: {}", error.what());
  }
  Require(status.IsOK(), "it is not ONNX text: {}{}",
          absl::StrReplaceAll(status.ErrorMessage(), {{"\r", ""}, {"\n", " "}}),
          InvisibleCause(text));
}

void Parse(std::string_view file, onnx::ModelProto& model) {
  if (file.size() > kMaxRulesBytes)
    Refuse(Code::kLimitExceeded, "it is over {} bytes", kMaxRulesBytes);
  if (const std::optional<std::string_view> text = AsText(file))
    return ParseText(std::string(*text), model);
  const bool is_model = HasFieldsOfModel(file) || file.starts_with('\x08');
  Require(is_model ? ParseMessage(file, model) : ParseMessage(file, *model.add_functions()),
          "it is neither an ONNX function nor a model with functions");
}

void Add(onnx::FunctionProto& function, OnnxSource& storage, std::vector<UserRule>& rules,
         Arena& arena) {
  Require(!function.domain().empty() && function.domain() != kOnnxDomain,
          R"(it has no domain; add the operator's namespace, such as domain: "aten")");
  UserRule rule = ReadOnnxFunction(function, storage, arena);
  for (const onnx::OperatorSetIdProto& import : function.opset_import()) {
    if (import.domain() == kSinceDomain)
      rule.since = static_cast<int>(std::clamp<int64_t>(import.version(), 0, INT32_MAX));
  }
  Require(
      std::ranges::none_of(rules,
                           [&](const UserRule& other) {
                             return Covers(other.target, rule.target) &&
                                    Covers(rule.target, other.target) && other.since == rule.since;
                           }),
      R"(it is defined twice; let one apply from a later opset, with "{}": N among its imports)",
      kSinceDomain);
  if (rules.size() >= kMaxUserRules)
    Refuse(Code::kLimitExceeded, "there are over {} rules", kMaxUserRules);
  rules.push_back(std::move(rule));
}

}  // namespace

std::shared_ptr<const void> ReadUserRules(std::string_view file, std::vector<UserRule>& rules,
                                          Arena& arena) {
  const auto storage = std::make_shared<Storage>();
  std::string subject = "a file of rules";
  try {
    Parse(file, storage->file);
    Require(!storage->file.functions().empty(), "it defines no function");
    for (onnx::FunctionProto& function : *storage->file.mutable_functions()) {
      subject = Format("the rule for {}", function.name());
      Add(function, storage->bodies.emplace_back(), rules, arena);
    }
  } catch (const Refusal& refusal) {
    Refuse(refusal.code() == Code::kLimitExceeded ? refusal.code() : Code::kInvalidRule, "{}: {}",
           subject, refusal.what());
  }
  return storage;
}

}  // namespace opsmith

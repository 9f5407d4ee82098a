#include "formats/script_inputs.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

// `List` for `List[int]`.
std::string_view HeadOf(const Expression& type) {
  return type.kind == Expression::Kind::kIndex ? type.operands.front().name : type.name;
}

std::span<const Expression> ParametersOf(const Expression& type) {
  if (type.kind != Expression::Kind::kIndex) return {};
  return std::span(type.operands).subspan(1);
}

bool HasParts(const Expression& type) {
  return type.kind == Expression::Kind::kIndex || type.name.contains('.');
}

const Object* ExampleAt(const Object* examples, size_t index) {
  return examples != nullptr && index < examples->items.size() ? examples->items[index] : nullptr;
}

class InputDeclarer {
 public:
  InputDeclarer(const Script& script, std::span<const InputSpec> given, Block& body, Arena& arena)
      : script_(script), given_(given), body_(body), arena_(arena) {
    for (const InputSpec& spec : given) names_.insert(spec.name);
    for (const auto& parameter : script.entry->parameters) parameters_.insert(parameter.name);
  }

  // Whether the request gives the next input, which would be `name` or a part of it.
  bool IsGiven(const Expression& type, std::string_view name) const {
    if (names_.contains(name) || names_.contains(absl::StrCat(body_.inputs.size()))) return true;
    const Expression& held =
        HeadOf(type) == "Optional" && !ParametersOf(type).empty() ? ParametersOf(type)[0] : type;
    return HasParts(held) && !GivenKeys(name).empty();
  }

  Object* Declare(const Expression& type, std::string_view name, const Object* example) {
    if (++depth_ > kMaxTextNesting || ++parts_ > kMaxResults) {
      Refuse(Code::kLimitExceeded,
             "the model's inputs are nested over {} deep, or have over {} parts", kMaxTextNesting,
             kMaxResults);
    }
    Object* argument = arena_.Keep(DeclareByType(type, name, example));
    --depth_;
    return argument;
  }

  void RefuseMissing() const {
    if (missing_.empty()) return;
    Refuse(Code::kInvalidOption,
           "the archive does not record the types of its inputs; add{}, where a type reads like "
           "float32[batch,3,224,224]",
           missing_);
  }

 private:
  std::vector<std::string_view> GivenKeys(std::string_view name) const {
    std::vector<std::string_view> keys;
    for (const InputSpec& spec : given_) {
      std::string_view key = spec.name;
      if (absl::ConsumePrefix(&key, name) && absl::ConsumePrefix(&key, "_") &&
          !IsOfLongerParameter(spec.name, name.size()))
        keys.push_back(key);
    }
    return keys;
  }

  // `state_mask` is no part of `state` if it is a parameter itself.
  bool IsOfLongerParameter(std::string_view given, size_t length) const {
    for (size_t end = given.size(); end > length && end != std::string_view::npos;
         end = given.rfind('_', end - 1)) {
      if (parameters_.contains(given.substr(0, end))) return true;
    }
    return false;
  }

  std::string_view PartName(std::string_view name, const absl::AlphaNum& key) {
    return arena_.Keep(absl::StrCat(name, "_", key));
  }

  Object Input(Type type, std::string_view name, bool is_number) {
    const Value input = body_.inputs.emplace_back(arena_.NewValue({std::move(type)}, &body_));
    if (!declared_.insert(name).second)
      Refuse("two inputs of the model would have the name '{}'; rename one of the parameters",
             name);
    input->name = name;
    input->is_number = is_number;
    return {.leaf = input};
  }

  void NoteMissing(std::string_view name) {
    absl::StrAppend(&missing_, " --input '", name, ":DTYPE[DIMS]'");
  }

  Object DeclareTensor(const Expression& type, std::string_view name, const Object* example) {
    const Type recorded =
        example != nullptr && example->leaf.Is<Value>() ? example->leaf.AsValue().type() : Type();
    if (recorded.dtype == DType::kUnknown && !IsGiven(type, name)) NoteMissing(name);
    return Input(recorded, name, false);
  }

  Object DeclareList(const Expression& item, std::string_view name, const Object* example) {
    Object list = {.kind = Object::Kind::kList};
    for (size_t i = 0;; ++i) {
      const std::string_view part = PartName(name, i);
      const bool is_named = names_.contains(part) || !GivenKeys(part).empty();
      if (example != nullptr ? i == example->items.size() : i > 0 && !is_named) return list;
      list.items.push_back(Declare(item, part, ExampleAt(example, i)));
    }
  }

  Object DeclareDict(const Expression& item, std::string_view name, const Object* example) {
    Object dict = {.kind = Object::Kind::kDict};
    if (example != nullptr) dict.keys = example->keys;
    if (example == nullptr) dict.keys.assign_range(GivenKeys(name));
    if (example == nullptr && HeadOf(item) != "Optional" && HasParts(item))
      Refuse(
          "names cannot tell the keys of '{}' from the parts of its items; trace the model, or "
          "flatten it",
          name);
    if (example == nullptr && dict.keys.empty()) NoteMissing(PartName(name, "KEY"));
    for (const Argument& key : dict.keys) {
      const std::string_view part =
          key.Is<Dim>() ? PartName(name, key.AsInt()) : PartName(name, key.AsText());
      dict.items.push_back(Declare(item, part, ExampleAt(example, dict.items.size())));
    }
    return dict;
  }

  Object DeclareByType(const Expression& type, std::string_view name, const Object* example) {
    const std::string_view head = HeadOf(type);
    const std::span<const Expression> parameters = ParametersOf(type);
    if (head == "Tensor") return DeclareTensor(type, name, example);
    if (head == "int") return Input({DType::kInt64, Dims()}, name, true);
    if (head == "float") return Input({DType::kFloat64, Dims()}, name, true);
    if (head == "bool") return Input({DType::kBool, Dims()}, name, true);
    if (head == "Optional" && parameters.size() == 1)
      return IsGiven(type, name) ? *Declare(parameters[0], name, example) : Object();
    if (head == "List" && parameters.size() == 1) return DeclareList(parameters[0], name, example);
    if (head == "Dict" && parameters.size() == 2 &&
        (example != nullptr || parameters[0].name == "str"))
      return DeclareDict(parameters[1], name, example);
    Object tuple = {.kind = Object::Kind::kTuple};
    const auto add = [&](const Expression& part, const absl::AlphaNum& key) {
      tuple.items.push_back(
          Declare(part, PartName(name, key), ExampleAt(example, tuple.items.size())));
    };
    const auto named = script_.classes.find(head);
    if (head == "Tuple") {
      for (const Expression& part : parameters) add(part, tuple.items.size());
    } else if (named != script_.classes.end() && named->second.base == "NamedTuple") {
      tuple.name = head;
      for (const auto& field : named->second.fields) add(field.type, field.name);
    } else {
      Refuse("the parameter '{}' has the type {}, which no ONNX input can have; give it a default",
             name, head);
    }
    return tuple;
  }

  const Script& script_;
  std::span<const InputSpec> given_;
  Block& body_;
  Arena& arena_;
  absl::flat_hash_set<std::string_view> names_;
  absl::flat_hash_set<std::string_view> parameters_;
  absl::flat_hash_set<std::string_view> declared_;
  std::string missing_;
  int depth_ = 0;
  int64_t parts_ = 0;
};

}  // namespace

void DeclareScriptInputs(Script& script, const Object* examples, std::span<const InputSpec> given,
                         Block& body, Arena& arena) {
  InputDeclarer declarer(script, given, body, arena);
  for (size_t i = 1; i < script.entry->parameters.size(); ++i) {
    const auto& [name, type, fallback] = script.entry->parameters[i];
    const bool takes_default = fallback && !declarer.IsGiven(type, name);
    script.arguments.push_back(
        takes_default ? nullptr : declarer.Declare(type, name, ExampleAt(examples, i - 1)));
  }
  // A name that the model lacks is the likelier mistake, and is reported when the types are set.
  const bool all_known = std::ranges::all_of(
      given, [&](const InputSpec& spec) { return static_cast<bool>(spec.Among(body.inputs)); });
  if (all_known) declarer.RefuseMissing();
}

}  // namespace opsmith

#include <algorithm>
#include <ranges>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lower/script_flow.h"
#include "lower/script_runner.h"

namespace opsmith {
namespace {

// `torch.add` is aten::add, and `ops.a.b` is a::b.
std::optional<Target> OperatorNamed(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kBuiltIns[] = {
      {"int", "Int"}, {"float", "Float"}, {"bool", "Bool"}, {"str", "str"}, {"sorted", "sorted"}};
  for (const auto& [written, op] : kBuiltIns) {
    if (name == written) return Target{"aten", op};
  }
  if (absl::ConsumePrefix(&name, "torch.")) return Target{"aten", name};
  if (!absl::ConsumePrefix(&name, "ops.") || !name.contains('.')) return std::nullopt;
  const std::string_view domain = name.substr(0, name.find('.'));
  // Torch's `onnx` and `higher_order` operators are not those that lowering knows by these names.
  return Target{domain == kOnnxDomain || domain == "higher_order" ? "torch" : domain,
                name.substr(domain.size() + 1)};
}

const Expression* ClassConstant(const Script& script, std::string_view type,
                                std::string_view name) {
  const auto found = script.classes.find(type);
  if (found == script.classes.end()) return nullptr;
  for (const ScriptFunction::Parameter& field : found->second.fields) {
    if (field.name == name && field.fallback) return &*field.fallback;
  }
  return nullptr;
}

const Expression& OperandOf(const Expression& call, size_t index) {
  Require(index + 1 < call.operands.size(), "it needs more than {} arguments", index);
  return call.operands[index + 1];
}

// For a type such as `List[int]`, whatever the types of the items.
bool HasFormOf(const Datum& value, const Expression& type) {
  const std::string_view head = type.operands.front().name;
  if (type.operands.size() == 1) return false;
  if (head == "List") return value.is_list();
  if (head == "Dict") return value.kind == Datum::Kind::kDict;
  return value.kind == Datum::Kind::kTuple && value.items.size() + 1 == type.operands.size();
}

bool MayBeDevice(const Datum& value) {
  constexpr std::string_view kKinds[] = {"cpu", "cuda", "hip", "hpu", "meta", "mps", "xla", "xpu"};
  const std::string_view text = value.is_text() ? value.leaf.AsText() : "";
  return std::ranges::contains(kKinds, text.substr(0, text.find(':')));
}

// A device is kept as its name, a member of an enum as its value, and a container without a type.
bool IsDecidable(const Script& script, const Datum& value, const Expression& type) {
  if (type.kind == Expression::Kind::kIndex) {
    const std::string_view head = type.operands.front().name;
    if (head != "List" && head != "Dict" && head != "Tuple") return false;
    if (value.items.empty() && value.kind == Datum::Kind::kTuple) return head != "Tuple";
    return !HasFormOf(value, type) || (value.kind != Datum::Kind::kStack && !value.items.empty());
  }
  if (type.name == "Device") return !value.is_text();
  if (type.name == "str" && MayBeDevice(value)) return false;
  if (type.name == "int" || type.name == "float" || type.name == "str")
    return !script.has_enums || (!value.is_text() && !value.is_number());
  const auto found = script.classes.find(type.name);
  const std::string_view base = found == script.classes.end() ? "" : found->second.base;
  if (base == "Enum") return !value.is_text() && !value.is_number();
  if (base.ends_with("Interface")) return value.kind != Datum::Kind::kInstance;
  return type.name != "Any" && type.name != "number" && type.name != "Scalar";
}

bool AdmitsNone(const Expression& type) {
  if (type.kind != Expression::Kind::kIndex) return type.name == "NoneType" || type.name == "Any";
  const std::string_view head = type.operands.front().name;
  return head == "Optional" || (head == "Union" && std::ranges::any_of(type.operands, AdmitsNone));
}

// What a container does not show when it is empty, or holds items of one kind.
void NoteItemType(const Expression& type, Datum& container) {
  if (type.operands.empty() ||
      (container.kind != Datum::Kind::kList && container.kind != Datum::Kind::kDict))
    return;
  const Expression& item = type.operands.back();
  container.holds_reals = item.name == "float";
  container.holds_any =
      AdmitsNone(item) || (!item.operands.empty() && item.operands.front().name == "Union");
}

}  // namespace

void ScriptRunner::Enter(const Expression& expression, std::string_view op) {
  auto& sites = heap_.script().sites;
  auto found = sites.find({&expression, frame_.caller, frame_.module_path, op});
  if (found == sites.end()) {
    op = heap_.builder().arena().Keep(std::string(op));
    found = sites
                .insert({{&expression, frame_.caller, frame_.module_path, op},
                         {{op, frame_.module_path}, &expression, frame_.caller}})
                .first;
    heap_.Spend(2);
  }
  site_ = &found->second;
  heap_.builder().set_origin(&site_->origin);
}

Datum* ScriptRunner::Evaluate(const Expression& expression, size_t expected) {
  using enum Expression::Kind;
  const auto nested = heap_.Nested();
  switch (expression.kind) {
    case kLiteral:
      return heap_.Leaf(expression.literal);
    case kLocal: {
      const Data& variables = frame_.variables->items;
      Require(expression.local < variables.size() && variables[expression.local] != nullptr,
              "'{}' is read before it is assigned", expression.name);
      return variables[expression.local];
    }
    case kGlobal:
      return Global(expression.name);
    case kAttribute:
      return Attribute(Evaluate(expression.operands.front()), expression.name);
    case kCall:
      return Call(expression, expected);
    default:
      return EvaluateParts(expression);
  }
}

Datum* ScriptRunner::EvaluateParts(const Expression& expression) {
  Data parts;
  for (const Expression& operand : expression.operands) parts.push_back(Evaluate(operand));
  if (expression.kind == Expression::Kind::kList) return heap_.List(parts);
  if (expression.kind == Expression::Kind::kTuple)
    return heap_.New({.kind = Datum::Kind::kTuple, .items = parts});
  if (expression.kind == Expression::Kind::kIndex) {
    Enter(expression, "aten::__getitem__");
    return CallOperator({heap_, {"aten", "__getitem__"}, parts});
  }
  Data entries;
  for (size_t i = 0; i < parts.size(); i += 2)
    entries.push_back(heap_.List({parts[i], parts[i + 1]}));
  Enter(expression, "aten::dict");
  return CallOperator({heap_, {"aten", "dict"}, {heap_.List(entries)}});
}

Datum* ScriptRunner::Global(std::string_view name) {
  const Script& script = heap_.script();
  if (size_t index = 0; name.starts_with("CONSTANTS.c") &&
                        absl::SimpleAtoi(absl::StripPrefix(name, "CONSTANTS.c"), &index) &&
                        index < script.constants->items.size())
    return heap_.Import(*script.constants->items[index], "");
  const size_t dot = name.rfind('.');
  if (const Expression* member = ClassConstant(script, name.substr(0, dot), name.substr(dot + 1))) {
    Datum* value = heap_.New(*Evaluate(*member));
    if (script.classes.at(name.substr(0, dot)).base == "Enum") value->name = name.substr(0, dot);
    return value;
  }
  if (script.functions.contains(name) || script.classes.contains(name) ||
      name.ends_with(".__new__"))
    return heap_.New({.kind = Datum::Kind::kFunction, .name = name});
  Require(dot != std::string_view::npos, "the archive does not define '{}'", name);
  const auto nested = heap_.Nested();
  return Attribute(Global(name.substr(0, dot)), name.substr(dot + 1));
}

Datum* ScriptRunner::Attribute(Datum* object, std::string_view name) {
  const Script& script = heap_.script();
  if (heap_.FailureOf(*object) || object->kind == Datum::Kind::kUnused) return object;
  if (object->kind == Datum::Kind::kLeaf) {  // A member of an enum, as a rule.
    return name == "value"
               ? heap_.Leaf(object->leaf)
               : heap_.Failed(
                     Code::kUnsupportedUse,
                     Format("it uses '{}' of a built-in value, which the archive has no code for",
                            name));
  }
  heap_.Spend(object->keys.size() / sizeof(Datum));
  if (const size_t position = PositionOf(*object, name); position < object->keys.size()) {
    const auto type = script.classes.find(object->name);
    if (read_attributes_.insert(object->items[position]).second && type != script.classes.end() &&
        object->items[position]->is_list()) {
      const auto field =
          std::ranges::find(type->second.fields, name, &ScriptFunction::Parameter::name);
      if (field != type->second.fields.end()) NoteItemType(field->type, *object->items[position]);
    }
    return object->items[position];
  }
  if (const Expression* constant = ClassConstant(script, object->name, name))
    return Evaluate(*constant);
  if (const auto method = script.functions.find(absl::StrCat(object->name, ".", name));
      method != script.functions.end())
    return heap_.New({.kind = Datum::Kind::kFunction, .name = method->first, .items = {object}});
  if (const auto type = script.classes.find(object->name);
      type != script.classes.end() && object->kind == Datum::Kind::kTuple) {
    for (const auto [field, item] : std::views::zip(type->second.fields, object->items)) {
      if (field.name == name) return item;
    }
  }
  return heap_.Failed(Code::kUnsupportedUse,
                      Format("it uses '{}' of {}, which the archive has no code for", name,
                             object->name.empty() ? "a built-in value" : object->name));
}

Datum* ScriptRunner::IsInstance(Datum* value, const Expression& type) {
  using enum Datum::Kind;
  if (heap_.FailureOf(*value)) return value;
  if (type.kind == Expression::Kind::kTuple) {
    Datum* any = heap_.Leaf(false);
    for (const Expression& each : type.operands)
      any = heap_.Apply("operator::or_", {any, IsInstance(value, each)});
    return any;
  }
  if (value->kind == kMaybe && type.name != "NoneType")
    return heap_.Apply("operator::and_", {value->items[0], IsInstance(value->items[1], type)});
  if (type.name == "NoneType")
    return CallOperator({heap_, {"aten", "__is__"}, {value, heap_.Leaf({})}});
  const auto unknown = [this] {
    return heap_.Failed(Code::kUnsupportedUse, "it asks for a type that only the compiler knew");
  };
  if (!IsDecidable(heap_.script(), *value, type)) return unknown();
  if (type.kind == Expression::Kind::kIndex) {
    const auto parameters = std::span(type.operands).subspan(1);
    if (!HasFormOf(*value, type)) return heap_.Leaf(false);
    Datum* all = heap_.Leaf(true);
    const auto require = [&](Datum* part, const Expression& part_type) {
      heap_.Spend(1);
      all = heap_.Apply("operator::and_", {all, IsInstance(part, part_type)});
    };
    for (const Argument& key : value->keys) require(heap_.Leaf(key), parameters.front());
    for (size_t i = 0; i < value->items.size(); ++i)
      require(value->items[i], value->kind == kTuple ? parameters[i] : parameters.back());
    return value->holds_any && all->leaf != Argument(false) ? unknown() : all;
  }
  const std::string_view own = value->is_tensor()                       ? "Tensor"
                               : value->is_text()                       ? "str"
                               : value->leaf.Is<Dim>()                  ? "int"
                               : value->is_real()                       ? "float"
                               : value->is_number()                     ? "bool"
                               : value->leaf.Is<std::complex<double>>() ? "complex"
                                                                        : value->name;
  return heap_.Leaf(own == type.name || (type.name == "list" && value->is_list()) ||
                    (type.name == "tuple" && value->kind == kTuple));
}

Datum* ScriptRunner::CallBuiltIn(const Expression& call, std::string_view name) {
  if (name == "uninitialized") return heap_.New({.kind = Datum::Kind::kUnused});
  if (name == "isinstance") return IsInstance(Evaluate(OperandOf(call, 0)), OperandOf(call, 1));
  if (name == "getattr")
    return Attribute(Evaluate(OperandOf(call, 0)), OperandOf(call, 1).literal.AsText());
  if (name == "print" || name == "ops.prim.RaiseException") {
    Data operands;
    for (const Expression& operand : call.operands | std::views::drop(1))
      operands.push_back(Evaluate(operand));
    if (name == "print") return heap_.Leaf({});
    Enter(call, "prim::RaiseException");
    throw Raised(
        std::string(!operands.empty() && operands[0]->is_text() ? operands[0]->leaf.AsText() : ""));
  }
  if (name != "annotate" && name != "unchecked_cast") return nullptr;
  const std::string_view type = OperandOf(call, 0).name;
  Datum* value = Evaluate(OperandOf(call, 1));
  if (name == "unchecked_cast") {
    if (type == "NoneType") return heap_.Leaf({});
    return value->kind != Datum::Kind::kMaybe || AdmitsNone(OperandOf(call, 0)) ? value
                                                                                : value->items[1];
  }
  if (value->kind != Datum::Kind::kLeaf) NoteItemType(OperandOf(call, 0), heap_.Edit(value));
  if (!value->is_tensor() || (type != "int" && type != "float" && type != "number")) return value;
  Enter(call, "aten::item");
  return CallOperator(
      {heap_, type == "number" ? Target{"aten", "item"} : *OperatorNamed(type), {value}});
}

Datum* ScriptRunner::CallFunction(const Datum& callee, Data arguments) {
  if (heap_.FailureOf(callee)) {
    // It may have changed whatever it was given.
    const Datum* failed = heap_.Tensor(heap_.Hoisted(heap_.FailureOf(callee)));
    arguments.push_back(heap_.New(callee));
    heap_.Derive(*failed, arguments);
    heap_.Spoil(arguments, *failed);
    for (Datum* argument : arguments) {
      if (argument->is_list() || argument->kind == Datum::Kind::kDict)
        heap_.SpoilContainer(argument, *failed);
    }
    return heap_.New(*failed);
  }
  Require(callee.kind == Datum::Kind::kFunction, "it calls what is no function");
  std::string_view name = callee.name;
  // These choose among ways to one result. As in torch.export, they get the plain one.
  if (name == "__torch__.torch.backends.mha.get_fastpath_enabled") return heap_.Leaf(false);
  if (name == "__torch__.torch.nn.modules.transformer._detect_is_causal_mask" &&
      arguments.size() > 1)
    return arguments[1]->is_none() ? heap_.Leaf(false) : arguments[1];
  if (const auto function = heap_.script().functions.find(name);
      function != heap_.script().functions.end()) {
    arguments.insert_range(arguments.begin(), callee.items);
    return Invoke(function->second, std::move(arguments));
  }
  if (absl::ConsumeSuffix(&name, ".__new__"))
    return heap_.New({.kind = Datum::Kind::kInstance, .name = name, .path = frame_.module_path});
  return heap_.New({.kind = Datum::Kind::kTuple, .name = name, .items = std::move(arguments)});
}

Datum* ScriptRunner::Call(const Expression& call, size_t expected) {
  const Expression& callee = call.operands.front();
  const bool is_global = callee.kind == Expression::Kind::kGlobal;
  if (Datum* result = is_global ? CallBuiltIn(call, callee.name) : nullptr) return result;
  ScriptCall bound = {.heap = heap_, .expected = expected};
  std::optional<Target> target = is_global ? OperatorNamed(callee.name) : std::nullopt;
  const Datum* function = nullptr;
  if (callee.kind == Expression::Kind::kAttribute && callee.name == "tolist") {
    Datum* receiver = Evaluate(callee.operands.front());
    if (receiver->is_tensor()) {
      target = {"prim", "tolist"};
      bound.operands = {receiver};
    } else {
      function = Attribute(receiver, callee.name);
    }
  } else if (!target) {
    function = Evaluate(callee);
  }
  for (const Expression& operand : call.operands | std::views::drop(1)) {
    if (operand.keyword.empty()) {
      bound.operands.push_back(Evaluate(operand));
    } else {
      bound.keywords.emplace_back(operand.keyword, Evaluate(operand));
    }
  }
  Enter(call, target ? ToString(*target) : "prim::Call");
  if (!target) {
    Require(bound.keywords.empty(), "it passes a function an argument by name");
    return CallFunction(*function, std::move(bound.operands));
  }
  bound.target = *target;
  return CallOperator(std::move(bound));
}

}  // namespace opsmith

// The calls that a request takes out of the registry's hands.

#include <algorithm>
#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "builder/ops.h"
#include "lower/interpreter.h"
#include "lower/onnx_call.h"

namespace opsmith {
namespace {

bool HoldsTensors(const Argument& argument) {
  bool found = false;
  ForEachLeaf(argument, [&](const Argument& leaf) { found |= leaf.is_tensor(); });
  return found;
}

bool IsFixed(const Argument& argument) {
  bool fixed = true;
  ForEachLeaf(argument, [&](const Argument& leaf) {
    fixed &= leaf.Is<Dim>() ? leaf.AsDim().is_constant() : !leaf.Is<RuntimeNumber>();
  });
  return fixed;
}

// A dtype is ONNX's number for it.
Argument AsAttribute(const Argument& argument) {
  if (argument.Is<DType>()) return int{std::to_underlying(argument.AsDType())};
  ForEachLeaf(argument, [](const Argument& leaf) {
    if (!leaf.Is<std::string_view>() && !leaf.is_none())
      leaf.AsDouble();  // Refuses what is neither.
  });
  return argument;
}

// A float is as precise as `like`, the dtype of the call's first float tensor.
Value AsInput(const Argument& argument, DType like = DType::kFloat32) {
  if (argument.is_none()) return {};
  if (argument.is_tensor()) return argument.AsValue();
  const DType natural = NaturalDType(argument);
  return LiteralTensor(argument, IsFloat(natural) ? like : natural);
}

void AppendInputs(const Argument& argument, Values& inputs) {
  if (!HoldsTensors(argument)) return inputs.push_back(AsInput(argument));
  ForEachLeaf(argument, [&](const Argument& leaf) { inputs.push_back(AsInput(leaf)); });
}

OutputFacts RecordedResults(const Node& node) {
  OutputFacts facts;
  for (const Value output : node.outputs) {
    if (!output || output.dtype() == DType::kUnknown || output->is_complex)
      Refuse("the source records no real dtype for its result; give it a rule with --rules");
    facts.push_back({output.type(), output.contents()});
  }
  return facts;
}

DType FirstFloatType(const Attributes& arguments) {
  for (const Attribute& argument : arguments) {
    if (argument.value.Is<Value>() && IsFloat(argument.value.AsValue().dtype()))
      return argument.value.AsValue().dtype();
  }
  return DType::kFloat32;
}

// The file leaves out the arguments that have their default, which only the schema knows.
Attributes WithDefaults(const AtenRules& rules, const Target& target, const Attributes& given,
                        const UserRule& rule, int opset) {
  const auto is_taken = [&](std::string_view name) {
    return Find(rule.attributes, name) != nullptr ||
           std::ranges::any_of(rule.body->inputs, [&](Value input) { return input->name == name; });
  };
  try {
    const BoundCall call = rules.Bind(target, given, opset);
    Attributes named;
    for (auto value = call.arguments.begin();
         const AtenSchema::Formal& formal : call.rule->schema.formals) {
      if (formal.type.kind == ParameterKind::kIgnored) continue;
      if (formal.fallback != *value || is_taken(formal.name))
        named.push_back({formal.name, *value});
      ++value;
    }
    return named;
  } catch (const Refusal&) {
    return given;  // There is no schema.
  }
}

}  // namespace

const UserRule* Interpreter::FindUserRule(const Target& target) const {
  Target functional = target;
  if (target.domain == "aten" && IsInPlace(target.name))
    functional.name = absl::StripSuffix(target.name, "_");
  const UserRule* best = nullptr;
  const auto rank = [](const UserRule& rule) {
    return std::pair(!rule.target.overload.empty(), rule.since);
  };
  for (const UserRule& rule : overlay_.rules) {
    // Inside its own rule, an operator means the built-in one.
    const bool is_running = std::ranges::contains(user_calls_ | std::views::keys, &rule);
    if (!Covers(rule.target, functional) || rule.since > opset_ || is_running) continue;
    if (best == nullptr || rank(rule) > rank(*best)) best = &rule;
  }
  return best;
}

// Attributes take arguments by name. Inputs take those of their own name, then the others in order.
Interpreter::Slots Interpreter::CallUserRule(const Node& node, const UserRule& rule,
                                             const Attributes& arguments) {
  user_rule_nodes_ += std::ssize(rule.body->nodes);
  if (user_calls_.size() >= kMaxBlockDepth || user_rule_nodes_ > kMaxUserRuleNodes)
    Refuse(Code::kLimitExceeded, "rules call each other over {} deep, or give over {} nodes",
           kMaxBlockDepth, kMaxUserRuleNodes);
  Attributes unused = node.target->domain == "aten"
                          ? WithDefaults(registry_.aten, *node.target, arguments, rule, opset_)
                          : arguments;
  const auto take = [&](std::string_view name) -> std::optional<Argument> {
    const auto found = std::ranges::find(unused, name, &Attribute::name);
    if (found == unused.end()) return std::nullopt;
    Argument value = found->value;
    unused.erase(found);
    return value;
  };
  Attributes attributes;
  for (const auto& [name, fallback, is_keyword] : rule.attributes) {
    const std::optional<Argument> given = take(name);
    if (!given && fallback.is_none() && !node.target->is_foreign)
      Refuse("the call leaves out '{}'; give that attribute of its rule the operator's default",
             name);
    attributes.push_back({name, !given               ? Evaluate(fallback)
                                : given->is_tensor() ? *given
                                                     : AsAttribute(*given)});
  }
  std::vector<std::optional<Argument>> operands;
  for (const Value input : rule.body->inputs) operands.push_back(take(input->name));
  Slots slots;
  for (std::optional<Argument>& operand : operands) {
    if (!operand && !unused.empty()) operand = take(unused.front().name);
    slots.push_back(ToSlot(AsInput(operand.value_or(Argument()), FirstFloatType(arguments))));
  }
  for (const Attribute& argument : unused) {
    if (!argument.value.is_none())
      Refuse("its rule has no input or attribute for the argument '{}'", argument.name);
  }

  user_calls_.emplace_back(&rule, std::move(attributes));
  const absl::Cleanup leave = [this] { user_calls_.pop_back(); };
  const Values results = ReadTensors(Inline(*rule.body, slots));
  for (const auto [result, output] : std::views::zip(results, node.outputs)) {
    Require(!output || !Contradicts(result.type(), output.type()),
            "its rule gives {} where the model has {}; correct the rule", ToString(result.type()),
            output ? ToString(output.type()) : "");
  }
  return OpaqueResults(node, results);
}

// Tensors, and numbers that are known only at run time, are inputs. The rest are attributes.
Interpreter::Slots Interpreter::KeepCall(const Node& node, const Attributes& arguments) {
  Values inputs;
  Attributes attributes;
  for (const auto& [name, value, is_keyword] : arguments) {
    if (HoldsTensors(value) || !IsFixed(value) || value.is_none() || name.empty()) {
      AppendInputs(value, inputs);
    } else {
      attributes.push_back({name, AsAttribute(value)});
    }
  }
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  const Target* target =
      builder_.arena().Keep(Target{node.target->domain, node.target->name, "", 1, true});
  builder_.Warn(Code::kCustomNode,
                Format("{} stays a node of the domain '{}', so the runtime needs a plugin for it",
                       ToString(*target), target->domain));
  return OpaqueResults(node, builder_.Foreign(*target, inputs, RecordedResults(node), attributes));
}

// In the form that ONNX Runtime's ATen executor takes: each argument is an input.
Interpreter::Slots Interpreter::FallBackToAten(const Node& node, const Attributes& arguments) {
  static constexpr Target kAten = {"org.pytorch.aten", "ATen", "", 1, true};
  const Target& target = *node.target;
  Attributes attributes = {
      {"operator", IsInPlace(target.name) ? absl::StripSuffix(target.name, "_") : target.name},
      {"overload_name", target.overload == "default" ? "" : target.overload}};
  Values inputs;
  for (const auto& [name, value, is_keyword] : arguments) {
    if (name == "out") Refuse("its out= form cannot fall back; use the result instead");
    if (value.Is<std::string_view>() || value.Is<DType>()) {
      attributes.push_back({name, AsAttribute(value)});
    } else {
      AppendInputs(value, inputs);
    }
  }
  builder_.Warn(
      Code::kCustomNode,
      Format("{} becomes an ATen node, so the runtime needs PyTorch to run it", ToString(target)));
  return OpaqueResults(node, builder_.Foreign(kAten, inputs, RecordedResults(node), attributes));
}

Interpreter::Slots Interpreter::OpaqueResults(const Node& node, const Values& results) {
  const Target& target = *node.target;
  const bool is_aten = target.domain == "aten";
  if (is_aten && IsInPlace(target.name) && !results.empty())
    return {Overwrite(node.attributes.front().value, results.front())};
  if (node.outputs.empty() || (IsInPlace(target.name) && !target.is_foreign))
    Refuse(
        "it writes to its arguments, and the file does not say to which; make it return its "
        "result");
  // Torch forbids a custom operator to return a view.
  const bool may_be_view =
      is_aten && (!registry_.aten.Knows(target) || registry_.aten.MayReturnView(target, opset_));
  Slots slots;
  for (const auto [output, result] : std::views::zip(node.outputs, results)) {
    const bool is_number = output && output->is_number;
    slots.push_back(is_number     ? StandIn(output, result)
                    : may_be_view ? MaybeView(node, result)
                                  : ToSlot(result));
  }
  return slots;
}

}  // namespace opsmith

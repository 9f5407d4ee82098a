// Stands in for a node that was refused, so that lowering can go on and find the other refusals.

#include "lower/interpreter.h"

namespace opsmith {

bool MayWrite(const Target& target, const Attributes& arguments, size_t position) {
  const std::string_view op = target.name;
  if (target.domain == kOnnxDomain || target.opset != 0 || target.is_foreign) return false;
  if (target.domain != "aten") return true;
  if ((IsInPlace(op) || op == "set_data") && position == 0) return true;
  if (op.starts_with("_amp_") || op.contains("fused_") || op.ends_with("_helper") ||
      op.ends_with("_inplace") || op.starts_with("fbgemm_"))
    return true;
  if (op.starts_with("rrelu_with_noise") && position == 1) return true;
  if (op == "batch_norm_update_stats") return position > 0;
  // The running statistics come after the weight and the bias, and before the flag for training.
  if ((op.contains("batch_norm") || op == "instance_norm") && (position == 3 || position == 4))
    return arguments.size() <= 5 || arguments[5].value != Argument(false);
  return arguments[position].is_keyword || arguments[position].name.starts_with("running_");
}

// Finding the nearest names is slow, and a model may repeat an operator thousands of times.
void Interpreter::CheckKnown(const Target& target) {
  const auto name = [&] { return ToString({target.domain, target.name}); };
  if (!unknown_operators_.empty() && unknown_operators_.contains(name())) {
    throw Refusal(Code::kUnknownOperator, unknown_operators_[name()]);
  }
  try {
    registry_.CheckKnown(target);
  } catch (const Refusal& refusal) {
    unknown_operators_[name()] = refusal.what();
    throw;
  }
}

Interpreter::Slots Interpreter::BlockNode(const Node& node, const Attributes& evaluated,
                                          const Diagnostic* blocker, size_t outer_writes) {
  // The cause comes first, so that undoing the writes leaves only values of this block to read.
  const Value cause = builder_.Blocked(blocker, {}, {Facts()}).front();
  memory_.UndoOuterWrites(outer_writes, cause);

  Values inputs;
  for (const Attribute& argument : node.attributes) {
    for (const Memory::Handle* tensor : TensorsOf(argument.value))
      inputs.push_back(tensor->storage->value);
  }
  inputs.push_back(cause);  // Last, so that blockers are listed in the model's order.
  OutputFacts facts;
  for (const Value output : node.outputs)
    facts.push_back(output ? Facts{output.type(), output.contents()} : Facts());
  facts.emplace_back();
  const Values values = builder_.Blocked(nullptr, inputs, facts, evaluated);

  Slots results;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    results.push_back(node.outputs[i] ? StandIn(node.outputs[i], values[i]) : Slot());
  }
  for (size_t i = 0; i < node.attributes.size(); ++i) {
    if (!MayWrite(*node.target, node.attributes, i)) continue;
    for (Memory::Handle* tensor : TensorsOf(node.attributes[i].value))
      memory_.Spoil(tensor, values.back());
  }
  for (const Attribute& argument : node.attributes) {
    for (Memory::Handle* tensor : TensorsOf(argument.value)) {
      for (const Slot& result : results) {
        if (result.tensor != nullptr && node.target->domain != kOnnxDomain)
          Memory::MayAlias(result.tensor, tensor, values.back());
      }
    }
  }
  return results;
}

}  // namespace opsmith

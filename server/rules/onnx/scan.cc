// Steps of Scan and Loop.

#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "builder/loops.h"
#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// Emits the nodes of a block again, on other inputs.
class Inliner {
 public:
  Values Inline(const Block& block, const Values& inputs) {
    for (const auto [old, input] : std::views::zip(block.inputs, inputs)) {
      builder_.Refine(input, {old.type()});
      copies_[old] = input;
    }
    for (const Node* node : block.nodes) {
      const Values results = Copy(*node);
      for (const auto [old, result] : std::views::zip(node->outputs, results))
        copies_[old] = result;
    }
    return Copies(block.outputs);
  }

 private:
  Values Copies(Values values) const {
    for (Value& value : values) {
      if (const auto copy = copies_.find(value); copy != copies_.end()) value = copy->second;
    }
    return values;
  }

  Block* Copy(const Block& block) {
    return builder_.InBlock([&] {
      Values inputs;
      for (const Value input : block.inputs) inputs.push_back(builder_.Input(input->facts));
      return Inline(block, inputs);
    });
  }

  Values Copy(const Node& node) {
    builder_.set_origin(node.origin);
    Call call = {node.schema, Copies(node.inputs), node.attributes, node.output_count};
    OutputFacts facts;
    for (const Value output : node.outputs) facts.push_back(output->facts);
    if (node.is_blocked()) return builder_.Blocked(node.blocker, call.inputs, facts);
    if (node.target != nullptr)
      return builder_.Foreign(*node.target, call.inputs, facts, call.attributes);
    for (Attribute& attribute : call.attributes) {
      if (attribute.value.Is<Block*>()) attribute.value = Copy(*attribute.value.AsBlock());
    }
    return builder_.Emit(call, facts);
  }

  Builder& builder_ = Builder::Current();
  absl::flat_hash_map<Value, Value> copies_;
};

// Entry `index` of a list attribute whose entries default to 0.
int64_t Entry(const OnnxNode& node, std::string_view name, size_t index) {
  if (node.attribute(name).is_none()) return 0;
  const Argument::List& list = node.attribute(name).AsList();
  Require(index < list.size(), "{} has too few entries", name);
  return list[index].AsInt();
}

size_t StateCount(const OnnxNode& node) {
  const int64_t scanned = node.attribute("num_scan_inputs").AsInt();
  Require(scanned > 0, "Scan needs an input to scan");
  return node.inputs.size() - scanned;
}

// Before 11, no axis is negative.
Results ScanBelow11(const OnnxNode& node) {
  const size_t states = StateCount(node);
  const auto normalized = [&](std::string_view name, size_t count, const auto& rank) -> Attribute {
    if (node.attribute(name).is_none()) return {name, {}};
    Ints axes;
    for (size_t i = states; i < count; ++i) {
      const int64_t axis = Entry(node, name, i - states);
      axes.push_back(axis < 0 ? NormalizeAxis(axis, rank(i)) : axis);
    }
    return {name, axes};
  };
  return node.Previous(node.inputs,
                       {normalized("scan_input_axes", node.inputs.size(),
                                   [&](size_t i) { return node.input(i).rank(); }),
                        normalized("scan_output_axes", node.output_count,
                                   [&](size_t i) { return std::ssize(node.result_shape(i)); })});
}

// Scan-8 has a batch axis and no choice of axes, so Loop serves both 7 and 8.
Results ScanAsLoop(const OnnxNode& node) {
  const size_t state_count = StateCount(node);
  const Block& body = *node.attribute("body").AsBlock();
  const Dim length = node.input(state_count).dim(Entry(node, "scan_input_axes", 0));
  const Value count = SizeScalar(length);
  // The count rides along as a state, so that there is at least one.
  Values states = {count};
  states.insert(states.end(), node.inputs.begin(), node.inputs.begin() + state_count);
  Values results = Repeat(count, states, [&](Value iteration, const Values& current) {
    Values inputs(current.begin() + 1, current.end());
    for (size_t i = 0; state_count + i < node.inputs.size(); ++i) {
      const bool backwards = Entry(node, "scan_input_directions", i) != 0;
      inputs.push_back(Gather(node.input(state_count + i), Entry(node, "scan_input_axes", i),
                              AssumeNonNegative(backwards ? count - 1 - iteration : iteration)));
    }
    Values outputs = Inliner().Inline(body, inputs);
    outputs.insert(outputs.begin(), current.front());
    return outputs;
  });
  results.erase(results.begin());
  for (size_t i = 0; state_count + i < results.size(); ++i) {
    Value& stack = results[state_count + i];
    if (stack.type().shape) WithShape(stack, Replaced(stack.shape(), 0, length));
    if (Entry(node, "scan_output_directions", i) != 0) stack = Slice(stack, 0, -1, -kEnd, -1);
    stack = MoveAxis(stack, 0, Entry(node, "scan_output_axes", i));
  }
  return results;
}

// Scan-8 scans each item of a batch.
Results ScanEachItem(const OnnxNode& node, Value lengths) {
  if (lengths) Refuse("only Scan-8 takes sequence_lens");
  const Value count = SizeScalar(node.input(1).dim(0));
  const Values results = Repeat(count, {count}, [&](Value item, const Values& states) {
    Values operands;
    for (const Value batch : node.inputs | std::views::drop(1))
      operands.push_back(Gather(batch, 0, item));
    Values outputs = Ops("Scan", node.output_count, operands,
                         {{"body", node.attribute("body")},
                          {"num_scan_inputs", node.attribute("num_scan_inputs")},
                          {"scan_input_directions", node.attribute("directions")}});
    outputs.insert(outputs.begin(), states.front());
    return outputs;
  });
  return Values(results.begin() + 1, results.end());
}

// Before 11, a Loop has at least one state.
Results LoopBelow11(const OnnxNode& node) {
  if (node.inputs.size() > 2) return node.Previous(node.inputs);
  Builder& builder = Builder::Current();
  const Block& body = *node.attribute("body").AsBlock();
  const Value idle = SizeScalar(0);
  Block* with_state = builder.InBlock([&] {
    Values inputs;
    for (const Value input : body.inputs) inputs.push_back(builder.Input(input->facts));
    const Value state = builder.Input({idle.type()});
    Values outputs = Inliner().Inline(body, inputs);
    outputs.insert(outputs.begin() + 1, state);
    return outputs;
  });
  const Values results = Ops("Loop", node.output_count + 1, {node.input(0), node.input(1), idle},
                             {{"body", with_state}});
  return Values(results.begin() + 1, results.end());
}

}  // namespace

void RegisterScanSteps(OnnxSteps& steps) {
  steps.Down("Loop", 11, {}, LoopBelow11);
  steps.Down("Scan", 11, {}, ScanBelow11);
  steps.Down("Scan", 9, {}, ScanAsLoop);
  steps.Up("Scan", 9, {}, ScanEachItem);
  steps.Down("Scan", 8, {}, ScanEachItem);
}

}  // namespace opsmith

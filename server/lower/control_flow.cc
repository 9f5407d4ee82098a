#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "builder/geometry.h"
#include "builder/loops.h"
#include "builder/ops.h"
#include "lower/interpreter.h"

namespace opsmith {
namespace {

const Argument& Positional(const Node& node, size_t index) {
  Require(index < node.attributes.size(), "it has only {} arguments", node.attributes.size());
  return node.attributes[index].value;
}

void RefuseOuterWrites(size_t before, size_t after) {
  if (after != before)
    Refuse("a block writes to a tensor from outside it; return the new value instead");
}

}  // namespace

Interpreter::Slots Interpreter::CallHigherOrder(const Node& node) {
  registry_.aten.Resolve(*node.target, opset_);
  const std::string_view name = node.target->name;
  if (name == "cond") return Cond(node);
  if (name == "while_loop") return WhileLoop(node);
  if (name == "scan" || name == "map_impl") return Scan(node);
  const bool is_autocast = name == "wrap_with_autocast";
  const size_t body = is_autocast ? 4 : 1;
  const Block& block = *Positional(node, body).AsBlock();
  const absl::Cleanup restore = [this, autocasts = autocasts_] { autocasts_ = autocasts; };
  // A region that turns it off for one device leaves it on for another.
  autocasts_ |= is_autocast && Positional(node, 2).AsBool();
  return Inline(block, OperandSlots(std::span(node.attributes).subspan(body + 1)));
}

Interpreter::Slots Interpreter::OperandSlots(std::span<const Attribute> operands) {
  Slots slots;
  for (const Attribute& operand : operands) {
    ForEachLeaf(operand.value, [&](const Argument& leaf) {
      slots.push_back(leaf.Is<Value>() ? SlotOf(leaf.AsValue()) : ToSlot(leaf));
    });
  }
  return slots;
}

Interpreter::Slots Interpreter::Inline(const Block& body, const Slots& arguments) {
  Require(arguments.size() == body.inputs.size(), "its block takes {} inputs, not {}",
          body.inputs.size(), arguments.size());
  for (const auto [input, argument] : std::views::zip(body.inputs, arguments))
    slots_[input] = argument;
  const absl::Cleanup restore = [this, origin = builder_.origin()] { builder_.set_origin(origin); };
  return RunBlock(body);
}

Values Interpreter::ReadTensors(const Slots& slots) {
  Values values;
  for (const Slot& slot : slots) values.push_back(ReadTensor(slot));
  return values;
}

Interpreter::Slots Interpreter::ToSlots(const Values& values) {
  Slots slots;
  for (const Value value : values) slots.push_back(ToSlot(value));
  return slots;
}

Interpreter::Slots Interpreter::Cond(const Node& node) {
  const Argument predicate = Evaluate(Positional(node, 0));
  Require(node.attributes.size() == 4, "it needs a predicate, two blocks and a list of operands");
  const auto branch = [&](size_t index) {
    return Inline(*Positional(node, index).AsBlock(),
                  OperandSlots(std::span(node.attributes).subspan(3)));
  };
  if (predicate.Is<bool>()) {
    Slots results = branch(predicate.AsBool() ? 1 : 2);
    for (auto [result, output] : std::views::zip(results, node.outputs)) {
      if (output && output->is_number && result.tensor != nullptr)
        result = StandIn(output, ReadTensor(result));
    }
    return results;
  }
  const size_t outer_writes = memory_.outer_write_count();
  const auto lowered = [&](size_t index) {
    Block* block = builder_.InBlock([&] { return ReadTensors(branch(index)); });
    RefuseOuterWrites(outer_writes, memory_.outer_write_count());
    return block;
  };
  const Value condition = Cast(ReadTensor(ToSlot(predicate)), DType::kBool);
  Block* then_branch = lowered(1);
  Block* else_branch = lowered(2);
  Slots results;
  for (const auto [output, value] : std::views::zip(
           node.outputs, Ops("If", then_branch->outputs.size(), {condition},
                             {{"then_branch", then_branch}, {"else_branch", else_branch}}))) {
    results.push_back(output ? StandIn(output, value) : Slot());
  }
  return results;
}

Interpreter::Slots Interpreter::WhileLoop(const Node& node) {
  Require(node.attributes.size() >= 4, "it needs two blocks and two lists of operands");
  const Block& test = *Positional(node, 0).AsBlock();
  const Block& body = *Positional(node, 1).AsBlock();
  const Values initial = ReadTensors(OperandSlots({&node.attributes[2], 1}));
  Require(body.inputs.size() >= initial.size() && test.outputs.size() == 1,
          "its blocks do not fit its operands");
  const auto run = [&](const Block& block, const Values& carried) {
    const absl::Cleanup restore = [this, was = std::exchange(is_in_while_, true)] {
      is_in_while_ = was;
    };
    Slots arguments;
    for (const auto [input, value] : std::views::zip(body.inputs, carried))
      arguments.push_back(StandIn(input, value));
    arguments.append_range(OperandSlots({&node.attributes[3], 1}));
    const Values results = ReadTensors(Inline(block, arguments));
    for (const Slot& state : arguments | std::views::take(carried.size())) {
      if (state.tensor != nullptr) RefuseOuterWrites(0, state.tensor->storage->version);
    }
    return results;
  };
  const auto goes_on = [&](const Values& carried) {
    return Reshape(run(test, carried).front(), {});
  };
  const size_t outer_writes = memory_.outer_write_count();
  Values operands = {Value(), goes_on(initial)};
  operands.insert(operands.end(), initial.begin(), initial.end());
  Block* block = builder_.InBlock([&] {
    builder_.Input({{DType::kInt64, Dims()}});
    builder_.Input({{DType::kBool, Dims()}});
    Values carried;
    for (const Value value : initial) carried.push_back(builder_.Input({value.type()}));
    carried = run(body, carried);
    carried.insert(carried.begin(), goes_on(carried));
    return carried;
  });
  RefuseOuterWrites(outer_writes, memory_.outer_write_count());
  Slots results;
  for (const auto [input, value] :
       std::views::zip(body.inputs, Ops("Loop", initial.size(), operands, {{"body", block}})))
    results.push_back(StandIn(input, value));
  return results;
}

// A map is a scan that carries nothing.
Interpreter::Slots Interpreter::Scan(const Node& node) {
  const bool carries = node.target->name == "scan";
  if (node.attributes.size() != (carries ? 4 : 3))
    Refuse("it has the form of torch 2.6; export it with a later release");
  const Block& body = *Positional(node, 0).AsBlock();
  const Values scanned = ReadTensors(OperandSlots({&node.attributes[carries ? 2 : 1], 1}));
  Require(!scanned.empty(), "it has nothing to run over");
  const Value count = SizeScalar(scanned.front().dim(0));
  Values states = {count};  // Old opsets need a state.
  if (carries) states = ReadTensors(OperandSlots({&node.attributes[1], 1}));
  const size_t outer_writes = memory_.outer_write_count();
  Values results = Repeat(count, states, [&](Value iteration, const Values& current) {
    Slots arguments = carries ? ToSlots(current) : Slots();
    for (const Value tensor : scanned) arguments.push_back(ToSlot(Gather(tensor, 0, iteration)));
    arguments.append_range(OperandSlots({&node.attributes.back(), 1}));
    Values outputs = ReadTensors(Inline(body, arguments));
    if (!carries) outputs.insert(outputs.begin(), current.front());
    return outputs;
  });
  RefuseOuterWrites(outer_writes, memory_.outer_write_count());
  if (!carries) results.erase(results.begin());
  return ToSlots(results);
}

// The other branch need not even be valid at the sizes that decide the condition.
std::optional<Interpreter::Slots> Interpreter::TakeDecidedBranch(const Node& node) {
  if (node.attributes.empty() || !node.attributes.front().value.Is<Value>()) return std::nullopt;
  const Argument condition = Evaluate(node.attributes.front().value);
  const std::optional<double> taken =
      condition.Is<Value>() ? FixedNumber(condition.AsValue()) : std::nullopt;
  const Argument* branch =
      taken ? Find(node.attributes, *taken != 0 ? "then_branch" : "else_branch") : nullptr;
  if (branch == nullptr || !branch->Is<Block*>()) return std::nullopt;
  return ToSlots(ReadTensors(Inline(*branch->AsBlock(), {})));
}

Block* Interpreter::LowerBlock(const Block& block) {
  const size_t outer_writes = memory_.outer_write_count();
  Block* lowered = builder_.InBlock([&] {
    for (const Value input : block.inputs) {
      Type type = input.type();

      // A size may change from one iteration to the next, whatever it is called.
      if (type.shape) type.shape = Anonymized(*type.shape, builder_.arena().symbols());
      BindInput(input, type);
    }
    return ReadTensors(RunBlock(block));
  });
  RefuseOuterWrites(outer_writes, memory_.outer_write_count());
  return lowered;
}

}  // namespace opsmith

// Calls an aten rule, and gives its results the identity that they have in PyTorch.

#include <algorithm>

#include "builder/ops.h"
#include "lower/interpreter.h"

namespace opsmith {
namespace {

std::vector<Argument> Flattened(const Argument& result) {
  std::vector<Argument> leaves;
  ForEachLeaf(result, [&](const Argument& leaf) { leaves.push_back(leaf); });
  return leaves;
}

// The source's argument for the rule's first parameter.
const Argument& FirstArgument(const Node& node, const BoundCall& call) {
  const Attribute& first = node.attributes.front();
  const Argument* named = Find(node.attributes, call.rule->schema.formals.front().name);
  return named != nullptr && first.is_keyword ? *named : first.value;
}

const Argument* FindBound(const BoundCall& call, std::string_view name) {
  size_t index = 0;
  for (const AtenSchema::Formal& formal : call.rule->schema.formals) {
    if (formal.name == name) return &call.arguments[index];
    if (formal.type.kind != ParameterKind::kIgnored) ++index;
  }
  return nullptr;
}

bool AsksForCopy(const BoundCall& call) {
  const Argument* copy = FindBound(call, "copy");
  return copy != nullptr && copy->AsBool();
}

// TorchScript's `to` has been parted from its device and memory format.
bool CopiesByLayout(const AtenRule& rule) {
  constexpr std::string_view kNames[] = {"reshape", "reshape_as", "flatten", "ravel", "contiguous"};
  return std::ranges::contains(kNames, rule.schema.target.name);
}

Memory::ViewFunction Replay(const BoundCall& call) {
  return [rule = call.rule, arguments = call.arguments](Value base) mutable {
    arguments.front() = arguments.front().Is<Complex>() ? Argument(Complex{base}) : base;
    return rule->lower(arguments).Stored();
  };
}

Dim OffsetInTensor(Value source, const Argument& storage_offset) {
  if (source->layout == nullptr || !IsContiguous(source))
    Refuse(
        "it addresses the memory of a tensor that is not known to be contiguous; call contiguous() "
        "first");
  return storage_offset.is_none() ? 0 : storage_offset.AsDim() - source->layout->offset;
}

// Autocast leaves float64 alone.
Argument FloatsAs(const Argument& argument, DType dtype) {
  if (const auto* list = argument.If<Argument::List>()) {
    Argument::List items;
    for (const Argument& item : *list) items.push_back(FloatsAs(item, dtype));
    return items;
  }
  const auto* tensor = argument.If<Value>();
  const bool is_cast =
      tensor != nullptr && IsFloat(tensor->dtype()) && tensor->dtype() != DType::kFloat64;
  return is_cast ? Cast(*tensor, dtype) : argument;
}

// Reductions, factories and joins compute in the dtype of their `out`.
void ComputeIn(DType dtype, BoundCall& call) {
  if (const Argument* given = FindBound(call, "dtype"); given != nullptr && given->is_none())
    call.arguments[given - call.arguments.data()] = dtype;
  if (FindBound(call, "tensors") == nullptr) return;
  Argument::List items = call.arguments.front().AsList();
  for (Argument& item : items) {
    if (item.Is<Value>() && KindRank(item.AsValue().dtype()) <= KindRank(dtype))
      item = Cast(item.AsValue(), dtype);
  }
  call.arguments.front() = std::move(items);
}

// Unlike `contiguous`, `to` copies for a memory format that differs only on axes of size 1.
std::optional<bool> ConvertsInPlace(const Node& node, Value input) {
  if (input->layout->strides != node.outputs.front()->layout->strides) return false;
  const bool fits_both = input.rank() >= 4 && input.size() == input.dim(0);
  return fits_both && Find(node.attributes, "memory_format") != nullptr ? std::nullopt
                                                                        : std::optional(true);
}

// A list of views cuts its base along `dim`. Replaying the rule would cut every part for each one.
std::vector<Memory::ViewFunction> PartViews(const BoundCall& call,
                                            std::span<const Argument> parts) {
  const Argument& whole = call.arguments.front();
  const int64_t rank = whole.Stored().rank();
  const int64_t axis = BindAxis(*FindBound(call, "dim"), whole);
  std::vector<Memory::ViewFunction> views;
  for (Dim start = 0; const Argument& part : parts) {
    const bool drops_axis = part.Stored().rank() < rank;
    const Dim end = start + (drops_axis ? 1 : part.Stored().dim(axis));
    views.emplace_back([=](Value base) {
      return drops_axis ? Select(base, axis, start) : Slice(base, axis, start, end);
    });
    start = end;
  }
  return views;
}

}  // namespace

Interpreter::Slots Interpreter::CallAten(const Node& node, const Attributes& arguments) {
  using enum BoundCall::Form;
  BoundCall call = registry_.aten.Bind(*node.target, arguments, opset_);
  const AtenRule& rule = *call.rule;
  if (rule.options.addresses_storage)
    call.arguments.back() =
        OffsetInTensor(FirstArgument(node, call).AsValue(), call.arguments.back());
  if (const Argument* out = Find(arguments, "out"); out != nullptr && out->Is<Value>())
    ComputeIn(out->AsValue().dtype(), call);
  const size_t assumed = builder_.sizes_assumed_not_one().size();
  // TorchScript raises unless a call has as many results as the code unpacks.
  const bool is_counted =
      source_->is_validated || (source_->script != nullptr && node.outputs.size() > 1);
  builder_.set_result_count(is_counted ? std::optional(std::ssize(node.outputs)) : std::nullopt);
  const Argument returned =
      autocasts_ && call.form == kFunctional ? Autocast(node, call) : rule.lower(call.arguments);
  if (!source_->is_validated && builder_.sizes_assumed_not_one().size() > assumed) {
    Refuse(
        "the rank of its result depends on whether a symbolic size is 1; name only axes of fixed "
        "size");
  }
  returned_list_ = returned.Is<Argument::List>();
  const std::vector<Argument> results = Flattened(returned);
  if (call.form == kInPlace || call.form == kOut) {
    if (results.size() != 1)
      Refuse("the in-place or out= form of an operator with several results is not supported");
    return {Mutate(node, call, results.front())};
  }
  Slots slots;
  if (call.form != kCopy && returned.Is<Argument::List>() && rule.schema.returns_view &&
      rule.options.aliasing == Aliasing::kAsSchemaSays) {
    const Memory::Handle* base = TensorsOf(FirstArgument(node, call)).at(0);
    for (Memory::ViewFunction& view : PartViews(call, results)) {
      const Argument& part = results[slots.size()];
      slots.push_back(
          {memory_.NewView(base, std::move(view), part.Stored()), {}, part.Is<Complex>()});
    }
    return slots;
  }
  for (const Argument& result : results)
    slots.push_back(result.is_tensor() && call.form != kCopy ? Alias(node, call, result)
                                                             : ToSlot(result));
  return slots;
}

// The file records no casts. An operator that autocast touches computes in its result's dtype.
Argument Interpreter::Autocast(const Node& node, BoundCall& call) {
  const DType recorded = node.outputs.empty() || !node.outputs.front()
                             ? DType::kUnknown
                             : node.outputs.front().dtype();
  if (!IsFloat(recorded) || node.outputs.front()->is_number)
    return call.rule->lower(call.arguments);
  try {
    Argument result = call.rule->lower(call.arguments);
    if (Flattened(result).front().Stored().dtype() == recorded) return result;
  } catch (const Refusal& refusal) {
    if (refusal.code() != Code::kInvalidGraph) throw;  // As it is for operands of two dtypes.
  }
  for (Argument& argument : call.arguments) argument = FloatsAs(argument, recorded);
  return call.rule->lower(call.arguments);
}

Interpreter::Slot Interpreter::Alias(const Node& node, const BoundCall& call,
                                     const Argument& result) {
  const auto view = [&](Memory::ViewFunction function) -> Slot {
    const Memory::Handle* base = TensorsOf(FirstArgument(node, call)).at(0);
    return {memory_.NewView(base, std::move(function), result.Stored()), {}, result.Is<Complex>()};
  };
  const Aliasing aliasing = call.rule->options.aliasing;
  if (aliasing == Aliasing::kAsSchemaSays)
    return call.rule->schema.returns_view ? view(Replay(call)) : ToSlot(result);
  if (aliasing == Aliasing::kUnknownIfAlone) {
    size_t tensors = 0;
    for (const Attribute& argument : node.attributes) tensors += TensorsOf(argument.value).size();
    if (tensors > 1) return ToSlot(result);
  }
  if (aliasing != Aliasing::kUnlessCopied) return MaybeView(node, result);

  const Value input = call.arguments.front().Stored();
  if (input.dtype() != result.Stored().dtype() ||
      call.arguments.front().Is<Complex>() != result.Is<Complex>() || AsksForCopy(call))
    return ToSlot(result);
  const Value source = FirstArgument(node, call).AsValue();
  const bool named = !node.outputs.empty() && node.outputs.front();
  std::optional<bool> shares = named ? SharesMemory(source, node.outputs.front()) : false;
  if (source_->script != nullptr && !CopiesByLayout(*call.rule))
    return input.shape() == result.Stored().shape() ? SlotOf(source) : view(Replay(call));
  if (shares == true && call.rule->schema.target.name == "to")
    shares = ConvertsInPlace(node, source);
  if (!shares) return MaybeView(node, result);
  if (*shares) return view(input.shape() == result.Stored().shape() ? nullptr : Replay(call));
  const Slot copy = ToSlot(result);
  copy.tensor->storage->copied_sizes = SlotOf(source).tensor->storage->copied_sizes = input.shape();
  return copy;
}

Interpreter::Slot Interpreter::MaybeView(const Node& node, const Argument& result) {
  const Slot slot = ToSlot(result);
  const Value doubt = Doubt(
      "its result may or may not be a view, and after a write to it or to its input the other is "
      "read; clone() the one that is written");
  for (const Attribute& argument : node.attributes) {
    for (Memory::Handle* input : TensorsOf(argument.value)) {
      Memory::MayAlias(slot.tensor, input, doubt);
      if (input->value.type().shape == slot.tensor->value.type().shape)
        Memory::MayBeSame(slot.tensor, input);
    }
  }
  return slot;
}

Interpreter::Slot Interpreter::Mutate(const Node& node, const BoundCall& call,
                                      const Argument& result) {
  const bool is_out = call.form == BoundCall::Form::kOut;
  const Argument& destination = is_out ? *Find(node.attributes, "out") : FirstArgument(node, call);
  Slot slot = destination.Is<Value>() ? SlotOf(destination.AsValue()) : Slot();
  if (slot.tensor == nullptr) return Overwrite(destination, result);
  const Value old = Memory::Read(slot.tensor);
  if (!is_out && call.rule->schema.returns_view) {
    memory_.Reinterpret(slot.tensor, Replay(call), result.Stored());
  } else if (is_out && old.size() == 0 && slot.tensor->view == nullptr &&
             slot.is_complex == result.Is<Complex>()) {
    // Torch resizes an empty one, and leaves its aliases empty.
    if (slot.tensor->storage->has_views)
      Refuse("it resizes a tensor that has views; give `out` the right shape");
    memory_.Write(slot.tensor, Cast(result.Stored(), old.dtype()));
  } else if (result.Stored() != old || call.rule->options.aliasing != Aliasing::kUnlessCopied) {
    Overwrite(destination, result);  // `dropout_` in eval mode writes nothing.
  }
  return slot;
}

Interpreter::Slot Interpreter::Overwrite(const Argument& destination, const Argument& result) {
  const Slot slot = destination.Is<Value>() ? SlotOf(destination.AsValue()) : Slot();
  Require(slot.tensor != nullptr, "it writes to {}, which is not a tensor", destination.Kind());
  if (slot.is_complex != result.Is<Complex>())
    Refuse("it mixes a real tensor and a complex one in a write");
  const Value old = Memory::Read(slot.tensor);
  const Value update = result.Stored();
  Require(KindRank(update.dtype()) <= KindRank(old.dtype()),
          "its {} result cannot be written to a tensor of {}", Name(update.dtype()),
          Name(old.dtype()));
  if (Contradicts({.shape = old.shape()}, {.shape = update.shape()})) {
    Refuse("it would resize the tensor that it writes from {} to {}", ToString(old.shape()),
           ToString(update.shape()));
  }
  memory_.Write(slot.tensor, WithShape(Cast(update, old.dtype()), old.shape()));
  return slot;
}

Value Interpreter::Doubt(std::string message) {
  return builder_.Unavailable(Code::kUndecidableAliasing, std::move(message));
}

std::vector<Memory::Handle*> Interpreter::TensorsOf(const Argument& source) {
  std::vector<Memory::Handle*> tensors;
  ForEachLeaf(source, [&](const Argument& leaf) {
    if (leaf.Is<Value>() && SlotOf(leaf.AsValue()).tensor != nullptr)
      tensors.push_back(SlotOf(leaf.AsValue()).tensor);
  });
  return tensors;
}

}  // namespace opsmith

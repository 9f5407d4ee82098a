#include "lower/interpreter.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "builder/geometry.h"
#include "builder/ops.h"
#include "lower/lower.h"
#include "lower/onnx_call.h"
#include "lower/script_runner.h"

namespace opsmith {
namespace {

// In an ONNX source, only a blocked node's result stops its users for having no type.
bool HasUntypedTensor(const Attributes& arguments, bool is_onnx) {
  const auto is_untyped = [&](Value value) {
    if (value.dtype() != DType::kUnknown) return false;
    const bool is_blocked = value->producer != nullptr && value->producer->is_blocked();
    if (!is_blocked && !is_onnx) Refuse("the type of an operand is not known; declare it");
    return is_blocked;
  };
  bool found = false;
  for (const Attribute& argument : arguments) {
    ForEachLeaf(argument.value, [&](const Argument& leaf) {
      if (leaf.is_tensor()) found |= is_untyped(leaf.Stored());
      if (leaf.Is<Block*>()) found |= std::ranges::any_of(leaf.AsBlock()->outputs, is_untyped);
    });
  }
  return found;
}

// For a result whose size is not the recorded one, which is otherwise a fault in opsmith.
void CheckGivenSizes(const Graph& source) {
  if (source.is_resized)
    Refuse("the export does not hold for the sizes given by --input; export with those sizes");
}

// The operand of a node is blocked and has no declared type, so nothing can be said of the node.
struct UntypedOperand : std::exception {};

}  // namespace

Diagnostic MutationWarning(std::string_view state, std::string_view output) {
  return {
      Code::kMutationAsOutput,
      Format("the model writes to '{}'; ONNX keeps no state, so the new value is the output '{}'",
             state, output)};
}

Graph Lower(const Graph& source, const Registry& registry, const RuleOverlay& overlay, int opset,
            Arena& arena, std::vector<Diagnostic>& warnings, const ScriptCut& cut) {
  return Interpreter(registry, overlay, opset, arena).Run(source, cut, warnings);
}

Graph Interpreter::Run(const Graph& source, const ScriptCut& cut,
                       std::vector<Diagnostic>& warnings) {
  Graph graph = source;
  graph.body = &builder_.block();
  graph.weights.clear();
  source_ = &source;
  if (source.keeps_nodes) builder_.PreserveNames();
  for (const Value input : source.body->inputs) BindInput(input, input.type());
  BindWeights(source.weights);
  if (source.script != nullptr) {
    RunScript(*this, *source.script, cut, graph, warnings);
  } else {
    graph.body->outputs = ReadTensors(RunBlock(*source.body));
  }
  warnings.append_range(builder_.warnings());

  for (const Dim size : builder_.sizes_assumed_not_one()) {
    const std::string assumption =
        absl::StrCat(IsNamed(size) ? ToString(size) : "a size that depends on data", " != 1");
    if (!std::ranges::contains(graph.assumptions, assumption))
      graph.assumptions.push_back(builder_.arena().Keep(assumption));
  }

  builder_.set_origin(nullptr);
  for (const Values* states : {&std::as_const(source.body->inputs), &source.weights}) {
    for (const Value state : *states) {
      const Slot& slot = SlotOf(state);
      if (slot.tensor == nullptr || slot.tensor->storage->version == 0) continue;
      graph.body->outputs.push_back(slot.tensor->storage->value);
      graph.output_names.push_back(builder_.arena().Keep(absl::StrCat(state->name, "_updated")));
      warnings.push_back(MutationWarning(state->name, graph.output_names.back()));
    }
  }
  return graph;
}

void Interpreter::BindWeights(const Values& weights) {
  absl::flat_hash_map<const char*, std::pair<Value, Memory::Handle*>> first_in_storage;
  for (const Value weight : weights) {
    if (weight.constant()->size() == 0) continue;
    Memory::Handle* handle = SlotOf(weight).tensor;
    auto& [first, hub] = first_in_storage[weight.constant()->storage()];
    if (!first) {
      first = weight;
      continue;
    }
    const Value doubt =
        Doubt(Format("the model writes to '{}' or to a weight that shares its memory; give each "
                     "its own, with clone()",
                     first->name));
    if (hub == nullptr) {
      hub = memory_.New(doubt);
      Memory::MayAlias(SlotOf(first).tensor, hub, doubt);
    }
    Memory::MayAlias(handle, hub, doubt);
  }
}

void Interpreter::BindInput(Value source, Type type) {
  const Value input =
      builder_.Input({.type = std::move(type), .contents = source.contents()}, source->name);
  slots_[source] = StandIn(source, input);
}

Interpreter::Slot Interpreter::StandIn(Value source, Value value) {
  return source->is_complex ? ToSlot(Complex{value}) : Holding(value, source->is_number);
}

Interpreter::Slot Interpreter::Holding(Value value, bool is_number) {
  if (!is_number) return ToSlot(value);
  return value.dtype() == DType::kInt64 ? ToSlot(ToDim(value)) : ToSlot(RuntimeNumber{value});
}

Interpreter::Slot& Interpreter::SlotOf(Value source) {
  const auto [entry, added] = slots_.try_emplace(source);
  if (added) {
    Expect(source.constant() != nullptr, "a source value is used before it is defined");
    entry->second = StandIn(source, builder_.Constant(*source.constant(), source->name));
  }
  return entry->second;
}

Interpreter::Slot Interpreter::ToSlot(const Argument& result) {
  if (!result.is_tensor()) return {.number = result};
  return {.tensor = memory_.New(result.Stored()), .is_complex = result.Is<Complex>()};
}

Argument Interpreter::Read(const Slot& slot) {
  if (slot.tensor == nullptr) return slot.number;
  const Value value = Memory::Read(slot.tensor);
  return slot.is_complex ? Argument(Complex{value}) : value;
}

// A Python number becomes what torch.as_tensor makes of it.
Value Interpreter::ReadTensor(const Slot& slot) {
  const Argument content = Read(slot);
  if (content.is_complex())
    Refuse(
        "a complex value leaves the model or a block, which ONNX runtimes do not support; return "
        "torch.view_as_real of it");
  if (content.Is<Dim>()) return SizeScalar(content.AsDim());
  if (content.Is<bool>()) return Scalar(DType::kBool, content.AsBool());
  if (content.Is<double>()) return Scalar(DType::kFloat32, content.AsDouble());
  const auto* number = content.If<RuntimeNumber>();
  if (number == nullptr) return content.AsValue();
  return IsFloat(number->value.dtype()) ? Cast(number->value, DType::kFloat32) : number->value;
}

Argument Interpreter::Evaluate(const Argument& source) {
  if (source.Is<Value>()) return Read(SlotOf(source.AsValue()));
  if (source.Is<Block*>()) return LowerBlock(*source.AsBlock());
  if (const auto* reference = source.If<AttributeReference>()) {
    const Argument* value =
        user_calls_.empty() ? nullptr : Find(user_calls_.back().second, reference->name);
    Require(value != nullptr, "it refers to @{}, which is no attribute of its function",
            reference->name);
    return *value;
  }
  if (!source.Is<Argument::List>()) return source;
  Argument::List items;
  for (const Argument& item : source.AsList()) items.push_back(Evaluate(item));
  return items;
}

Interpreter::Slots Interpreter::RunBlock(const Block& block) {
  for (const Node* node : block.nodes) RunNode(*node);
  Slots results;
  for (const Value output : block.outputs) results.push_back(SlotOf(output));
  return results;
}

void Interpreter::RunNode(const Node& node) {
  for (auto [result, output] : std::views::zip(Attempt(node), node.outputs)) {
    if (!output) continue;
    if (node.is_cut && slots_.contains(output))
      TakePlaceOf(slots_[output].tensor, result.tensor, output->name);
    slots_[output] = std::move(result);
  }
}

// The input of a cut has memory of its own, where the tensor that it replaces may have shared some.
void Interpreter::TakePlaceOf(Memory::Handle* replaced, Memory::Handle* input,
                              std::string_view name) {
  if (replaced == nullptr || input == nullptr) return;
  const Node* producer = replaced->storage->value->producer;
  if (producer != nullptr && producer->is_blocked()) return;
  Memory::MayBeSame(input, replaced);
  Memory::MayAlias(
      input, replaced,
      Doubt(Format(
          "'{}' shares memory with a tensor that is written to after the cut; cut after that write",
          name)));
}

Interpreter::Slots Interpreter::Attempt(const Node& node) {
  // A node of a user's rule has no origin, and so takes that of the call.
  const Origin* origin = node.origin == nullptr ? builder_.origin() : node.origin;
  builder_.set_origin(origin);
  const size_t outer_writes = memory_.outer_write_count();
  Slots results;
  Attributes arguments;
  try {
    results = Dispatch(node, arguments);
    // TorchScript does not say how many results a call has.
    const bool is_open = source_->script != nullptr && node.origin != nullptr;
    Require(is_open || results.size() >= node.outputs.size(), "it has {} results, not {}",
            results.size(), node.outputs.size());
    for (auto [result, output] : std::views::zip(results, node.outputs)) {
      if (output && node.origin != nullptr) Annotate(result, output);
    }
  } catch (const UntypedOperand&) {
    builder_.set_origin(origin);
    results = BlockNode(node, arguments, nullptr, outer_writes);
  } catch (const Refusal& refusal) {
    builder_.set_origin(origin);
    const std::string reason =
        node.origin != nullptr ? refusal.what()
                               : Format("in its rule, {}: {}", node.target->name, refusal.what());
    results =
        BlockNode(node, arguments,
                  builder_.arena().Keep(Diagnostic{refusal.code(), reason, origin}), outer_writes);
  } catch (const std::logic_error& fault) {
    throw std::logic_error(Format("{} in '{}': {}", origin->op, origin->module_path, fault.what()));
  }
  return results;
}

Interpreter::Slots Interpreter::Dispatch(const Node& node, Attributes& arguments) {
  const Target& target = *node.target;
  const bool is_onnx = target.domain == kOnnxDomain || target.is_foreign;
  const UserRule* user_rule = FindUserRule(target);
  const bool is_kept = !is_onnx && std::ranges::any_of(overlay_.kept, [&](const Target& kept) {
    return Covers(kept, target);
  });
  const bool may_fall_back = overlay_.aten_fallback && target.domain == "aten";
  const bool needs_rule = !target.is_foreign && user_rule == nullptr && !is_kept && !may_fall_back;
  if (needs_rule) CheckKnown(target);
  if (needs_rule && target.domain == "higher_order") return CallHigherOrder(node);
  if (needs_rule && is_onnx && target.name == "If" && !source_->keeps_nodes) {
    if (std::optional<Slots> results = TakeDecidedBranch(node)) return *std::move(results);
  }
  for (const auto& [name, value, is_keyword] : node.attributes)
    arguments.push_back({name, Evaluate(value), is_keyword});
  if (HasUntypedTensor(arguments, source_->onnx != nullptr)) {
    if (needs_rule && !is_onnx) registry_.aten.Resolve(target, opset_);
    throw UntypedOperand();
  }
  if (is_kept) return KeepCall(node, arguments);
  if (user_rule != nullptr) return CallUserRule(node, *user_rule, arguments);
  if (is_onnx)
    return ToSlots(target.is_foreign ? LowerForeignCall(node, arguments)
                                     : LowerOnnxCall(node, arguments, *source_));
  try {
    return CallAten(node, arguments);
  } catch (const Refusal& refusal) {
    if (!may_fall_back || refusal.code() == Code::kInvalidGraph) throw;
    return FallBackToAten(node, arguments);
  }
}

// Holds a result against what the source recorded, which makes each conversion a test of the rules.
void Interpreter::Annotate(Slot& slot, Value source) {
  if (slot.tensor == nullptr) {
    const std::optional<Dims>& recorded = source.contents();
    if (!slot.number.Is<Dim>() || !recorded || is_in_while_) return;
    const Dim computed = slot.number.AsDim();
    if (SurelyDifferent(computed, recorded->front())) {
      CheckGivenSizes(*source_);
      Expect(false, "a size is {}, but should be {}", ToString(computed),
             ToString(recorded->front()));
    }
    if (IsNamed(computed) || !IsNamed(recorded->front())) return;
    const Value scalar = SizeScalar(computed);
    builder_.Refine(scalar, {.type = scalar.type(), .contents = recorded});
    slot.number = recorded->front();
    return;
  }
  const Value value = Memory::Read(slot.tensor);
  if (value->name.empty()) value->name = source->name;
  Type recorded = source.type();
  if (recorded.dtype == DType::kUnknown) return;
  if (value.dtype() == DType::kUnknown) slot.is_complex = source->is_complex;
  if (is_in_while_ && recorded.shape && !value.type().shape)
    recorded.shape = Anonymized(*recorded.shape, builder_.arena().symbols());
  if (IsFloat(value.dtype()) && IsFloat(recorded.dtype) && value.dtype() != recorded.dtype) {
    Refuse(
        "its operands give {}, but the export recorded {}, as it does after "
        "torch.set_default_dtype, inside torch.autocast, and for some operands of two dtypes; "
        "export without those, and give dtypes "
        "in the model",
        Name(value.dtype()), Name(recorded.dtype));
  }
  if (recorded.shape && value.type().shape) {
    for (auto [dim, inferred] : std::views::zip(*recorded.shape, value.shape())) {
      if (is_in_while_ && !dim.is_constant()) dim = inferred;
      // Torch recorded the size as it is for inputs of 2 and up, and may have built that into
      // later nodes. The inferred one also holds at 1.
      if (!IsNamed(inferred) || SurelyDifferent(dim, inferred)) continue;
      if (dim.is_constant() && dim.constant() > 1) builder_.AssumeNotOne({{inferred}});
      dim = inferred;
    }
  }
  if (Contradicts({.shape = value.type().shape}, recorded)) {
    CheckGivenSizes(*source_);
    // The export gives this call too many axes, and traces all that follows with them.
    if (builder_.origin()->op.starts_with("aten::unique_consecutive"))
      Refuse("torch.export records a wrong shape for dim=-1; count the axis from the front");
  }
  builder_.Refine(value, {.type = recorded});
}

}  // namespace opsmith

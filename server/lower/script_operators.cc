#include "lower/script_operators.h"

#include <algorithm>
#include <ranges>

#include "builder/ops.h"

namespace opsmith {
namespace {

bool MutatesContainer(const ScriptCall& call) {
  if (IsInPlace(call.target.name)) return call[0]->kind != Datum::Kind::kLeaf;
  return (call[0]->kind != Datum::Kind::kLeaf ||
          (call.heap.FailureOf(*call[0]) && !call.Is("sort"))) &&
         call.IsAnyOf({"append", "extend", "insert", "pop", "popitem", "remove", "clear", "reverse",
                       "sort", "update", "setdefault", "_set_item", "Delete"});
}

// The model runs for inference, eagerly, on dense tensors in main memory.
Datum* AnswerAboutRuntime(const ScriptCall& call) {
  const auto is_on = [](const Datum* flag) {
    return flag == nullptr || flag->leaf != Argument(false);
  };
  const Datum* keyword = call.Optional(call.operands.size(), "requires_grad");
  call.heap.asks_for_gradients() |=
      (call.Is("set_grad_enabled") && is_on(call[0])) ||
      (call.Is("requires_grad_") && is_on(call.Optional(1, "requires_grad"))) ||
      (keyword != nullptr && is_on(keyword));
  if (call.IsAnyOf({"requires_grad", "is_grad_enabled"}) && call.heap.asks_for_gradients())
    Refuse(
        "it asks about gradients after the code has turned them on, which opsmith does not follow");
  if (call.Is("requires_grad") && call[0]->is_tensor() &&
      call[0]->leaf.AsValue().constant() != nullptr)
    Refuse("it asks whether a weight requires gradients, which opsmith does not keep");
  if (call.IsAnyOf({"is_grad_enabled", "is_autocast_enabled", "is_autocast_cpu_enabled",
                    "has_torch_function", "_get_tracing_state", "requires_grad", "is_nested",
                    "is_cuda", "is_xpu", "is_mps", "is_meta", "is_mkldnn", "is_quantized",
                    "is_sparse", "is_sparse_csr", "_nested_tensor_from_mask_left_aligned"}))
    return call.heap.Leaf(false);
  if (call.IsAnyOf({"is_cpu", "is_scripting"})) return call.heap.Leaf(true);
  if (call.IsAnyOf({"warn", "set_grad_enabled"})) return call.heap.Leaf({});
  if (call.Is("layout")) return call.heap.Leaf(0);
  if (call.Is("device") && call.target.domain == "prim") return call.heap.Leaf("cpu");
  if (call.Is("device") && call.operands.size() == 1) return call[0];
  if (call.Is("device")) {
    return call.heap.Leaf(call.heap.builder().arena().Keep(
        Format("{}:{}", call.heap.Read(*call[0]).AsText(), call.heap.Read(*call[1]).AsInt())));
  }
  if (call.Is("type") && call[0]->is_text())
    return call.heap.Leaf(call[0]->leaf.AsText().substr(0, call[0]->leaf.AsText().find(':')));
  return nullptr;
}

// Python's `is`.
Datum* Identical(ScriptHeap& heap, Datum* a, Datum* b) {
  if (a->is_none()) std::swap(a, b);
  if (const Value failure = heap.FailureOf(*a)) throw FailedOperand(failure);
  if (b->is_none()) {
    return a->kind == Datum::Kind::kMaybe ? heap.Apply("torch::sym_not", {a->items[0]})
                                          : heap.Leaf(a->is_none());
  }
  if (a->is_number() && b->is_number()) {
    const bool is_one_kind = a->is_real() == b->is_real() && a->leaf.Is<Dim>() == b->leaf.Is<Dim>();
    return is_one_kind ? heap.Apply("operator::eq", {a, b}) : heap.Leaf(false);
  }
  if (!a->is_tensor() || !b->is_tensor()) {
    if (a != b) Refuse("it compares objects by identity, which opsmith does not follow");
    return heap.Leaf(true);
  }
  if (const Value failure = heap.FailureOf(*b)) throw FailedOperand(failure);
  Memory::Handle* first = heap.HandleOf(*a);
  const Memory::Handle* second = heap.HandleOf(*b);
  if (first == second) return heap.Leaf(true);
  const std::vector<Memory::Handle*> candidates = Memory::WithSameObjects(first);
  heap.Spend(candidates.size() / 4);
  if (std::ranges::contains(candidates, second) &&
      !Contradicts(first->value.type(), second->value.type()))
    Refuse(Code::kUndecidableAliasing,
           "it asks whether two tensors are one, and they may or may not be");
  return heap.Leaf(false);
}

Datum* CallBuiltIn(const ScriptCall& call) {
  if (call.Is("__is__")) return Identical(call.heap, call[0], call[1]);
  if (call.Is("__isnot__"))
    return call.heap.Apply("torch::sym_not", {Identical(call.heap, call[0], call[1])});
  if (call.IsAnyOf({"_unwrap_optional", "unchecked_unwrap_optional"}))
    return call[0]->kind == Datum::Kind::kMaybe ? call[0]->items[1] : call[0];
  for (const auto family : {AnswerAboutRuntime, CallOnContainer, CallOnNumbers, CallOnTensors}) {
    if (Datum* result = family(call)) return result;
  }
  return nullptr;
}

// A trace turns a Python number into a 0-d constant, and torch's optimizer turns it back.
void RestoreTracedNumber(ScriptCall& call) {
  if (call.operands.size() < 2 || !call[0]->is_tensor() || !call[1]->is_tensor() ||
      !call.IsAnyOf({"add", "add_", "sub", "sub_", "mul", "mul_", "div", "div_", "floor_divide",
                     "floor_divide_"}))
    return;
  const Value source = call[1]->leaf.AsValue();
  if (source.constant() == nullptr || source.rank() != 0 ||
      !source->name.starts_with("constants.") || call.heap.HandleOf(*call[1])->storage->version > 0)
    return;
  if (source.dtype() == DType::kFloat64)
    call.operands[1] = call.heap.Leaf(source.constant()->Read<double>().front());
  if (source.dtype() == DType::kInt64)
    call.operands[1] = call.heap.Leaf(source.constant()->Read<int64_t>().front());
}

// Operators whose meaning has changed keep the old one in an old archive.
void UpgradeOldOperator(ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  const int64_t version = heap.script().operator_version;
  const auto is_integral = [&](const Datum* operand) {
    const Argument content = heap.Read(*operand);
    return content.Is<Dim>() || (content.Is<Value>() && !IsFloat(content.AsValue().dtype()));
  };
  if (version < 4 && call.IsAnyOf({"div", "div_"}) && call[0]->is_tensor() &&
      call.Optional(call.operands.size(), "rounding_mode") == nullptr &&
      std::ranges::all_of(call.operands, is_integral))
    call.keywords.emplace_back("rounding_mode", heap.Leaf("trunc"));
  if (version < 5 && call.Is("full") && call.Optional(2, "dtype") == nullptr)
    call.operands[1] = heap.Apply("torch::sym_float", {call[1]});
  if (((version < 8 && call.Is("linspace")) || (version < 9 && call.Is("logspace"))) &&
      call.Optional(2, "steps") == nullptr) {
    call.operands.resize(std::max<size_t>(call.operands.size(), 3), call[1]);
    call.operands[2] = heap.Leaf(100);
  }
}

// An operator such as `unsqueeze_` has changed the object, under whichever names it has.
void SpoilNamesakes(ScriptHeap& heap, Memory::Handle* reshaped) {
  constexpr std::string_view kReason =
      "it changes the shape of a tensor that may or may not be one that is read later; use the "
      "form without _";
  for (Memory::Handle* other : Memory::WithSameObjects(reshaped) | std::views::drop(1)) {
    heap.Spend(1);
    if (!heap.IsOpen(other->block)) continue;
    if (other->block != reshaped->block) Refuse(Code::kUndecidableAliasing, "{}", kReason);
    heap.memory().SpoilObject(
        other, heap.builder().Unavailable(Code::kUndecidableAliasing, std::string(kReason)));
  }
}

Datum* Dispatch(ScriptCall& call) {
  if (call.target.domain == "aten") {
    RestoreTracedNumber(call);
    UpgradeOldOperator(call);
  }
  if (call.target.domain == "aten" || call.target.domain == "prim") {
    if (Datum* result = CallBuiltIn(call)) return result;
  }
  Attributes arguments;
  for (const Datum* operand : call.operands)
    arguments.push_back({"", call.heap.ToArgument(*operand)});
  for (const auto& [keyword, operand] : call.keywords)
    arguments.push_back({keyword, call.heap.ToArgument(*operand), true});
  Memory::Handle* self = call.operands.empty() ? nullptr : call.heap.HandleOf(*call[0]);
  const Memory::View* view = self == nullptr ? nullptr : self->view;
  Datum* result = call.heap.CallRule(call.target, std::move(arguments), call.expected);
  if (self != nullptr && self->view != view) SpoilNamesakes(call.heap, self);
  return result;
}

// The call may have failed before its rule was tried, which would have seen to some of this.
void SpoilOperands(const ScriptCall& call, const Datum& failed) {
  Data operands = call.operands;
  Attributes arguments;
  for (const Datum* operand : operands) arguments.push_back({"", operand->leaf});
  for (const auto& [keyword, operand] : call.keywords) {
    operands.push_back(operand);
    arguments.push_back({keyword, operand->leaf, true});
  }
  // An operator gives a new list, or an item of the one that it is given.
  Data origins;
  for (Datum* operand : operands) {
    origins.append_range(operand->kind == Datum::Kind::kLeaf ? Data{operand} : operand->items);
  }
  call.heap.Derive(failed, origins);
  const bool changes_container = MutatesContainer(call);
  for (size_t i = 0; i < operands.size() && call.target.domain != "prim"; ++i) {
    if (MayWrite(call.target, arguments, i)) call.heap.Spoil({operands[i]}, failed);
  }
  if (changes_container) call.heap.SpoilContainer(call[0], failed);
}

}  // namespace

Datum* ScriptCall::operator[](size_t index) const {
  Require(index < operands.size(), "it needs more than {} arguments", operands.size());
  return operands[index];
}

Datum* ScriptCall::Optional(size_t index, std::string_view keyword) const {
  Datum* found = index < operands.size() ? operands[index] : nullptr;
  for (const auto& [name, operand] : keywords) {
    if (name == keyword) found = operand;
  }
  return found == nullptr || found->is_none() ? nullptr : found;
}

bool ScriptCall::IsAnyOf(std::initializer_list<std::string_view> names) const {
  return std::ranges::contains(names, target.name);
}

Datum* CallOperator(ScriptCall call) {
  ScriptHeap& heap = call.heap;
  Datum* result = nullptr;
  try {
    result = Dispatch(call);
  } catch (const std::exception&) {
    result = heap.Failed();
  }
  if (heap.FailureOf(*result) && !call.operands.empty()) SpoilOperands(call, *result);
  return result;
}

}  // namespace opsmith

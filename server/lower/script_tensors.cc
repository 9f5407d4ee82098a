// What TorchScript asks of tensors, or does with them, that torch.export never writes as a call.

#include <algorithm>

#include "builder/ops.h"
#include "lower/onnx_call.h"
#include "lower/script_operators.h"

namespace opsmith {
namespace {

Dims SizesOf(const Argument& tensor) {
  const Dims& shape = tensor.Stored().shape();
  return tensor.Is<Complex>() ? Before(shape, std::ssize(shape) - 1) : shape;
}

int64_t TorchNumberOf(const Argument& tensor) {
  constexpr int64_t kDTypeCount = 30;
  const DType part = tensor.Stored().dtype();
  const Argument dtype = tensor.Is<Complex>() ? Argument(ComplexDType{part}) : part;
  for (int64_t number = 0; number < kDTypeCount; ++number) {
    if (TorchDType(number) == dtype) return number;
  }
  Refuse("torch has no dtype {}", Name(part));
}

Datum* DescribeTensor(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  if (!call.IsAnyOf({"size", "dim", "numel", "len", "dtype", "is_floating_point", "is_complex",
                     "element_size", "is_same_size"}))
    return nullptr;
  const Argument tensor = heap.Read(*call[0]);
  const Dims sizes = SizesOf(tensor);
  const DType dtype = tensor.Stored().dtype();
  if (call.Is("dim")) return heap.Leaf(std::ssize(sizes));
  if (call.Is("numel")) return heap.Leaf(Product(sizes));
  if (call.Is("dtype")) return heap.Leaf(TorchNumberOf(tensor));
  if (call.Is("is_complex")) return heap.Leaf(tensor.Is<Complex>());
  if (call.Is("is_floating_point")) return heap.Leaf(IsFloat(dtype) && !tensor.Is<Complex>());
  if (call.Is("element_size")) return heap.Leaf(ByteSize(dtype) * (tensor.Is<Complex>() ? 2 : 1));
  if (call.Is("is_same_size")) {
    const auto size = [&](size_t i) { return CallOperator({heap, {"aten", "size"}, {call[i]}}); };
    return CallOperator({heap, {"aten", "eq"}, {size(0), size(1)}});
  }
  if (call.Is("len") || call.operands.size() > 1) {
    const int64_t axis = call.Is("len") ? 0 : heap.Read(*call[1]).AsInt();
    return heap.Leaf(sizes[NormalizeAxis(axis, std::ssize(sizes))]);
  }
  Data items;
  for (const Dim size : sizes) items.push_back(heap.Leaf(size));
  return heap.List(items);
}

// Its overloads take a device, a dtype, both or another tensor, and then two flags and a format.
Datum* ConvertTensor(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  size_t next = 1;
  const auto takes = [&](auto fits) { return next < call.operands.size() && fits(*call[next]); };
  const Datum* device = call.Optional(call.operands.size(), "device");
  const Datum* dtype = call.Optional(call.operands.size(), "dtype");
  if (takes([](const Datum& each) { return each.is_text(); })) device = call[next++];
  for (; takes([](const Datum& each) { return !each.leaf.Is<bool>(); }) && next < 3; ++next) {
    if (!call[next]->is_none())
      dtype =
          call[next]->is_tensor() ? heap.Leaf(TorchNumberOf(heap.Read(*call[next]))) : call[next];
  }
  const Datum* copy = call.Optional(next + 1, "copy");
  Datum* result =
      heap.CallRule({"aten", "to", "dtype_layout"},
                    {{"", heap.ToArgument(*call[0])},
                     {"dtype", dtype == nullptr ? Argument() : heap.Read(*dtype), true},
                     {"copy", copy == nullptr ? Argument(false) : heap.Read(*copy), true}});
  constexpr int64_t kPreserveFormat = 1;
  const Datum* format = call.Optional(next + 2, "memory_format");
  const bool may_move = (device != nullptr && device->leaf != Argument("cpu")) ||
                        (format != nullptr && format->leaf != Argument(kPreserveFormat));
  return may_move ? heap.Apply("aten::contiguous", {result}) : result;
}

// Numbers keep their 64 bits.
Value NestedNumbers(ScriptHeap& heap, const Datum& data) {
  const auto nested = heap.Nested();
  if (data.kind == Datum::Kind::kLeaf) return heap.AsTensor(data);
  if (data.kind == Datum::Kind::kStack) return heap.Stacked(data);
  const auto is_plain = [](const Datum* item) {
    return item->leaf.Is<double>() || item->leaf.Is<Dim>();
  };
  if (std::ranges::all_of(heap.Items(data), is_plain)) {
    const Argument numbers = heap.ToArgument(data);
    return LiteralTensor(numbers, IsFloat(NaturalDType(numbers)) ? DType::kFloat64 : DType::kInt64);
  }
  Values rows;
  for (const Datum* item : data.items) rows.push_back(Unsqueeze(NestedNumbers(heap, *item), {0}));
  return Concat(rows, 0);
}

Datum* NewTensor(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  Value numbers = NestedNumbers(heap, *call[0]);
  // Unlike eager PyTorch, it goes through float32 to any other dtype.
  if (IsFloat(numbers.dtype())) numbers = Cast(numbers, DType::kFloat32);
  const Datum* given = call.Optional(1, "dtype");
  if (given != nullptr)
    return heap.Tensor(Cast(numbers, TorchDType(heap.Read(*given).AsInt()).AsDType()));
  if (call[0]->kind == Datum::Kind::kList && numbers.size() == 0)
    Refuse("the dtype of a tensor from an empty list is not known; give one");
  return heap.Tensor(numbers);
}

Datum* ToList(ScriptHeap& heap, Value tensor) {
  const auto nested = heap.Nested();
  if (tensor.rank() == 0) return heap.Apply("aten::item", {heap.Tensor(tensor)});
  if (tensor.rank() == 1 &&
      (!tensor.dim(0).is_constant() || tensor.dim(0).constant() > kMaxContents)) {
    const DType dtype = IsFloat(tensor.dtype())     ? DType::kFloat64
                        : IsInteger(tensor.dtype()) ? DType::kInt64
                                                    : DType::kBool;
    return heap.New({.kind = Datum::Kind::kStack,
                     .items = {heap.Tensor(Cast(tensor, dtype))},
                     .holds_numbers = true});
  }
  Data items;
  for (int64_t i = 0; i < tensor.dim(0).constant(); ++i)
    items.push_back(ToList(heap, Select(tensor, 0, i)));
  return heap.List(items);
}

// `stack` or `cat` of a list whose length is known only at run time.
Datum* JoinStack(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  const Datum* head = call[0]->items.front();
  const Datum* given = call.Optional(1, "dim");
  const int64_t rank =
      heap.AsTensor(*head).rank() - (call.Is("stack") || heap.PooledAxis(head) ? 0 : 1);
  const int64_t axis = NormalizeAxis(given == nullptr ? 0 : heap.Read(*given).AsInt(), rank);
  const Value all = heap.Stacked(*call[0], call.Is("stack") ? std::nullopt : std::optional(axis));
  return heap.Tensor(MoveAxis(all, 0, axis));
}

// How many parts an axis of dynamic size gives is known only where the code unpacks them.
Datum* SplitDynamicAxis(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  const Datum* given = call.Optional(call.Is("unbind") ? 1 : 2, "dim");
  const Dims sizes = SizesOf(heap.Read(*call[0]));
  const int64_t axis =
      NormalizeAxis(given == nullptr ? 0 : heap.Read(*given).AsInt(), std::ssize(sizes));
  if (sizes[axis].is_constant()) return nullptr;
  if (call.Is("unbind")) {
    return heap.New(
        {.kind = Datum::Kind::kStack,
         .items = {heap.Apply("aten::movedim", {call[0], heap.Leaf(axis), heap.Leaf(0)})}});
  }
  if (call.expected == 0 && Mod(sizes[axis], heap.Read(*call[1]).AsDim()) != 0)
    Refuse("the number of chunks depends on the size {}; unpack them, or fix it",
           ToString(sizes[axis]));
  return nullptr;
}

// These choose their meaning by comparing sizes. An export records what it assumed; a script does
// not.
void RefuseOpenChoice(const ScriptCall& call) {
  const Dims first = SizesOf(call.heap.Read(*call[0]));
  const Dims second = SizesOf(call.heap.Read(*call[1]));
  if (call.Is("cross")) {
    const auto* axis =
        std::ranges::find_if(first, [](Dim size) { return !SurelyDifferent(size, 3); });
    if (call.Optional(2, "dim") == nullptr && axis != first.end() && *axis != 3)
      Refuse("its axis depends on whether the size {} is 3; give dim", ToString(*axis));
  } else if (second.size() > 1 && second.size() + 1 == first.size() &&
             second != Before(first, -1) &&
             !Contradicts({.shape = second}, {.shape = Before(first, -1)})) {
    Refuse(
        "whether it is given vectors or matrices depends on the sizes; give equal sizes one name");
  }
}

}  // namespace

Datum* CallOnTensors(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  if (call.operands.empty()) return nullptr;
  if (Datum* result = DescribeTensor(call)) return result;
  if (call.IsAnyOf({"cross", "linalg_solve", "linalg_solve_ex"})) RefuseOpenChoice(call);
  if (call.Is("NumToTensor")) return heap.Tensor(heap.AsTensor(*call[0]));
  if (call.IsAnyOf({"to", "as_tensor"}) && call[0]->is_tensor()) return ConvertTensor(call);
  if (call.IsAnyOf({"tensor", "as_tensor"})) return NewTensor(call);
  if (call.Is("_shape_as_tensor")) return heap.Tensor(SizeVector(SizesOf(heap.Read(*call[0]))));
  if (call.Is("tolist")) return ToList(heap, heap.AsTensor(*call[0]));
  if (call.Is("ScalarImplicit")) return heap.Apply("aten::item", {call[0]});
  if (call.IsAnyOf({"cpu", "requires_grad_"})) return call[0];
  if (call.Is("data")) return heap.Apply("aten::detach", {call[0]});
  if (call.Is("cuda")) return heap.Apply("aten::contiguous", {call[0]});
  if (call.Is("abs") && call.target.domain == "prim") return heap.Apply("aten::abs", {call[0]});
  if (call.IsAnyOf({"unbind", "chunk", "unsafe_chunk"})) return SplitDynamicAxis(call);
  if (call.IsAnyOf({"stack", "cat", "concat", "concatenate"}) &&
      call[0]->kind == Datum::Kind::kStack && call.Optional(2, "out") == nullptr)
    return JoinStack(call);
  return nullptr;
}

}  // namespace opsmith

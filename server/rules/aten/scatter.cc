// Writes by index.

#include <algorithm>
#include <climits>

#include "builder/write_back.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

using enum DType;

// ONNX leaves it open whether an extreme passes over NaN, and its runtimes reduce no half floats.
Value ScatterElements(Value self, int64_t axis, Value index, Value updates,
                      std::string_view reduction) {
  if (index.size() == 0) return self;
  const auto scatter = [&](Value x, Value terms, std::string_view how) {
    return Op("ScatterElements", {x, index, terms}, {{"axis", axis}, {"reduction", how}});
  };
  if (reduction == "none") return scatter(self, updates, reduction);
  if (self.dtype() == kBool)
    return Cast(scatter(Cast(self, kInt32), Cast(updates, kInt32), reduction), kBool);
  const Value result = Cast(scatter(Widened(self), Widened(updates), reduction), self.dtype());
  if (!IsFloat(self.dtype()) || reduction == "add" || reduction == "mul") return result;
  return Where(
      Greater(scatter(Cast(IsNaN(self), kFloat32), Cast(IsNaN(updates), kFloat32), "add"), 0), kNaN,
      result);
}

Value SpreadIndex(Value self, int64_t axis, Value index) {
  RequireIndices(index);
  return Expand(AlongAxis(Flat(index), axis, self.rank()),
                Replaced(self.shape(), axis, index.size()));
}

Value Neutral(std::string_view reduction, DType dtype) {
  if (reduction == "add" || reduction == "mul") return Scalar(dtype, reduction == "mul");
  if (IsFloat(dtype)) return Scalar(dtype, reduction == "max" ? -kInfinity : kInfinity);
  if (dtype == kBool || IsUnsigned(dtype)) return Scalar(dtype, reduction == "max" ? 0 : -1);
  const int64_t largest = INT64_MAX >> (CHAR_BIT * (ByteSize(kInt64) - ByteSize(dtype)));
  return Scalar(dtype, reduction == "max" ? -largest - 1 : largest);
}

// `name` is one of torch's reductions, or empty.
Value Combine(Value self, int64_t axis, Value index, Value updates, std::string_view name,
              bool includes_self) {
  constexpr std::pair<std::string_view, std::string_view> kReductions[] = {
      {"", "none"},    {"add", "add"},  {"sum", "add"}, {"mean", "add"}, {"multiply", "mul"},
      {"prod", "mul"}, {"amax", "max"}, {"max", "max"}, {"amin", "min"}, {"min", "min"}};
  const auto* row =
      std::ranges::find(kReductions, name, [](const auto& each) { return each.first; });
  Require(row != std::end(kReductions), "'{}' is not a reduction", name);
  Value x = AtLeast1D(self);
  if (!includes_self)
    x = ScatterElements(x, axis, index, Expand(Neutral(row->second, x.dtype()), index.shape()),
                        "none");
  x = ScatterElements(x, axis, index, updates, row->second);
  if (name == "mean") {
    const DType dtype = Widened(x).dtype();
    const Value counts = ScatterElements(Full(x.shape(), includes_self, dtype), axis, index,
                                         Full(index.shape(), 1, dtype), "add");
    const Value divisor = Where(Equal(counts, 0), 1, counts);
    x = Cast(IsFloat(dtype) ? Widened(x) / divisor : FloorDivide(x, divisor), x.dtype());
  }
  return Reshape(x, self.shape());
}

// Torch ignores the part of `source` beyond `index`.
Value ScatterReduce(Value self, Axis axis, Value index, Operand source, std::string_view reduction,
                    bool includes_self) {
  if (index.size() == 0) return self;
  RequireIndices(index);
  index = AssumeNonNegative(AtLeast1D(index));
  Value updates = ToTensor(source, self.dtype());
  for (int64_t i = 0; i < updates.rank(); ++i) {
    if (updates.dim(i) != index.dim(i)) updates = Slice(updates, i, 0, index.dim(i));
  }
  updates =
      updates.rank() == 0 ? Expand(updates, index.shape()) : WithShape(updates, index.shape());
  return Combine(self, axis, index, updates, reduction, includes_self);
}

Value ScatterWith(Value self, Axis axis, Value index, Operand source, std::string_view reduction) {
  return ScatterReduce(self, axis, index, source, reduction, true);
}

Value Scatter(Value self, Axis axis, Value index, Operand source) {
  return ScatterWith(self, axis, index, source, "");
}

Value ScatterAdd(Value self, Axis axis, Value index, Operand source) {
  return ScatterWith(self, axis, index, source, "add");
}

Value IndexReduce(Value self, Axis axis, Value index, Operand source, std::string_view reduction,
                  bool includes_self) {
  const Value spread = SpreadIndex(AtLeast1D(self), axis, index);
  return Combine(self, axis, spread, Expand(ToTensor(source, self.dtype()), spread.shape()),
                 reduction, includes_self);
}

Value IndexCopy(Value self, Axis axis, Value index, Operand source) {
  return IndexReduce(self, axis, index, source, "", true);
}

Value IndexAdd(Value self, Axis axis, Value index, Value source, Operand alpha) {
  if (FixedNumber(alpha) != 1)
    source = Op(source.dtype() == kBool ? "And" : "Mul", {source, ToTensor(alpha, source.dtype())});
  return IndexReduce(self, axis, index, source, "add", true);
}

Value IndexPut(Value self, const Values& indices, Value given, bool accumulates) {
  Value values = Cast(given, self.dtype());
  const auto* first =
      std::ranges::find_if(indices, [](Value index) { return static_cast<bool>(index); });
  if (first + 1 == indices.end() && first->dtype() == kBool && values.size() == 1 && !accumulates) {
    const int64_t trailing = self.rank() - (first - indices.begin()) - first->rank();
    return Where(Unsqueeze(*first, AxisRange(first->rank(), first->rank() + trailing)),
                 Reshape(values, {}), self);
  }
  const auto [source, axis, position, order] = MergeIndices(self, indices);
  const Dims picked = Joined(Joined(Before(source.shape(), axis), position.shape()),
                             From(source.shape(), axis + 1));
  values = Squeeze(values, AxisRange(0, values.rank() - std::ssize(picked)));
  const Value rows =
      Reshape(Expand(values, picked), Replaced(source.shape(), axis, position.size()));
  const Value written = ScatterRows(source, axis, position, rows, accumulates ? "add" : "none");
  Dims grouped;
  Ints inverse(order.size());
  for (const int64_t each : order) {
    inverse[each] = std::ssize(grouped);
    grouped.push_back(self.dim(each));
  }
  return Transpose(Reshape(written, grouped), inverse);
}

Value MaskedAccumulate(Value self, Value mask, const Values& indices, Value values) {
  if (self.size() == 0) return self;
  return IndexPut(self, ClampIndices(self, indices), Where(mask, values, 0), true);
}

Value Put(Value self, Value index, Value source, bool accumulates) {
  return Reshape(ScatterRows(Flat(self), 0, index, Flat(source), accumulates ? "add" : "none"),
                 self.shape());
}

// The elements that the mask leaves alone read a spare one.
Value MaskedScatter(Value self, Value given, Value source) {
  const Dims shape = BroadcastShape({self, given});
  const Value mask = Flat(Expand(given, shape));
  const Value taken = Gather(Concat({Full({1}, 0, source.dtype()), Flat(source)}, 0), 0,
                             AssumeNonNegative(CumSum(mask, Axis(0))));
  return Where(given, Reshape(taken, shape), self);
}

Value WriteThrough(Value self, Value source, absl::FunctionRef<Value(Value)> view) {
  return WriteBack(self, view, Expand(Cast(source, self.dtype()), view(self).shape()));
}

Value SelectScatter(Value self, Value source, Axis axis, Dim index) {
  return WriteThrough(self, source, [&](Value base) { return Select(base, axis, index); });
}

Value SliceScatter(Value self, Value source, Axis axis, std::optional<Dim> start,
                   std::optional<Dim> end, int64_t step) {
  return WriteThrough(self, source, [&](Value base) {
    return Slice(base, axis, start.value_or(0), end.value_or(kEnd), step);
  });
}

Value DiagonalScatter(Value self, Value source, int64_t offset, Axis row, Axis column) {
  return WriteThrough(self, source,
                      [&](Value base) { return Diagonal(base, offset, row, column); });
}

Value StridedScatter(Value self, Value source, const Dims& shape, const Dims& strides,
                     std::optional<Dim> offset) {
  return WriteThrough(self, source,
                      [&](Value base) { return AsStrided(base, shape, strides, offset); });
}

}  // namespace

Value ScatterRows(Value self, int64_t axis, Value index, Value rows, std::string_view reduction) {
  const Value spread = SpreadIndex(self, axis, index);
  return ScatterElements(self, axis, spread, Expand(rows, spread.shape()), reduction);
}

void RegisterScatter(AtenRules& rules) {
  rules.Add("aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor", Scatter);
  rules.Add("aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
            Scatter);
  rules.Add(
      "aten::scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> "
      "Tensor",
      ScatterWith);
  rules.Add(
      "aten::scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) "
      "-> Tensor",
      ScatterWith);
  rules.Add("aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
            ScatterAdd);
  rules.Add(
      "aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, "
      "bool include_self=True) -> Tensor",
      ScatterReduce);
  rules.Add("aten::index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor",
            IndexCopy);
  rules.Add(
      "aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
      IndexCopy);
  rules.Add(
      "aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
      IndexCopy);
  rules.Add(
      "aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> "
      "Tensor",
      IndexAdd);
  rules.Add(
      "aten::index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, bool "
      "include_self=True) -> Tensor",
      IndexReduce);
  rules.Add(
      "aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> "
      "Tensor",
      IndexPut);
  rules.Add(
      "aten::_unsafe_masked_index_put_accumulate(Tensor self, Tensor mask, Tensor?[] indices, "
      "Tensor values) -> Tensor",
      MaskedAccumulate);
  rules.Add("aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor",
            Put);
  rules.Add("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor",
            MaskedScatter);
  rules.Add("aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
            SelectScatter);
  rules.Add(
      "aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? "
      "end=None, SymInt step=1) -> Tensor",
      SliceScatter);
  rules.Add(
      "aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> "
      "Tensor",
      DiagonalScatter);
  rules.Add(
      "aten::as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, SymInt? "
      "storage_offset=None) -> Tensor",
      StridedScatter, {.addresses_storage = true});
}

}  // namespace opsmith

#include <algorithm>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value IndexSelect(Value self, Axis axis, Value index) {
  RequireIndices(index);
  Require(index.rank() <= 1, "its index must be a vector");
  const Value picked = Gather(AtLeast1D(self), axis, AtLeast1D(AssumeNonNegative(index)));
  return self.rank() == 0 ? Reshape(picked, {}) : picked;
}

Value GatherAlong(Value self, Axis axis, Value index, bool /*sparse_grad*/) {
  if (index.size() == 0) return Full(index.shape(), 0, self.dtype());
  RequireIndices(index);
  Require(AtLeast1D(index).rank() == AtLeast1D(self).rank(),
          "its index needs the rank of its input");
  return Reshape(TakeAlong(AtLeast1D(self), axis, AtLeast1D(AssumeNonNegative(index))),
                 index.shape());
}

Value NonZero(Value self) {
  const Value positions = SwapAxes(Op("NonZero", {Cast(AtLeast1D(self), DType::kBool)}), 0, 1);
  return Slice(positions, 1, 0, self.rank());
}

Values NonZeroByAxis(Value self) {
  const Value positions = Op("NonZero", {Cast(AtLeast1D(self), DType::kBool)});
  Values parts;
  for (int64_t axis = 0; axis < AtLeast1D(self).rank(); ++axis)
    parts.push_back(Select(positions, 0, axis));
  return parts;
}

// A mask stands for one index tensor for each of its axes.
Values WithoutMasks(const Values& indices) {
  Values expanded;
  for (const Value index : indices) {
    if (!index || (index.dtype() != DType::kBool && index.dtype() != DType::kUInt8)) {
      expanded.push_back(index);
      continue;
    }
    if (index.rank() == 0)
      Refuse("a 0-d mask is not supported as an index; unsqueeze it and the tensor");
    for (const Value positions : NonZeroByAxis(index)) expanded.push_back(positions);
  }
  return expanded;
}

Value Index(Value self, const Values& indices) {
  const MergedIndex merged = MergeIndices(self, indices);
  return Gather(merged.source, merged.axis, merged.position);
}

Value TriangularPart(Value self, Dim diagonal, bool upper) {
  Require(self.rank() >= 2, "it needs a matrix");
  return Op("Trilu", {self, SizeScalar(diagonal)}, {{"upper", upper}});
}

Value Take(Value self, Value index) { return Gather(Flat(self), 0, index); }

Value TakeAlongDim(Value self, Value indices, std::optional<Axis> axis) {
  if (!axis) return Take(self, Flat(indices));
  const Dims others = BroadcastShape({Slice(self, *axis, 0, 0), Slice(indices, *axis, 0, 0)});
  const Value wrapped =
      AssumeNonNegative(Op("Mod", {indices, SizeLike(indices, Max(self.dim(*axis), 1))}));
  return GatherAlong(Expand(self, Replaced(others, *axis, self.dim(*axis))), *axis,
                     Expand(wrapped, Replaced(others, *axis, indices.dim(*axis))), false);
}

Value MaskedSelect(Value self, Value mask) {
  const Dims shape = BroadcastShape({self, mask});
  return Index(Flat(Expand(self, shape)), {Flat(Expand(mask, shape))});
}

Value MaskedIndex(Value self, Value mask, const Values& indices, Operand fill) {
  if (self.size() == 0) Refuse("it has nothing to index");
  return Where(mask, Index(self, ClampIndices(self, indices)), ToTensor(fill, self.dtype()));
}

Value NonZeroStatic(Value self, Dim size, int64_t fill) {
  const Dims shape = {size, self.rank()};
  return WithShape(Slice(Concat({NonZero(self), Full(shape, fill, DType::kInt64)}, 0), 0, 0, size),
                   shape);
}

Value OneHot(Value indices, Dim classes) {
  if (classes == -1)
    classes = ToDim(AssumeNonNegative(Extreme("ReduceMax", indices, {}, false))) + 1;
  return Cast(Equal(Unsqueeze(indices, {indices.rank()}), Iota(classes)), DType::kInt64);
}

// Each position, as many times as its count says.
Value RepeatedPositions(Value counts, std::optional<Dim> total) {
  if (!total) total = ToDim(AssumeNonNegative(Sum(counts, {}, false)));
  return Cast(AssumeNonNegative(SearchSorted(CumSum(counts, Axis(0)), Iota(*total), true)),
              counts.dtype());
}

Value RepeatInterleave(Value self, Operand counts, std::optional<Axis> given,
                       std::optional<Dim> total) {
  const Value x = given ? self : Flat(self);
  const int64_t axis = given.value_or(Axis(0));
  if (counts.Is<Value>())
    return Gather(x, axis, RepeatedPositions(Expand(counts.AsValue(), {x.dim(axis)}), total));
  const Value apart = Unsqueeze(x, {axis + 1});
  return Reshape(Expand(apart, Replaced(apart.shape(), axis + 1, counts.AsDim())),
                 Replaced(x.shape(), axis, x.dim(axis) * counts.AsDim()));
}

}  // namespace

MergedIndex MergeIndices(Value self, const Values& given) {
  const Values indices = WithoutMasks(given);
  Require(std::ssize(indices) <= self.rank(), "it has more indices than axes");
  Ints indexed;
  Ints others;
  for (int64_t axis = 0; axis < self.rank(); ++axis)
    (axis < std::ssize(indices) && indices[axis] ? indexed : others).push_back(axis);
  Require(!indexed.empty(), "it needs an index");
  for (const int64_t axis : indexed) RequireIndices(indices[axis]);
  if (indexed.size() == 1)
    return {self, indexed[0], Cast(indices[indexed[0]], DType::kInt64), AxisRange(0, self.rank())};

  Value position = SizeScalar(0);
  Dim merged = 1;
  for (const int64_t axis : indexed) {
    position = position * SizeScalar(self.dim(axis)) +
               WrapNegative(Cast(indices[axis], DType::kInt64), self.dim(axis));
    merged = merged * self.dim(axis);
  }
  // Adjacent indices keep their place in the result; others go first.
  const int64_t count = std::ssize(indexed);
  const int64_t place = indexed.back() - indexed.front() + 1 == count ? indexed.front() : 0;
  others.insert(others.begin() + place, indexed.begin(), indexed.end());
  const Value grouped = Transpose(self, others);
  const Dims shape = Joined(Joined(Before(grouped.shape(), place), {merged}),
                            From(grouped.shape(), place + count));
  return {Reshape(grouped, shape), place, AssumeNonNegative(position), others};
}

Values ClampIndices(Value self, Values indices) {
  for (int64_t axis = 0; Value& index : indices) {
    if (index) index = Clamp(index, -self.dim(axis), self.dim(axis) - 1);
    ++axis;
  }
  return indices;
}

Value TakeAlong(Value x, int64_t axis, Value indices) {
  return Op("GatherElements", {x, indices}, {{"axis", NormalizeAxis(axis, x.rank())}});
}

void RegisterIndexing(AtenRules& rules) {
  rules.Add("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", IndexSelect);
  rules.Add("aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
            GatherAlong);
  rules.Add("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", Index);
  rules.Add("aten::tril(Tensor self, SymInt diagonal=0) -> Tensor",
            [](Value self, Dim diagonal) { return TriangularPart(self, diagonal, false); });
  rules.Add("aten::triu(Tensor self, SymInt diagonal=0) -> Tensor",
            [](Value self, Dim diagonal) { return TriangularPart(self, diagonal, true); });
  rules.Add("aten::nonzero(Tensor self) -> Tensor", NonZero);
  rules.Add("aten::_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", Index);
  rules.Add(
      "aten::_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill) -> "
      "Tensor",
      MaskedIndex);
  rules.Add("aten::take(Tensor self, Tensor index) -> Tensor", Take);
  rules.Add("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
            TakeAlongDim);
  rules.Add("aten::masked_select(Tensor self, Tensor mask) -> Tensor", MaskedSelect);
  rules.Add("aten::nonzero_numpy(Tensor self) -> Tensor[]", NonZeroByAxis);
  rules.Add("aten::where(Tensor condition) -> Tensor[]", NonZeroByAxis);
  rules.Add("aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor",
            NonZeroStatic);
  rules.Add("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", OneHot);
  rules.Add("aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
            RepeatedPositions);
  rules.Add(
      "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? "
      "output_size=None) -> Tensor",
      RepeatInterleave);
  rules.Add(
      "aten::repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? "
      "output_size=None) -> Tensor",
      RepeatInterleave);
}

}  // namespace opsmith

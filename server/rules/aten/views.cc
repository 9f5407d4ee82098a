// A view rule is replayed on a changed base and on the positions of its elements, so it must work
// for any dtype.

#include <algorithm>
#include <ranges>

#include "builder/builder.h"
#include "builder/geometry.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value Same(Value self) { return self; }

Value ReshapeAs(Value self, Value other) { return Reshape(self, other.shape()); }

Value Flatten(Value self, Axis first, Axis last) {
  const Dims shape = AtLeast1D(self).shape();
  Require(first <= last, "its first axis comes after its last");
  return Reshape(
      self, Joined(Joined(Before(shape, first), {Product(From(Before(shape, last + 1), first))}),
                   From(shape, last + 1)));
}

Value Unflatten(Value self, Axis axis, const Dims& sizes) {
  return Reshape(self,
                 Joined(Joined(Before(self.shape(), axis), ResolveReshape({self.dim(axis)}, sizes)),
                        From(self.shape(), axis + 1)));
}

// The export took a dynamic size not to be 1, and the rest of its graph relies on that.
Value SqueezeAxes(Value self, const Ints& axes) {
  Ints ones = AxesOf(self, axes);
  for (const int64_t axis : ones) Builder::Current().AssumeNotOne({{self.dim(axis)}});
  absl::erase_if(ones, [&](int64_t axis) { return self.dim(axis) != 1; });
  return Squeeze(self, ones);
}

Value SqueezeAxis(Value self, int64_t axis) { return SqueezeAxes(self, {axis}); }

Value SqueezeAll(Value self) { return SqueezeAxes(self, AxisRange(0, self.rank())); }

Value UnsqueezeAxis(Value self, int64_t axis) {
  return Unsqueeze(self, {NormalizeAxis(axis, self.rank() + 1)});
}

Value Permute(Value self, const Ints& axes) {
  return Transpose(self, NormalizeAxes(axes, self.rank()));
}

Value TransposeAxes(Value self, Axis a, Axis b) { return SwapAxes(self, a, b); }

Value Reversed(Value self) { return Op("Transpose", {self}); }

Value MatrixTranspose(Value self) { return self.rank() == 0 ? self : SwapAxes(self, -1, -2); }

Value MoveDim(Value self, Axis from, Axis to) { return MoveAxis(self, from, to); }

Value BroadcastTo(Value self, Dims shape) {
  for (int64_t back = 1; back <= std::ssize(shape); ++back) {
    if (Dim& dim = shape[shape.size() - back]; dim == -1) dim = self.dim(-back);
  }
  return Expand(self, shape);
}

Value ExpandView(Value self, const Dims& shape, bool /*implicit*/) {
  return BroadcastTo(self, shape);
}

Value ExpandAs(Value self, Value other) { return Expand(self, other.shape()); }

Value SliceView(Value self, Axis axis, std::optional<Dim> start, std::optional<Dim> end,
                int64_t step) {
  Require(step > 0, "a slice's step must be positive");
  return Slice(self, axis, start.value_or(0), end.value_or(kEnd), step);
}

Value SelectView(Value self, Axis axis, Dim index) { return Select(self, axis, index); }

Value Narrow(Value self, Axis axis, Dim start, Dim length) {
  start = ToDim(WrapNegative(SizeScalar(start), self.dim(axis)));
  Require(!SurelyLess(length, 0) && !SurelyLess(self.dim(axis), start + length),
          "its range leaves the axis");
  return Slice(self, axis, start, start + length);
}

Value To(Value self, std::optional<DType> dtype, bool /*copy*/) {
  return Cast(self, dtype.value_or(self.dtype()));
}

Value TypeAs(Value self, Value other) { return Cast(self, other.dtype()); }

Value ToOther(Value self, Value other, bool /*copy*/) { return TypeAs(self, other); }

Value Dropout(Value self, double probability, bool train) {
  if (train && probability != 0) RefuseTraining();
  return self;
}

Value MoveDims(Value self, const Ints& from, const Ints& to) {
  Require(from.size() == to.size(), "it needs a destination for each axis");
  const Ints sources = AxesOf(self, from);
  Ints permutation(self.rank(), -1);
  for (const auto [source, place] : std::views::zip(sources, AxesOf(self, to)))
    permutation[place] = source;
  for (const int64_t axis : AxisRange(0, self.rank())) {
    if (!std::ranges::contains(sources, axis)) *std::ranges::find(permutation, -1) = axis;
  }
  return Transpose(self, permutation);
}

Value Unfold(Value self, Axis axis, Dim size, Dim step) {
  if (self.rank() == 0) return Slice(AtLeast1D(self), 0, 0, size);
  return MoveAxis(Windows(self, axis, size, step), axis + 1, -1);
}

Value ViewAsDType(Value self, DType dtype) {
  if (dtype == self.dtype()) return self;
  if (!IsInteger(dtype) || !IsInteger(self.dtype()) || ByteSize(dtype) != ByteSize(self.dtype()))
    Refuse("it reinterprets bits, which is supported between integers of one width alone");
  return Cast(self, dtype);
}

}  // namespace

// A third axis goes last.
Value AtLeast(Value self, int64_t rank) {
  return rank == 3 && self.rank() < 3 ? Unsqueeze(WithRank(self, 2), {2}) : WithRank(self, rank);
}

Value Diagonal(Value self, int64_t offset, Axis row, Axis column) {
  const Value planes = MoveDims(self, {row, column}, {-2, -1});
  const Dim width = planes.dim(-1);
  const Dim down = Max(-Dim(offset), 0);
  const Dim right = Max(offset, 0);
  const Dim count = Max(Min(planes.dim(-2) - down, width - right), 0);
  const Value positions = Iota(count) * SizeScalar(width + 1) + SizeScalar(down * width + right);
  return Gather(Flatten(planes, Axis(self.rank() - 2), Axis(self.rank() - 1)), -1,
                AssumeNonNegative(positions));
}

Value AsStrided(Value self, const Dims& shape, const Dims& strides, std::optional<Dim> offset) {
  Require(shape.size() == strides.size(), "it needs a stride for each size");
  Dim last = offset.value_or(0);
  Value positions = SizeScalar(last);
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    positions =
        positions + AlongAxis(Iota(shape[i]) * SizeScalar(strides[i]), i, std::ssize(shape));
    last = last + (shape[i] - 1) * strides[i];
  }
  if (Product(shape) != 0 &&
      (!SurelyLessEqual(0, offset.value_or(0)) || SurelyLessEqual(self.size(), last)))
    Refuse("it reaches memory outside its input; apply it to the whole tensor");
  return Gather(Flat(self), 0, AssumeNonNegative(positions));
}

void RegisterViews(AtenRules& rules) {
  rules.Add("aten::alias(Tensor(a) self) -> Tensor(a)", Same);
  rules.Add("aten::detach(Tensor(a) self) -> Tensor(a)", Same);
  rules.Add("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)", Reshape);
  rules.Add("aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)", ReshapeAs);
  rules.Add("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)", Unflatten);
  rules.Add("aten::squeeze(Tensor(a) self) -> Tensor(a)", SqueezeAll);
  rules.Add("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", SqueezeAxis);
  rules.Add("aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", SqueezeAxes);
  rules.Add("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", UnsqueezeAxis);
  rules.Add("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", Permute);
  rules.Add("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", TransposeAxes);
  rules.Add("aten::t(Tensor(a) self) -> Tensor(a)", Reversed);
  rules.Add("aten::numpy_T(Tensor(a) self) -> Tensor(a)", Reversed);
  rules.Add("aten::mT(Tensor(a) self) -> Tensor(a)", MatrixTranspose);
  rules.Add("aten::movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)", MoveDim);
  rules.Add("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)",
            ExpandView);
  rules.Add("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)", ExpandAs);
  rules.Add("aten::broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)", BroadcastTo);
  rules.Add(
      "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt "
      "step=1) -> Tensor(a)",
      SliceView);
  rules.Add("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)", SelectView);
  rules.Add("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)",
            Narrow);

  rules.Add("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", Reshape, kUnlessCopied);
  rules.Add("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor", Reshape, kUnlessCopied);
  rules.Add("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)", ReshapeAs,
            kUnlessCopied);
  rules.Add(
      "aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
      Flatten, kUnlessCopied);
  rules.Add("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)", Same,
            kUnlessCopied);
  rules.Add(
      "aten::to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      To, kUnlessCopied);
  rules.Add(
      "aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      To, kUnlessCopied);
  rules.Add(
      "aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      ToOther, kUnlessCopied);
  rules.Add(
      "aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, "
      "Device? device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      To, kUnlessCopied);
  rules.Add("aten::type_as(Tensor self, Tensor other) -> Tensor", TypeAs, kUnlessCopied);
  for (const std::string_view name :
       {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}) {
    rules.Add(rules.Keep(Format("aten::{}(Tensor input, float p, bool train) -> Tensor", name)),
              Dropout, kUnlessCopied);
  }
  rules.Add("aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
            MoveDims);
  rules.Add(
      "aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
      [](Value self, Axis axis, Value start, Dim length) {
        return Narrow(self, axis, ToDim(start), length);
      });
  rules.Add("aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
            Diagonal);
  rules.Add(
      "aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
      Diagonal);
  rules.Add("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)", Unfold);
  rules.Add(
      "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? "
      "storage_offset=None) -> Tensor(a)",
      AsStrided, {.addresses_storage = true});
  rules.Add("aten::view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", ViewAsDType,
            kMaybeView);
  rules.Add("aten::ravel(Tensor(a) self) -> Tensor(a)", Flat, kUnlessCopied);
  for (const int64_t rank : {1, 2, 3}) {
    rules.Add(
        rules.Keep(Format("aten::atleast_{}d(Tensor self) -> Tensor", rank)),
        [rank](Value self) { return AtLeast(self, rank); }, kUnlessCopied);
    rules.Add(
        rules.Keep(Format("aten::atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank)),
        [rank](Values tensors) {
          for (Value& tensor : tensors) tensor = AtLeast(tensor, rank);
          return tensors;
        },
        kMaybeView);
  }
  rules.Add("aten::mH(Tensor(a) self) -> Tensor(a)", MatrixTranspose);
  rules.Add("aten::adjoint(Tensor(a) self) -> Tensor(a)", MatrixTranspose);
  rules.Add("aten::matrix_H(Tensor(a) self) -> Tensor(a)", Reversed);
  rules.Add("aten::resolve_conj(Tensor(a) self) -> Tensor(a)", Same);
}

}  // namespace opsmith

#include "builder/geometry.h"

#include <algorithm>

#include "base/refusal.h"

namespace opsmith {
namespace {

Dim BroadcastDim(Dim a, Dim b, Symbols& symbols) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  if (SurelyLess(1, a) || SurelyLess(1, b)) return SurelyLess(1, a) ? a : b;
  return SurelyLess(0, a) && SurelyLess(0, b) ? Max(a, b) : symbols.Anonymous();
}

// A slice's bound as a position from `low` to `high`.
std::optional<Dim> Position(Dim bound, Dim size, Dim low, Dim high) {
  if (bound == INT64_MAX) return high;
  if (bound.range().max <= -INT64_MAX) return low;
  if (SurelyLessEqual(0, bound)) return Min(bound, high);
  if (SurelyLess(bound, 0)) return Max(bound + size, low);
  return std::nullopt;
}

Ints PerAxis(const Call& call, std::string_view name, size_t count, int64_t lowest) {
  const Argument& given = call.attribute(name);
  const Ints values = given.is_none() ? Ints(count, lowest) : given.AsInts();
  Require(values.size() == count &&
              std::ranges::all_of(
                  values, [&](int64_t value) { return value >= lowest && value <= INT32_MAX; }),
          "{} needs {} of {} numbers, each at least {}", call.schema->name, name, count, lowest);
  return values;
}

}  // namespace

Dims Broadcast(const Dims& a, const Dims& b, Symbols& symbols) {
  if (a.size() < b.size()) return Broadcast(b, a, symbols);
  Dims result = a;
  for (size_t back = 1; back <= b.size(); ++back) {
    Dim& dim = result[a.size() - back];
    const Dim other = b[b.size() - back];
    if (SurelyDifferent(dim, other) && SurelyDifferent(dim, 1) && SurelyDifferent(other, 1)) {
      Refuse(Code::kInvalidGraph, "the shapes {} and {} do not broadcast", ToString(a),
             ToString(b));
    }
    dim = BroadcastDim(dim, other, symbols);
  }
  return result;
}

Dims Anonymized(Dims shape, Symbols& symbols) {
  for (Dim& dim : shape) {
    if (!dim.is_constant()) dim = symbols.Anonymous();
  }
  return shape;
}

Dims ResolveReshape(const Dims& source, Dims shape) {
  const auto refuse = [&, asked = shape] {
    Refuse(Code::kInvalidGraph, "a tensor of shape {} cannot be reshaped to {}", ToString(source),
           ToString(asked));
  };
  if (auto* open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    if (Product(shape) == 0) refuse();
    *open = FloorDiv(Product(source), Product(shape));
  }
  if (std::ranges::any_of(shape, [](Dim dim) { return SurelyLess(dim, 0); })) refuse();
  if (SurelyDifferent(Product(source), Product(shape))) refuse();
  return shape;
}

Ints Permutation(const Call& call) {
  const int64_t rank = call.input(0).rank();
  Ints axes = AxisRange(0, rank);
  if (call.attribute("perm").is_none()) return {axes.rbegin(), axes.rend()};
  const Ints permutation = call.attribute("perm").AsInts();
  Require(std::ranges::is_permutation(permutation, axes), "perm is not an order of {} axes", rank);
  return permutation;
}

std::optional<std::vector<AxisSlice>> ResolveSlice(const Call& call) {
  const std::optional<Dims> starts = call.ListOperand("starts", 1);
  const std::optional<Dims> ends = call.ListOperand("ends", 2);
  std::optional<Ints> axes = call.FixedListOperand("axes", 3);
  std::optional<Ints> steps = call.FixedListOperand("steps", 4);
  if (!axes || !steps || (axes->empty() && !starts)) return std::nullopt;
  if (axes->empty()) axes = AxisRange(0, std::ssize(*starts));
  if (steps->empty()) steps = Ints(axes->size(), 1);
  axes = NormalizeAxes(*axes, call.input(0).rank());
  Require(steps->size() == axes->size() && (!starts || starts->size() == axes->size()) &&
              (!ends || ends->size() == axes->size()),
          "Slice needs as many starts, ends and steps as axes");
  std::vector<AxisSlice> slices;
  for (size_t i = 0; i < axes->size(); ++i) {
    AxisSlice& slice = slices.emplace_back(
        (*axes)[i], std::clamp<int64_t>((*steps)[i], -INT64_MAX / 4, INT64_MAX / 4));
    Require(slice.step != 0, "a slice has the step 0");
    if (!starts || !ends) continue;
    // Going backwards, ONNX Runtime takes the largest integers to mean the very beginning.
    if (slice.step < 0 && ((*ends)[i] == INT64_MAX || (*ends)[i] == INT32_MAX)) continue;
    const Dim size = call.input(0).dim(slice.axis);
    const Dim last = slice.step > 0 ? size : size - 1;
    const std::optional<Dim> start = Position((*starts)[i], size, Min(0, last), last);
    const std::optional<Dim> end = Position((*ends)[i], size, slice.step > 0 ? 0 : -1, last);
    if (!start || !end) continue;
    slice.start = start;
    const Dim span = slice.step > 0 ? Max(*end, *start) - *start : Max(*start, *end) - *end;
    slice.count = Max(CeilDiv(span, std::abs(slice.step)), 0);
  }
  return slices;
}

int64_t AxisOf(const Call& call) {
  return NormalizeAxis(call.attribute("axis").AsInt(), call.input(0).rank());
}

Ints ChosenAxes(const Call& call) {
  const int64_t rank = call.input(0).rank();
  const Argument& axes = call.attribute("axes");
  return axes.is_none() || (axes.AsInts().empty() && call.Is("Resize"))
             ? AxisRange(0, rank)
             : NormalizeAxes(axes.AsInts(), rank);
}

Window::Window(const Call& call) {
  const int64_t spatial = call.input(0).rank() - 2;
  Require(spatial > 0, "{} needs a batch axis, a channel axis and at least one more",
          call.schema->name);
  if (call.attribute("kernel_shape").is_none()) {
    Require(call.input(1).rank() == spatial + 2, "the weight's rank is not the input's");
    kernel = Constants(std::span(call.input(1).shape()).subspan(2));
  } else {
    kernel = PerAxis(call, "kernel_shape", spatial, 1);
  }
  strides = PerAxis(call, "strides", spatial, 1);
  dilations = PerAxis(call, "dilations", spatial, 1);
  pads = PerAxis(call, "pads", 2 * spatial, 0);
  pads_to_same = call.attribute("auto_pad").AsText().starts_with("SAME");
  ceil_mode = !call.attribute("ceil_mode").is_none() && call.attribute("ceil_mode").AsBool();
}

int64_t Window::Extent(size_t axis) const {
  return CheckedProduct(dilations[axis], kernel[axis] - 1) + 1;
}

int64_t Window::EndPadWithoutCeil(size_t axis) const {
  const int64_t pad = pads[rank() + axis];
  // No window may start in the end padding.
  return ceil_mode ? std::min(pad + strides[axis] - 1, std::max(pad, Extent(axis) - 1)) : pad;
}

bool Window::IsClipped(size_t axis, Dim size) const {
  if (pads_to_same || ceil_mode) return false;
  const Dim lack = Dim(Extent(axis)) - pads[axis] - pads[rank() + axis] - size;
  return SurelyLess(0, lack) && SurelyLess(lack, strides[axis]);
}

Dim Window::Count(size_t axis, Dim size) const {
  if (pads_to_same) return CeilDiv(size, strides[axis]);
  if (IsClipped(axis, size)) return 1;
  const Dim count =
      FloorDiv(size + pads[axis] + EndPadWithoutCeil(axis) - Extent(axis), strides[axis]) + 1;
  Require(!SurelyLess(count, 0), "a window of {} is larger than its input", Extent(axis));
  return count;
}

}  // namespace opsmith

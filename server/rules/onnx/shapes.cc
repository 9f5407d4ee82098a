// Steps of the operators that change or make shapes.

#include <algorithm>

#include "builder/geometry.h"
#include "builder/loops.h"
#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// Before 14, a 0 in a shape copies the input's size, and only a -1 can come out as 0. So the first
// size that is 0 becomes -1, and any later one becomes 1 and is then sliced away.
Value ReshapeBelow14(const OnnxNode& node, Value x, Value shape, bool allow_zero) {
  if (!allow_zero) return node.Previous({x, shape});
  const Dims sizes = ToDims(shape);
  const auto never_zero = [](Dim size) { return SurelyDifferent(size, 0); };
  if (std::ranges::contains(sizes, Dim(-1)) || std::ranges::all_of(sizes, never_zero))
    return node.Previous({x, shape});
  Dims operand;
  Ints sliced;
  Dim none_zero = 1;
  for (int64_t axis = 0; const Dim size : sizes) {
    if (!SurelyLessEqual(0, size))
      Refuse("before 14, Reshape cannot take a size that may be either 0 or -1");
    if (none_zero != 1 && !never_zero(size)) sliced.push_back(axis);
    const Dim before = std::exchange(none_zero, Min(size, none_zero));
    operand.push_back(Max(size, 1) - (before - none_zero) * 2);
    ++axis;
  }
  Value result = node.Previous({x, SizeVector(operand)});
  for (const int64_t axis : sliced)
    result = Op("Slice", {result, SizeVector({0}), SizeVector({sizes[axis]}), SizeVector({axis})});
  return result;
}

// Before 9, Flatten takes only floats.
Value FlattenBelow9(const OnnxNode& node, Value x) {
  if (IsFloat(x.dtype()) || x.dtype() == DType::kUnknown) return node.Previous({x});
  return Reshape(x, node.result_shape());
}

Value ShapeBelow15(const OnnxNode& node, Value x, int64_t start, std::optional<int64_t> end) {
  const Value shape = node.Previous({x});
  return start == 0 && !end ? shape : Slice(shape, 0, start, end.value_or(kEnd));
}

Value SliceBelow11(const OnnxNode& node, Value x, Value starts, Value ends, Value axes,
                   Value steps) {
  if (axes && !axes->facts.non_negative) axes = WrapNegative(axes, x.rank());
  return node.Previous({x, starts, ends, axes, steps});
}

// Before 10, Slice has fixed bounds and no step. Gather serves the other slices.
Value SliceBelow10(const OnnxNode& node, Value x) {
  const auto slices = ResolveSlice(node);
  if (!slices) Refuse("before 10, Slice needs axes and steps that do not depend on data");
  const std::optional<Ints> starts = node.FixedListOperand("starts", 1);
  const std::optional<Ints> ends = node.FixedListOperand("ends", 2);
  if (starts && ends &&
      std::ranges::all_of(*slices, [](const AxisSlice& slice) { return slice.step == 1; })) {
    Ints axes;
    for (const AxisSlice& slice : *slices) axes.push_back(slice.axis);
    return node.Previous({x}, {{"starts", *starts}, {"ends", *ends}, {"axes", axes}});
  }
  for (const auto& [axis, step, start, count] : *slices) {
    if (!start || !count)
      Refuse(
          "before 10, Slice needs bounds whose signs do not depend on data, and cannot step back "
          "to the largest integer");
    x = Gather(x, axis, AssumeNonNegative(Iota(*count) * step + SizeScalar(*start)));
  }
  return x;
}

Value SliceFrom10(const OnnxNode& node, Value x, const Dims& starts, const Dims& ends,
                  const std::optional<Dims>& axes) {
  return node.Next({x, SizeVector(starts), SizeVector(ends), axes ? SizeVector(*axes) : Value()});
}

Value PadBelow19(const OnnxNode& node, Value x, Value pads, Value /*fill*/, Value axes,
                 std::string_view mode) {
  if (mode != "wrap") return node.Previous(node.inputs, {{"mode", mode}});
  const Dims amounts = ToDims(pads);
  const Ints padded = axes ? Constants(ToDims(axes)) : AxisRange(0, x.rank());
  for (size_t i = 0; i < padded.size(); ++i) {
    const Dim size = x.dim(padded[i]);
    const Dim before = amounts.at(i);
    const Dim after = amounts.at(padded.size() + i);
    if (before == 0 && after == 0) continue;
    if (!SurelyLessEqual(0, Min(before, after))) Refuse("before 19, wrapping Pad cannot also crop");
    x = Gather(x, padded[i],
               AssumeNonNegative(Op(
                   "Mod", {Iota(before + size + after) - SizeScalar(before), SizeScalar(size)})));
  }
  return x;
}

Value PadBelow18(const OnnxNode& node, Value x, Value pads, Value fill, Value axes) {
  if (!axes) return node.Previous({x, pads, fill});
  const Dims amounts = ToDims(pads);
  const Ints padded = NormalizeAxes(Constants(ToDims(axes)), x.rank());
  Dims all(2 * x.rank(), 0);
  for (size_t i = 0; i < padded.size(); ++i) {
    all[padded[i]] = amounts.at(i);
    all[x.rank() + padded[i]] = amounts.at(padded.size() + i);
  }
  return node.Previous({x, SizeVector(all), fill});
}

Value PadBelow11(const OnnxNode& node, Value x, Value pads, Value fill, std::string_view mode) {
  if (!fill) fill = Like(x, 0);
  const Dims amounts = ToDims(pads);
  if (mode != "constant" || (AllConstant(amounts) && AsFloatAttribute(fill))) {
    return node.Previous({x}, {{"pads", Constants(amounts)},
                               {"mode", mode},
                               {"value", AsFloatAttribute(fill).value_or(0)}});
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim before = amounts.at(axis);
    const Dim after = amounts.at(x.rank() + axis);
    if (!SurelyLessEqual(0, Min(before, after))) Refuse("before 11, Pad cannot crop here");
    const auto border = [&](Dim width) {
      return Expand(Reshape(fill, {}), Replaced(x.shape(), axis, width));
    };
    x = Concat({border(before), x, border(after)}, axis);
  }
  return x;
}

Value PadFrom11(const OnnxNode& node, Value x, const Dims& pads, double fill) {
  return node.Next({x, SizeVector(pads), Like(x, fill)});
}

// The length of a Range, from its operands.
Dim RangeLength(const OnnxNode& node, Value start, Value limit, Value step) {
  const Dim inferred = node.result_shape().at(0);
  if (IsComputable(inferred)) return inferred;
  if (!IsFloat(start.dtype())) return Max(CeilDiv(ToDim(limit) - ToDim(start), ToDim(step)), 0);
  const Value steps = Cast(limit - start, DType::kFloat64) / Cast(step, DType::kFloat64);
  return Max(ToDim(Op("Ceil", {steps})), 0);
}

// NonZero of ones counts from 0. Where the opset has none, a loop does, more slowly.
Value Counted(Dim count) {
  try {
    return Squeeze(Op("NonZero", {Expand(Scalar(DType::kFloat32, 1), {count})}), {0});
  } catch (const Refusal&) {
    return Repeat(SizeScalar(count), {SizeScalar(0)}, [](Value iteration, const Values& states) {
      return Values{states.front(), iteration};
    })[1];
  }
}

Value RangeByCounting(const OnnxNode& node, Value start, Value limit, Value step) {
  const DType dtype = start.dtype();
  const Dim count = RangeLength(node, Widened(start), Widened(limit), Widened(step));
  // Legalizing stores it if it can.
  if (start.constant() != nullptr && limit.constant() != nullptr && step.constant() != nullptr)
    Refuse("before 11, a fixed Range must be stored, and this one is too long");
  const Value positions = count.is_constant() ? Iota(count) : WithShape(Counted(count), {count});
  return Cast(Cast(positions, Widened(start).dtype()) * Widened(step) + Widened(start), dtype);
}

// At 7, only Tile repeats elements.
Value ExpandByTiling(const OnnxNode& node, Value x) {
  const Dims& shape = node.result_shape();
  x = WithRank(x, std::ssize(shape));
  Dims repeats;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    repeats.push_back(x.dim(axis) == shape[axis] ? 1 : FloorDiv(shape[axis], Max(x.dim(axis), 1)));
  return Op("Tile", {x, SizeVector(repeats)});
}

Value ConstantOfShapeByExpanding(const OnnxNode& /*node*/, Value shape, Value element) {
  return Op("Expand", {element ? Reshape(Builder::Current().Constant(*element.constant()), {})
                               : Scalar(DType::kFloat32, 0),
                       shape});
}

}  // namespace

void RegisterShapeSteps(OnnxSteps& steps) {
  steps.Down("Reshape", 14, {"allowzero"}, ReshapeBelow14);
  steps.Down("Flatten", 9, {}, FlattenBelow9);
  steps.Down("Shape", 15, {"start", "end"}, ShapeBelow15);
  steps.Down("Slice", 11, {}, SliceBelow11);
  steps.Down("Slice", 10, {}, SliceBelow10);
  steps.Up("Slice", 10, {"starts", "ends", "axes"}, SliceFrom10);
  steps.Down("Pad", 19, {"mode"}, PadBelow19);
  steps.Down("Pad", 18, {}, PadBelow18);
  steps.Down("Pad", 11, {"mode"}, PadBelow11);
  steps.Up("Pad", 11, {"pads", "value"}, PadFrom11);
  steps.Down("Range", 11, {}, RangeByCounting);
  steps.Down("Expand", 8, {}, ExpandByTiling);
  steps.Down("ConstantOfShape", 9, {"value"}, ConstantOfShapeByExpanding);
}

}  // namespace opsmith

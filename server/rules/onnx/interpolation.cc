#include "rules/onnx/interpolation.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "builder/geometry.h"
#include "rules/onnx/attributes.h"

namespace opsmith {
namespace {

Value Clamp(Value x, Value low, Value high) { return Op("Min", {Op("Max", {x, low}), high}); }

// Each of the two pieces is 0 at the end of its interval, so clamping selects between them.
Value CubicWeights(Value distance, double a) {
  const Value inner = Op("Min", {distance, Like(distance, 1)});
  const Value outer = Clamp(distance, Like(distance, 1), Like(distance, 2));
  return (inner - 1) * (inner * inner * (a + 2) - inner - 1) +
         (outer - 1) * (outer - 2) * (outer - 2) * a;
}

// One axis of a Resize. The values are float32 scalars, and the arithmetic on them is in ONNX
// Runtime's order, so that ties between nearest elements fall the same way.
struct ResizedAxis {
  int64_t axis = 0;
  Dim from;
  Dim to;
  Value scale;
  Value start;  // Of the region of interest, if it matters.
  Value end;
};

Value Real(Dim size) { return Cast(SizeScalar(size), DType::kFloat32); }

Dim Truncated(Value length) {
  const std::optional<double> fixed = FixedNumber(length);
  if (!fixed) return ToDim(AssumeNonNegative(Cast(length, DType::kInt64)));
  Require(*fixed >= 0 && *fixed <= kMaxTensorBytes, "Resize cannot give a length of {}", *fixed);
  return static_cast<int64_t>(*fixed);
}

// Versions before 11 have no such attributes, and behave as `old` says.
std::string_view Choice(const OnnxNode& node, std::string_view name, std::string_view old) {
  return node.attribute(name).is_none() ? old : node.attribute(name).AsText();
}

std::string_view Transformation(const OnnxNode& node) {
  return Choice(node, "coordinate_transformation_mode", "asymmetric");
}

Value Scales(const OnnxNode& node) {
  return UnlessEmpty(node.input(node.schema->version < 11 ? 1 : 2));
}

void ApplyScale(ResizedAxis& resized, Value scale, Dim inferred) {
  const std::optional<double> fixed = FixedNumber(scale);
  Require(!fixed || (*fixed > 0 && *fixed <= INT32_MAX), "a scale is not a positive number");
  resized.scale = scale;
  if (inferred.is_constant()) {
    resized.to = inferred;
  } else if (fixed && *fixed == std::floor(*fixed)) {
    resized.to = resized.from * static_cast<int64_t>(*fixed);
  } else {
    resized.to = Truncated(Real(resized.from) * scale);
  }
}

void KeepAspectRatio(std::vector<ResizedAxis>& axes, std::string_view policy) {
  if (policy == "stretch" || axes.empty()) return;
  Require(policy == "not_larger" || policy == "not_smaller", "'{}' is not a policy of Resize",
          policy);
  Value scale = axes.front().scale;
  for (const ResizedAxis& resized : axes) {  // Unlike Min and Max, this folds to a constant.
    const Value other = resized.scale;
    scale =
        Where(policy == "not_larger" ? Less(other, scale) : Greater(other, scale), other, scale);
  }
  for (ResizedAxis& resized : axes) {
    resized.scale = scale;
    resized.to = Truncated(Real(resized.from) * scale + 0.5);
  }
}

std::vector<ResizedAxis> ResizedAxes(const OnnxNode& node) {
  const Value scales = Scales(node);
  const Value sizes = UnlessEmpty(node.input(3));
  const Ints chosen = ChosenAxes(node);
  const int64_t count = std::ssize(chosen);
  Require(!scales != !sizes && !SurelyDifferent((scales ? scales : sizes).size(), count),
          "Resize needs either {0} scales or {0} sizes", count);
  const Dims lengths = sizes ? ToDims(sizes) : Dims();
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < count; ++i) {
    ResizedAxis& resized = axes.emplace_back(chosen[i], node.input(0).dim(chosen[i]));
    if (scales) {
      ApplyScale(resized, Select(scales, 0, i), node.result_shape().at(resized.axis));
    } else {
      resized.to = Max(lengths[i], 0);
      resized.scale = resized.to == resized.from ? Real(1) : Real(resized.to) / Real(resized.from);
    }
    if (Transformation(node) != "tf_crop_and_resize") continue;
    Require(static_cast<bool>(node.input(1)), "tf_crop_and_resize needs a roi");
    const Value roi = Cast(node.input(1), DType::kFloat32);
    resized.start = Select(roi, 0, i);
    resized.end = Select(roi, 0, count + i);
  }
  if (sizes) KeepAspectRatio(axes, Choice(node, "keep_aspect_ratio_policy", "stretch"));
  std::erase_if(axes, [](const ResizedAxis& resized) {
    return FixedNumber(resized.scale) == 1 &&
           (!resized.start || (FixedNumber(resized.start) == 0 && FixedNumber(resized.end) == 1));
  });
  return axes;
}

// Where each element of the result lies in the input.
Value SourceCoordinates(const ResizedAxis& resized, std::string_view mode) {
  const auto& [axis, from, to, scale, start, end] = resized;
  const Value x = Cast(Iota(to), DType::kFloat32);
  const Value last = Real(from - 1);
  const Value gaps = Real(Max(to - 1, 1));
  if (mode == "asymmetric") return x / scale;
  if (mode == "align_corners") return x * last / gaps;
  if (mode == "tf_crop_and_resize") {  // A lone element lies in the middle.
    return start * last + (x + Real(Max(2 - to, 0)) * 0.5) * (end - start) * last / gaps;
  }
  const Value centers = (x + 0.5) / scale;
  if (mode == "tf_half_pixel_for_nn") return centers;
  if (mode == "half_pixel") return centers - 0.5;
  if (mode == "pytorch_half_pixel") return (centers - 0.5) * Real(Min(to - 1, 1));
  Require(mode == "half_pixel_symmetric", "'{}' is not a coordinate transformation", mode);
  return Real(from) / 2 * (1 - Real(to) / (scale * Real(from))) + centers - 0.5;
}

Value NearestPositions(const OnnxNode& node, Value coordinates, Value scale) {
  if (node.attribute("nearest_mode").is_none()) {  // Before 11, shrinking rounds up.
    const Value sign = 1 - Cast(Less(scale, 1), scale.dtype()) * 2;
    return Floor(coordinates * sign) * sign;
  }
  const std::string_view mode = node.attribute("nearest_mode").AsText();
  if (mode == "floor") return Floor(coordinates);
  if (mode == "ceil") return Op("Ceil", {coordinates});
  if (mode == "round_prefer_floor") return Op("Ceil", {coordinates - 0.5});
  Require(mode == "round_prefer_ceil", "'{}' is not a nearest_mode", mode);
  return Floor(coordinates + 0.5);
}

Value GatherClamped(Value x, int64_t axis, Value positions) {
  return Gather(x, axis,
                AssumeNonNegative(Cast(ClampToAxis(positions, x.dim(axis)), DType::kInt64)));
}

Filter FilterOf(const OnnxNode& node, Value scale) {
  const std::string_view mode = node.attribute("mode").AsText();
  Filter filter = {.is_cubic = mode == "cubic"};
  Require(filter.is_cubic || mode == "linear", "'{}' is not a mode of Resize", mode);
  if (filter.is_cubic) filter.cubic_coefficient = node.attribute("cubic_coeff_a").AsDouble();
  if (!IsSet(node, "antialias")) return filter;
  if (!FixedNumber(scale)) Refuse("before 18, antialiasing needs a fixed scale");
  filter.scale = std::min(*FixedNumber(scale), 1.0);
  return filter;
}

Value Interpolate(const OnnxNode& node, Value x, const ResizedAxis& resized, Value coordinates) {
  if (!IsFloat(x.dtype())) Refuse("runtimes disagree on how to round interpolated integers");
  const Filter filter = FilterOf(node, resized.scale);
  auto [positions, weights] = TapsAround(coordinates, 2, filter);
  const bool excludes = IsSet(node, "exclude_outside");
  if (excludes) weights = weights * Cast(IsOnAxis(positions, resized.from), weights.dtype());
  if (excludes || filter.scale < 1) weights = weights / Reduce("ReduceSum", weights, {0}, true);
  weights = Unsqueeze(weights, AxisRange(2, x.rank() + 1 - resized.axis));
  Value terms = GatherClamped(x, resized.axis, positions) * Cast(weights, x.dtype());
  // A scale that turns out to be 1 must not let an infinity spoil its neighbour.
  if (Scales(node) && !FixedNumber(resized.scale))
    terms = Where(Greater(Abs(weights), 0), terms, Like(terms, 0));
  return Reduce("ReduceSum", terms, {resized.axis}, false);
}

}  // namespace

Taps TapsAround(Value coordinates, int64_t rank, const Filter& filter) {
  const double reach = std::ceil((filter.is_cubic ? 2 : 1) / filter.scale);
  if (!(reach >= 1 && reach <= kMaxResults))
    Refuse(Code::kLimitExceeded, "a filter reaches over more than {} elements", kMaxResults);
  const Value steps = Cast(Iota(2 * static_cast<int64_t>(reach)), coordinates.dtype());
  const Value offsets = AlongAxis(steps - (reach - 1), 0, rank);
  const Value base = Floor(coordinates);
  const Value distance = Abs(offsets - (coordinates - base)) * filter.scale;
  return {base + offsets, filter.is_cubic ? CubicWeights(distance, filter.cubic_coefficient)
                                          : Op("Max", {1 - distance, Like(distance, 0)})};
}

Value ClampToAxis(Value coordinates, Dim size) {
  return Clamp(coordinates, Like(coordinates, 0), SizeLike(coordinates, size - 1));
}

Value IsOnAxis(Value positions, Dim size) {
  return And(Greater(positions, -1), Less(positions, SizeLike(positions, size)));
}

Value GatherOrZero(Value x, int64_t axis, Value indices, Value valid) {
  const Value zeros = Expand(Like(x, 0), Replaced(x.shape(), axis, 1));
  return Gather(Concat({zeros, x}, axis), axis,
                AssumeNonNegative((indices + 1) * Cast(valid, indices.dtype())));
}

Value ResizeByGathering(const OnnxNode& node) {
  const bool nearest = node.attribute("mode").AsText() == "nearest";
  Value x = nearest ? node.input(0) : Widened(node.input(0));
  Value outside;
  for (const ResizedAxis& resized : ResizedAxes(node)) {
    const Value coordinates = SourceCoordinates(resized, Transformation(node));
    x = nearest ? GatherClamped(x, resized.axis, NearestPositions(node, coordinates, resized.scale))
                : Interpolate(node, x, resized, coordinates);
    if (!resized.start) continue;
    const Value along = AlongAxis(coordinates, resized.axis, x.rank());
    const Value beyond = Or(Less(along, 0), Greater(along, Real(resized.from - 1)));
    outside = outside ? Or(outside, beyond) : beyond;
  }
  if (outside) x = Where(outside, Like(x, node.attribute("extrapolation_value").AsDouble()), x);
  return Cast(x, node.input(0).dtype());
}

Value UnlessEmpty(Value operand) {
  return operand && operand.type().shape && operand.size() == 0 ? Value() : operand;
}

}  // namespace opsmith

// Steps of Resize and Upsample. What a version cannot say is resampled by gathering.

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "builder/geometry.h"
#include "rules/onnx/families.h"
#include "rules/onnx/interpolation.h"

namespace opsmith {
namespace {

using Factors = std::vector<double>;

Value FloatVector(const Factors& elements) {
  return Builder::Current().Constant(Tensor::Of(DType::kFloat32, {std::ssize(elements)}, elements));
}

std::optional<Factors> FixedScales(Value scales) {
  if (scales.constant() == nullptr || scales.constant()->size() > int64_t{kMaxRank})
    return std::nullopt;
  return scales.constant()->Read<double>();
}

bool NeverShrinks(const std::optional<Factors>& scales) {
  return scales && std::ranges::all_of(*scales, [](double scale) { return scale >= 1; });
}

bool Transforms(const OnnxNode& node, std::string_view mode) {
  return node.attribute("coordinate_transformation_mode").AsText() == mode;
}

Value ResizeBelow19(const OnnxNode& node) {
  if (Transforms(node, "half_pixel_symmetric")) return ResizeByGathering(node);
  return node.Previous(node.inputs);
}

// One entry for each of `rank` axes: those of `given` for `axes`, and `fill` for the others.
Value ForAllAxes(Value given, const Ints& axes, int64_t rank, double fill) {
  Dims picks(rank, 0);
  for (int64_t i = 0; i < std::ssize(axes); ++i) picks[axes[i]] = i + 1;
  return Gather(Concat({Unsqueeze(Like(given, fill), {0}), given}, 0), 0, SizeVector(picks));
}

Value ResizeBelow18(const OnnxNode& node, Value x, Value roi, Value scales, Value sizes,
                    std::string_view policy, bool antialias, const std::optional<Ints>& given) {
  scales = UnlessEmpty(scales);
  sizes = UnlessEmpty(sizes);
  if (antialias || (sizes && policy != "stretch")) return ResizeByGathering(node);
  if (!given) return node.Previous({x, roi, scales, sizes});
  const Ints axes = ChosenAxes(node);
  const int64_t count = std::ssize(axes);
  if (scales) scales = ForAllAxes(scales, axes, x.rank(), 1);
  if (sizes) {
    const Dims lengths = ToDims(sizes);
    Require(lengths.size() == axes.size(), "Resize needs as many sizes as axes");
    Dims shape = x.shape();
    for (int64_t i = 0; i < count; ++i) shape[axes[i]] = lengths[i];
    sizes = SizeVector(shape);
  }
  if (!Transforms(node, "tf_crop_and_resize")) return node.Previous({x, {}, scales, sizes});
  roi = Concat({ForAllAxes(Slice(roi, 0, 0, count), axes, x.rank(), 0),
                ForAllAxes(Slice(roi, 0, count, kEnd), axes, x.rank(), 1)},
               0);
  return node.Previous({x, roi, scales, sizes});
}

Value ResizeBelow13(const OnnxNode& node, Value x, Value roi, Value scales, Value sizes) {
  return node.Previous({x, roi ? roi : FloatVector({}), scales ? scales : FloatVector({}), sizes});
}

Value ResizeFrom13(const OnnxNode& node, Value x, Value roi, Value scales, Value sizes) {
  if (Transforms(node, "tf_half_pixel_for_nn")) return ResizeByGathering(node);
  return node.Next({x, UnlessEmpty(roi), UnlessEmpty(scales), UnlessEmpty(sizes)});
}

// The scales that take `x` to `sizes`, if they are whole numbers.
std::optional<Factors> WholeScales(Value x, Value sizes) {
  if (!sizes || !sizes.contents() || std::ssize(*sizes.contents()) != x.rank()) return std::nullopt;
  Factors scales;
  for (int64_t axis = 0; const Dim size : *sizes.contents()) {
    const Dim from = x.dim(axis++);
    if (from == 0) return std::nullopt;
    const Dim scale = size == from ? 1 : FloorDiv(size, from);
    if (!scale.is_constant() || scale * from != size) return std::nullopt;
    scales.push_back(static_cast<double>(scale.constant()));
  }
  return scales;
}

// Version 10 is asymmetric, and rounds down when it enlarges.
bool SamplesAsVersion10(const OnnxNode& node, const Factors& scales) {
  const std::string_view mode = node.attribute("mode").AsText();
  if (mode != "nearest") return mode == "linear" && Transforms(node, "asymmetric");
  const std::string_view rounding = node.attribute("nearest_mode").AsText();
  if (Transforms(node, "asymmetric")) return rounding == "floor";
  return (Transforms(node, "half_pixel") || Transforms(node, "pytorch_half_pixel")) &&
         rounding.starts_with("round") &&
         std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); });
}

Value Emit(std::string_view op, int version, const OnnxNode& node, Values operands) {
  return Builder::Current()
      .Emit({FindSchema(op, version), std::move(operands), {{"mode", node.attribute("mode")}}})
      .front();
}

Value ResizeBelow11(const OnnxNode& node, Value x, Value /*roi*/, Value scales, Value sizes) {
  const std::optional<Factors> fixed =
      UnlessEmpty(scales) ? FixedScales(scales) : WholeScales(x, sizes);
  if (!NeverShrinks(fixed) || !SamplesAsVersion10(node, *fixed)) return ResizeByGathering(node);
  return Emit("Resize", 10, node, {x, FloatVector(*fixed)});
}

// Version 10 rounds down along the axes that it enlarges, and up along those that it shrinks.
Value ResizeFrom11(const OnnxNode& node, Value x, Value scales, std::string_view mode) {
  Argument rounding;
  if (mode == "nearest") {
    const std::optional<Factors> fixed = FixedScales(scales);
    const bool enlarges = NeverShrinks(fixed);
    if (!enlarges && (!fixed || std::ranges::max(*fixed) > 1)) return ResizeByGathering(node);
    rounding = enlarges ? "floor" : "ceil";
  }
  return node.Next({x, FloatVector({}), scales}, {{"mode", mode},
                                                  {"coordinate_transformation_mode", "asymmetric"},
                                                  {"nearest_mode", rounding}});
}

Value ResizeBelow10(const OnnxNode& node, Value /*x*/, Value scales) {
  return NeverShrinks(FixedScales(scales)) ? Emit("Upsample", 9, node, node.inputs)
                                           : ResizeByGathering(node);
}

Value UpsampleBelow9(const OnnxNode& node, Value x, Value scales) {
  const std::optional<Factors> fixed = FixedScales(scales);
  if (!fixed) return ResizeByGathering(node);
  return node.Previous({x}, {{"scales", Argument::List(fixed->begin(), fixed->end())}});
}

Value UpsampleFrom9(const OnnxNode& node, Value x, const Factors& scales) {
  return node.Next({x, FloatVector(scales)});
}

Value UpsampleFrom10(const OnnxNode& node) { return Emit("Resize", 10, node, node.inputs); }

}  // namespace

void RegisterResizeSteps(OnnxSteps& steps) {
  steps.Down("Resize", 19, {}, ResizeBelow19);
  steps.Down("Resize", 18, {"keep_aspect_ratio_policy", "antialias", "axes"}, ResizeBelow18);
  steps.Down("Resize", 13, {}, ResizeBelow13);
  steps.Up("Resize", 13, {}, ResizeFrom13);
  steps.Down("Resize", 11, {}, ResizeBelow11);
  steps.Up("Resize", 11, {"mode"}, ResizeFrom11);
  steps.Down("Resize", 10, {}, ResizeBelow10);
  steps.Up("Upsample", 10, {}, UpsampleFrom10);
  steps.Down("Upsample", 9, {}, UpsampleBelow9);
  steps.Up("Upsample", 9, {"scales"}, UpsampleFrom9);
  steps.Down("Upsample", 7, {}, [](const OnnxNode& node) { return ResizeByGathering(node); });
}

}  // namespace opsmith

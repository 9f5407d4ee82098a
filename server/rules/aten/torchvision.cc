#include <algorithm>
#include <cmath>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

using enum DType;

// Ranks stand in for the scores, which settles ties as torchvision does.
Value Nms(Value boxes, Value scores, double threshold) {
  if (boxes.dtype() == kFloat64) Refuse("ONNX compares boxes in float32; cast them to that");
  if (!(threshold >= 0)) Refuse("ONNX takes no threshold below 0");
  // Torchvision compares with the float64, and a box that is turned inside out overlaps none.
  auto limit = static_cast<float>(std::min(threshold, 1.0));
  if (limit > threshold) limit = std::nextafter(limit, 0.0F);
  const Value order = Sort(scores, Axis(0), true)[1];
  const Values corners = Split(Cast(Gather(boxes, 0, order), kFloat32), 1, {2, 2});
  const Value ranks = Cast(SizeScalar(boxes.dim(0)) - Iota(boxes.dim(0)), kFloat32);
  const Value kept =
      Op("NonMaxSuppression",
         {Unsqueeze(Concat({corners[0], Op("Max", corners)}, 1), {0}), Unsqueeze(ranks, {0, 1}),
          SizeVector({INT32_MAX}), Unsqueeze(Scalar(kFloat32, limit), {0})});
  return Gather(order, 0, AssumeNonNegative(Select(kept, 1, 2)));
}

Value RoiAlign(Value x, Value rois, double scale, int64_t height, int64_t width, int64_t samples,
               bool aligned) {
  const Value result = Op(
      "RoiAlign", {Widened(x), Widened(Slice(rois, 1, 1, kEnd)), Cast(Select(rois, 1, 0), kInt64)},
      {{"coordinate_transformation_mode", aligned ? "half_pixel" : "output_half_pixel"},
       {"output_height", height},
       {"output_width", width},
       {"sampling_ratio", std::max<int64_t>(samples, 0)},
       {"spatial_scale", scale}});
  return Cast(result, x.dtype());
}

Values RoiPool(Value x, Value rois, double scale, int64_t height, int64_t width) {
  const Value result = Op("MaxRoiPool", {Widened(x), Widened(rois)},
                          {{"pooled_shape", Ints{height, width}}, {"spatial_scale", scale}});
  return {Cast(result, x.dtype()), Auxiliary()};
}

Value DeformConv(Value x, Value weight, Value offset, Value mask, Value bias, int64_t stride_h,
                 int64_t stride_w, int64_t pad_h, int64_t pad_w, int64_t dilation_h,
                 int64_t dilation_w, int64_t groups, int64_t offset_groups, bool uses_mask) {
  return Op("DeformConv", {x, weight, offset, bias, uses_mask ? mask : Value()},
            {{"kernel_shape", Constants(From(weight.shape(), 2))},
             {"strides", Ints{stride_h, stride_w}},
             {"pads", Twice({pad_h, pad_w})},
             {"dilations", Ints{dilation_h, dilation_w}},
             {"group", groups},
             {"offset_group", offset_groups}});
}

}  // namespace

void RegisterTorchvision(AtenRules& rules) {
  rules.Block("torchvision::nms", "ONNX added NonMaxSuppression in opset 10");
  rules.Add("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor", Nms,
            {.since = 10});
  rules.Add(
      "torchvision::roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt "
      "pooled_height, SymInt pooled_width, int sampling_ratio, bool aligned) -> Tensor",
      RoiAlign);
  rules.Add(
      "torchvision::roi_pool(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, "
      "SymInt pooled_width) -> (Tensor, Tensor)",
      RoiPool);
  rules.Add(
      "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor "
      "bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, "
      "SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
      DeformConv);
}

}  // namespace opsmith

// Steps of the normalizations that later opsets made into operators.

#include <utility>

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// No axes mean all of them.
Value Mean(Value x, const Ints& axes) { return Op("ReduceMean", {x, SizeVector(ToDims(axes))}); }

Value MeanSquare(Value x, const Ints& axes) { return Mean(Op("Pow", {x, Like(x, 2)}), axes); }

// In at least the precision that `stash_type` asks for.
Value Stashed(Value x, int64_t stash_type) {
  return DTypeFromOnnx(stash_type) == DType::kFloat64 ? Cast(x, DType::kFloat64) : Widened(x);
}

// This and the next are in the forms that ONNX Runtime fuses again.
Results LayerNormalization(const OnnxNode& node, Value self, Value scale, Value bias, Axis axis,
                           double epsilon, int64_t stash_type) {
  const Value x = Widened(self);
  const Ints axes = AxisRange(axis - x.rank(), 0);
  const Value mean = Mean(x, axes);
  const Value centered = x - mean;
  const Value deviation = Sqrt(MeanSquare(centered, axes) + epsilon);
  const Value scaled = Cast(centered / deviation, self.dtype()) * scale;
  const Value y = bias ? scaled + bias : scaled;
  if (node.output_count == 1) return y;
  const DType stash = DTypeFromOnnx(stash_type);
  return {y, Cast(mean, stash), Cast(Op("Reciprocal", {deviation}), stash)};
}

Value RmsNormalization(const OnnxNode& node, Value self, Value scale, Axis axis, double epsilon,
                       int64_t stash_type) {
  const Value x = Stashed(self, stash_type);
  const Value y = x / Sqrt(MeanSquare(x, AxisRange(axis - x.rank(), 0)) + epsilon);
  return Cast(Cast(Cast(y, self.dtype()), scale.dtype()) * scale, node.result().dtype);
}

Value MeanVarianceNormalization(const OnnxNode& /*node*/, Value self, const Ints& axes) {
  constexpr double kEpsilon = 1e-9;
  const Value x = Widened(self);
  const Value centered = x - Mean(x, axes);
  return Cast(centered / (Sqrt(MeanSquare(centered, axes)) + kEpsilon), self.dtype());
}

Dim GroupSize(Value x, int64_t groups) {
  Require(groups > 0 && !SurelyDifferent(Mod(x.dim(1), groups), 0),
          "{} channels do not make {} groups", ToString(x.dim(1)), groups);
  return FloorDiv(x.dim(1), groups);
}

// Normalizes the last axis of [batch, groups, elements].
Value Standardized(Value x, double epsilon) {
  if (x.dtype() == DType::kFloat32) {  // Runtimes lack this operator for float64.
    return Op("InstanceNormalization",
              {x, Expand(Like(x, 1), {x.dim(1)}), Expand(Like(x, 0), {x.dim(1)})},
              {{"epsilon", epsilon}});
  }
  const Value centered = x - Mean(x, {2});
  return centered / Sqrt(MeanSquare(centered, {2}) + epsilon);
}

// This passes over version 18, which is deprecated.
Value GroupNormalization(const OnnxNode& /*node*/, Value x, Value scale, Value bias, int64_t groups,
                         double epsilon, int64_t stash_type) {
  const Dims grouped = {x.dim(0), groups, GroupSize(x, groups) * Product(From(x.shape(), 2))};
  const Value y = Standardized(Reshape(Stashed(x, stash_type), grouped), epsilon);
  return Cast(Reshape(y, x.shape()), x.dtype()) * AlongAxis(scale, 1, x.rank()) +
         AlongAxis(bias, 1, x.rank());
}

// Version 18 has a scale and a bias for each group, and 21 for each channel.
Value GroupNormalizationAs21(const OnnxNode& node, Value x, Value scale, Value bias, int64_t groups,
                             double epsilon) {
  const auto per_channel = [&](Value vector) {
    return Flat(Expand(Unsqueeze(vector, {1}), {groups, GroupSize(x, groups)}));
  };
  const DType stash = IsHalf(x.dtype()) ? DType::kFloat32 : x.dtype();
  return node.Next({x, per_channel(scale), per_channel(bias)},
                   {{"num_groups", groups},
                    {"epsilon", epsilon},
                    {"stash_type", int{std::to_underlying(stash)}}});
}

}  // namespace

void RegisterNormalizationSteps(OnnxSteps& steps) {
  steps.Down("LayerNormalization", 17, {"axis", "epsilon", "stash_type"}, LayerNormalization);
  steps.Down("RMSNormalization", 23, {"axis", "epsilon", "stash_type"}, RmsNormalization);
  steps.Down("MeanVarianceNormalization", 9, {"axes"}, MeanVarianceNormalization);
  steps.Down("GroupNormalization", 21, {"num_groups", "epsilon", "stash_type"}, GroupNormalization);
  steps.Up("GroupNormalization", 21, {"num_groups", "epsilon"}, GroupNormalizationAs21);
  steps.Down("GroupNormalization", 18, {"num_groups", "epsilon"}, GroupNormalizationAs21);
}

}  // namespace opsmith

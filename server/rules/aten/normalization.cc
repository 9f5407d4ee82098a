#include <algorithm>
#include <utility>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

// Torch lets a half model keep its normalization parameters in float32.
Value ParameterOr(Value parameter, double neutral, const Dims& shape, DType dtype) {
  RequireShape(parameter, shape, "weight or bias");
  return parameter ? Cast(parameter, dtype) : Full(shape, neutral, dtype);
}

Value Affine(Value x, Value weight, Value bias) {
  if (weight) x = x * AlongAxis(Cast(weight, x.dtype()), 1, x.rank());
  return bias ? x + AlongAxis(Cast(bias, x.dtype()), 1, x.rank()) : x;
}

// The normalized input, the mean and the reciprocal of the deviation.
Values Standardized(Value self, const Ints& axes, double epsilon) {
  const Value x = Widened(self);
  const auto average = [&](Value each) { return Reduce("ReduceMean", each, axes, true); };
  const Value mean = average(x);
  const Value gain = 1 / Sqrt(average((x - mean) * (x - mean)) + epsilon);
  return {Cast((x - mean) * gain, self.dtype()), mean, gain};
}

Ints AllButChannels(Value x) {
  Ints axes = AxisRange(1, x.rank());
  axes.at(0) = 0;
  return axes;
}

// A layer without running statistics takes the batch's in eval mode too.
Value BatchNorm(Value self, Value weight, Value bias, Value mean, Value variance, bool training,
                double /*momentum*/, double epsilon) {
  if (training && mean) RefuseTraining();
  Require(self.rank() >= 2, "its input has no channels");
  if (training) return Affine(Standardized(self, AllButChannels(self), epsilon)[0], weight, bias);
  const DType dtype = PromoteTypes(self.dtype(), variance.dtype());
  const Dims channels = {self.dim(1)};
  RequireShape(mean, channels, "mean");
  RequireShape(variance, channels, "variance");
  const Values inputs = {Cast(self, dtype), ParameterOr(weight, 1, channels, dtype),
                         ParameterOr(bias, 0, channels, dtype), Cast(mean, dtype),
                         Cast(variance, dtype)};
  return self.size() == 0
             ? self
             : Cast(Op("BatchNormalization", inputs, {{"epsilon", epsilon}}), self.dtype());
}

// The form that runtimes know: each group is an instance.
Value GroupNorm(Value x, int64_t groups, Value weight, Value bias, double epsilon) {
  if (x.size() == 0) return x;
  const Value grouped =
      Reshape(x, {x.dim(0), groups, FloorDiv(Product(From(x.shape(), 1)), groups)});
  const Value normalized = Op("InstanceNormalization",
                              {grouped, Full({groups}, 1, x.dtype()), Full({groups}, 0, x.dtype())},
                              {{"epsilon", epsilon}});
  return Affine(Reshape(normalized, x.shape()), weight, bias);
}

Values NativeBatchNorm(Value self, Value weight, Value bias, Value mean, Value variance,
                       bool training, double momentum, double epsilon) {
  const Value result = BatchNorm(self, weight, bias, mean, variance, training, momentum, epsilon);
  if (!training) return {result, Auxiliary(), Auxiliary()};
  const Values parts = Standardized(self, AllButChannels(self), epsilon);
  const DType dtype = weight ? weight.dtype() : self.dtype();
  return {result, Cast(Flat(parts[1]), dtype), Cast(Flat(parts[2]), dtype)};
}

Values BatchNormInEval(Value self, Value weight, Value bias, Value mean, Value variance,
                       double momentum, double epsilon) {
  return {BatchNorm(self, weight, bias, mean, variance, false, momentum, epsilon), Auxiliary(),
          Auxiliary(), Auxiliary()};
}

Value InstanceNorm(Value x, Value weight, Value bias, Value mean, Value variance, bool uses_input,
                   double momentum, double epsilon) {
  if (!uses_input) return BatchNorm(x, weight, bias, mean, variance, false, momentum, epsilon);
  if (mean) RefuseTraining();
  if (x.size() == 0) return x;
  return Op("InstanceNormalization",
            {x, ParameterOr(weight, 1, {x.dim(1)}, x.dtype()),
             ParameterOr(bias, 0, {x.dim(1)}, x.dtype())},
            {{"epsilon", epsilon}});
}

// The dtype of a half model's statistics depends on the device that it was exported on.
Values WithStatistics(Value result, Value x, const Ints& axes, double epsilon, const Dims& shape) {
  if (IsHalf(x.dtype()) || x.size() == 0) return {result, Auxiliary(), Auxiliary()};
  const Values parts = Standardized(x, axes, epsilon);
  return {result, Reshape(parts[1], shape), Reshape(parts[2], shape)};
}

Values NativeLayerNorm(Value x, const Dims& shape, Value weight, Value bias, double epsilon) {
  const Value result = LayerNorm(x, shape, weight, bias, epsilon);
  const Dims rows = Before(x.shape(), -std::ssize(shape));
  return WithStatistics(result, x, AxisRange(std::ssize(rows), x.rank()), epsilon,
                        Joined(rows, Dims(shape.size(), 1)));
}

Values NativeGroupNorm(Value x, Value weight, Value bias, Dim batch, Dim channels, Dim area,
                       int64_t groups, double epsilon) {
  const Value grouped = Reshape(x, {batch, groups, FloorDiv(channels, groups) * area});
  return WithStatistics(GroupNorm(x, groups, weight, bias, epsilon), grouped, {2}, epsilon,
                        {batch, groups});
}

Value RmsNorm(Value x, const Dims& shape, Value weight, std::optional<double> epsilon) {
  if (x.size() == 0) return x;
  const DType wide = Widened(x).dtype();
  return Op("RMSNormalization", {x, ParameterOr(weight, 1, shape, x.dtype())},
            {{"axis", -std::ssize(shape)},
             {"epsilon", epsilon.value_or(Epsilon(wide))},
             {"stash_type", wide == DType::kFloat64 ? int{std::to_underlying(wide)} : Argument()}});
}

Value WeightNorm(Value direction, Value length, int64_t axis) {
  Ints others = AxisRange(0, direction.rank());
  if (axis != -1) others.erase(others.begin() + NormalizeAxis(axis, direction.rank()));
  return InFloat(direction, length, [&](Value v, Value g) {
    const Value norm = Sqrt(Reduce("ReduceSum", v * v, others, true));
    return v * (((axis == 0 || axis == v.rank() - 1) && g.size() == norm.size()
                     ? Reshape(g, norm.shape())
                     : g) /
                norm);
  });
}

}  // namespace

Value LayerNorm(Value x, const Dims& shape, Value weight, Value bias, double epsilon) {
  Require(!shape.empty(), "it needs an axis to normalize");
  RequireShape(x, Joined(Before(x.shape(), -std::ssize(shape)), shape), "input");
  RequireShape(bias, shape, "bias");
  if (x.size() == 0) return x;
  weight = ParameterOr(weight, 1, shape, x.dtype());
  if (bias) bias = Cast(bias, x.dtype());
  if (x.dtype() == DType::kFloat64) {  // LayerNormalization has no float64 statistics.
    const Value y = Standardized(x, AxisRange(-std::ssize(shape), 0), epsilon)[0] * weight;
    return bias ? y + bias : y;
  }
  return Op("LayerNormalization", {x, weight, bias},
            {{"axis", -std::ssize(shape)}, {"epsilon", epsilon}});
}

void RegisterNormalization(AtenRules& rules) {
  rules.Add(
      "aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
      "running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
      BatchNorm);
  rules.Add(
      "aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? "
      "bias=None, float eps=1.0000000000000001e-05, bool cudnn_enable=True) -> Tensor",
      LayerNorm);
  rules.Add(
      "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1.0000000000000001e-05, bool cudnn_enabled=True) -> Tensor",
      GroupNorm);
  rules.Add("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", WeightNorm);
  rules.Add(
      "aten::native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      NativeBatchNorm);
  rules.Add(
      "aten::_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) "
      "running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) -> (Tensor, "
      "Tensor, Tensor)",
      NativeBatchNorm);
  rules.Add(
      "aten::_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool "
      "training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      [](Value x, Value weight, Value bias, bool training, double momentum, double epsilon) {
        return NativeBatchNorm(x, weight, bias, {}, {}, training, momentum, epsilon);
      });
  rules.Add(
      "aten::_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, "
      "Tensor running_mean, Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, "
      "Tensor)",
      BatchNormInEval);
  rules.Add(
      "aten::_batch_norm_no_update(Tensor input, Tensor? weight, Tensor? bias, Tensor? "
      "running_mean, Tensor? running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor, "
      "Tensor)",
      BatchNormInEval);
  for (const std::string_view name :
       {"aten::_batch_norm_with_update", "aten::_batch_norm_with_update_functional",
        "aten::_native_batch_norm_legit_functional"})
    rules.Block(name, kTrainingMode);
  rules.Add(
      "aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) "
      "-> Tensor",
      InstanceNorm);
  rules.Add(
      "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? "
      "bias, float eps) -> (Tensor, Tensor, Tensor)",
      NativeLayerNorm);
  rules.Add(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, "
      "SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
      NativeGroupNorm);
  rules.Add(
      "aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? "
      "eps=None) -> Tensor",
      RmsNorm);
  rules.Add("aten::_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)",
            [](Value direction, Value length, int64_t axis) {
              return Values{WeightNorm(direction, length, axis), Auxiliary()};
            });
}

}  // namespace opsmith

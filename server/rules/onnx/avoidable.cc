// Decompositions of operators that every target opset has, for a user whose runtime lacks one.
// Each is registered at the operator's first version, and serves all from opset 7 on.

#include "builder/ops.h"
#include "rules/numbers.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

Value Gemm(const OnnxNode& /*node*/, Value a, Value b, Value c, double alpha, double beta,
           bool transposes_a, bool transposes_b) {
  if (!IsFloat(a.dtype()) && (alpha != 1 || beta != 1)) Refuse("it scales integers by a float");
  // A product of halves may overflow where the scaled one does not.
  const auto operand = [&](Value x, bool transposes) {
    if (transposes) x = Transpose(x, {1, 0});
    return alpha == 1 ? x : Widened(x);
  };
  const Value product =
      Cast(Op("MatMul", {operand(a, transposes_a), operand(b, transposes_b)}) * alpha, a.dtype());
  return c && beta != 0 ? product + (c * beta) : product;
}

Value PRelu(const OnnxNode& /*node*/, Value x, Value slope) {
  return Where(Less(x, 0), x * slope, x);
}

Value LeakyRelu(const OnnxNode& node, Value x, double alpha) {
  return PRelu(node, x, Like(x, alpha));
}

Value Elu(const OnnxNode& /*node*/, Value x, double alpha) {
  return Where(Less(x, 0), Cast((Exp(Widened(x)) - 1) * alpha, x.dtype()), x);
}

Value Selu(const OnnxNode& node, Value x, double alpha, double gamma) {
  return Elu(node, x, alpha) * gamma;
}

Value HardSigmoid(const OnnxNode& /*node*/, Value x, double alpha, double beta) {
  return Op("Clip", {(x * alpha) + beta, Like(x, 0), Like(x, 1)});
}

Value Softplus(const OnnxNode& /*node*/, Value x) {
  return Op("Relu", {x}) + Cast(Log(Exp(-Abs(Widened(x))) + 1), x.dtype());
}

Value Softsign(const OnnxNode& /*node*/, Value x) { return x / (Abs(x) + 1); }

Value Reciprocal(const OnnxNode& /*node*/, Value x) { return 1 / x; }

Value Neg(const OnnxNode& /*node*/, Value x) { return x * -1; }

Value Pow(const OnnxNode& /*node*/, Value x, Value exponent) {
  const std::optional<double> power = FixedNumber(exponent);
  if ((power != 2 && power != 3) || exponent.rank() > x.rank())
    Refuse("Pow is to be avoided, and only a square or a cube can be decomposed");
  return PositivePower(x, power == 2 ? 2 : 3);
}

Value Flatten(const OnnxNode& node, Value x) { return Reshape(x, node.result_shape()); }

Value GlobalAveragePool(const OnnxNode& /*node*/, Value x) {
  return Reduce("ReduceMean", x, AxisRange(2, x.rank()), true);
}

Value InstanceNormalization(const OnnxNode& /*node*/, Value self, Value scale, Value bias,
                            double epsilon) {
  const Value x = Widened(self);
  const Ints axes = AxisRange(2, x.rank());
  const Value centered = x - Reduce("ReduceMean", x, axes, true);
  const Value y = centered / Sqrt(Reduce("ReduceMean", centered * centered, axes, true) + epsilon);
  return (Cast(y, self.dtype()) * AlongAxis(scale, 1, x.rank())) + AlongAxis(bias, 1, x.rank());
}

Value Relu(const OnnxNode& /*node*/, Value x) { return Op("Max", {x, Like(x, 0)}); }

Value Sigmoid(const OnnxNode& /*node*/, Value x) {
  return Cast(1 / (Exp(-Widened(x)) + 1), x.dtype());
}

Value Clip(const OnnxNode& node, Value x, Value lowest, Value highest) {
  const auto bound = [&](std::string_view name, Value input, int sign) {
    const Argument& number = node.attribute(name);
    return number.is_none() ? BoundOrExtreme(input, x, sign) : Like(x, number.AsDouble());
  };
  return ClipByExtrema(x, bound("min", lowest, -1), bound("max", highest, 1));
}

// Also LogSoftmax.
Value Softmax(const OnnxNode& node, Value self, Axis axis) {
  constexpr int kFirstWithOneAxis = 13;
  const Value x = Widened(self);
  const Ints axes = AxisRange(axis, node.schema->version < kFirstWithOneAxis ? x.rank() : axis + 1);
  const Value shifted = x - Reduce("ReduceMax", x, axes, true);
  const Value sum = Reduce("ReduceSum", Exp(shifted), axes, true);
  return Cast(node.Is("Softmax") ? Exp(shifted) / sum : shifted - Log(sum), self.dtype());
}

Value BatchNormalization(const OnnxNode& node, Value x, Value scale, Value bias, Value mean,
                         Value variance, double epsilon) {
  if (node.output_count > 1 || scale.rank() != 1)
    Refuse("BatchNormalization is to be avoided, and only inference by channel can be decomposed");
  const auto by_channel = [&](Value vector) {
    return AlongAxis(Cast(vector, x.dtype()), 1, x.rank());
  };
  const Value deviation = Sqrt(Widened(variance) + epsilon);
  const Value gain = Cast(scale, deviation.dtype()) / deviation;
  return ((x - by_channel(mean)) * by_channel(gain)) + by_channel(bias);
}

}  // namespace

void RegisterAvoidableSteps(OnnxSteps& steps) {
  steps.Down("Gemm", 1, {"alpha", "beta", "transA", "transB"}, Gemm);
  steps.Down("Relu", 1, {}, Relu);
  steps.Down("Sigmoid", 1, {}, Sigmoid);
  steps.Down("Clip", 1, {}, Clip);
  steps.Down("Softmax LogSoftmax", 1, {"axis"}, Softmax);
  steps.Down("BatchNormalization", 1, {"epsilon"}, BatchNormalization);
  steps.Down("PRelu", 1, {}, PRelu);
  steps.Down("LeakyRelu", 1, {"alpha"}, LeakyRelu);
  steps.Down("Elu", 1, {"alpha"}, Elu);
  steps.Down("Selu", 1, {"alpha", "gamma"}, Selu);
  steps.Down("HardSigmoid", 1, {"alpha", "beta"}, HardSigmoid);
  steps.Down("Softplus", 1, {}, Softplus);
  steps.Down("Softsign", 1, {}, Softsign);
  steps.Down("Reciprocal", 1, {}, Reciprocal);
  steps.Down("Neg", 1, {}, Neg);
  steps.Down("Pow", 1, {}, Pow);
  steps.Down("Flatten", 1, {}, Flatten);
  steps.Down("GlobalAveragePool", 1, {}, GlobalAveragePool);
  steps.Down("InstanceNormalization", 1, {"epsilon"}, InstanceNormalization);
}

}  // namespace opsmith

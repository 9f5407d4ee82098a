#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value Gelu(Value x, std::string_view approximate) {
  return Op("Gelu", {x}, {{"approximate", approximate}});
}

Value Silu(Value x) { return x * Op("Sigmoid", {x}); }

Value HardSigmoid(Value x) { return Op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}}); }

Value HardSwish(Value x) { return Op("HardSwish", {x}); }

Value Mish(Value x) { return Op("Mish", {x}); }

Value LeakyRelu(Value x, double slope) { return Op("LeakyRelu", {x}, {{"alpha", slope}}); }

Value Elu(Value x, double alpha, double scale, double input_scale) {
  if (input_scale == 1) return Op("Elu", {x}, {{"alpha", alpha}}) * scale;
  return Where(Greater(x, 0), x, Expm1(x * input_scale) * alpha) * scale;
}

Value Softplus(Value x, double beta, double threshold) {
  return Where(Greater(x * beta, threshold), x, Op("Softplus", {x * beta}) / beta);
}

Value PRelu(Value x, Value weight) {
  if (weight.size() != 1) RequireShape(weight, {x.dim(1)}, "weight");
  return Op("PRelu",
            {x, x.rank() < 2 ? Reshape(weight, {}) : AlongAxis(Flat(weight), 1, x.rank())});
}

Value Glu(Value x, Axis axis) {
  const Dim half = FloorDiv(x.dim(axis), 2);
  const Values halves = Split(x, axis, {half, half});
  return halves[0] * Op("Sigmoid", {halves[1]});
}

Value Normalized(std::string_view op, Value x, Axis axis, std::optional<DType> dtype) {
  x = Cast(x, dtype.value_or(x.dtype()));
  return x.size() == 0 ? x : Reshape(Op(op, {AtLeast1D(x)}, {{"axis", axis}}), x.shape());
}

Value Celu(Value x, double alpha) { return Elu(x, alpha, 1, 1 / alpha); }

// NaN passes through these three.
Value Threshold(Value x, Operand threshold, Operand fill) {
  return Where(Op("LessOrEqual", {Widened(x), ToTensor(threshold, Widened(x).dtype())}),
               ToTensor(fill, x.dtype()), x);
}

Value HardShrink(Value x, double limit) {
  return Where(Op("LessOrEqual", {Abs(x), Like(x, limit)}), 0, x);
}

Value SoftShrink(Value x, double limit) { return x - Clamp(x, -limit, limit); }

Value RRelu(Value x, double lower, double upper, bool training) {
  if (training) RefuseTraining();
  return LeakyRelu(x, (lower + upper) / 2);
}

// A row that is all minus infinity gives zeros.
Value SafeSoftmax(Value self, Axis axis, OptionalDType dtype) {
  const Value x = Cast(self, dtype.value_or(self.dtype()));
  return Where(Any(Not(Equal(x, -kInfinity)), AxesOf(x, {axis}), true),
               Normalized("Softmax", x, axis, {}), 0);
}

}  // namespace

Value LogSigmoid(Value x) { return -Op("Softplus", {-x}); }

void RegisterActivations(AtenRules& rules) {
  rules.Add("aten::gelu(Tensor self, *, str approximate=\"none\") -> Tensor", Gelu);
  rules.Add("aten::silu(Tensor self) -> Tensor", Silu);
  rules.Add("aten::hardsigmoid(Tensor self) -> Tensor", HardSigmoid);
  rules.Add("aten::hardswish(Tensor self) -> Tensor", HardSwish);
  rules.Add("aten::mish(Tensor self) -> Tensor", Mish);
  rules.Add("aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor", LeakyRelu);
  rules.Add(
      "aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
      Elu);
  rules.Add("aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor", Softplus);
  rules.Add("aten::prelu(Tensor self, Tensor weight) -> Tensor", PRelu);
  rules.Add("aten::glu(Tensor self, int dim=-1) -> Tensor", Glu);
  for (const auto& [name, op] :
       {std::pair("softmax", "Softmax"), std::pair("log_softmax", "LogSoftmax")}) {
    rules.Add(rules.Keep(Format(
                  "aten::{}.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name)),
              [op](Value x, Axis axis, std::optional<DType> dtype) {
                return Normalized(op, x, axis, dtype);
              });
    rules.Add(
        rules.Keep(Format("aten::_{}(Tensor self, int dim, bool half_to_float) -> Tensor", name)),
        [op](Value x, Axis axis, bool widen) {
          return Normalized(op, widen ? Widened(x) : x, axis, std::nullopt);
        });
  }
  rules.Add("aten::celu(Tensor self, Scalar alpha=1.) -> Tensor", Celu);
  rules.Add("aten::selu(Tensor self) -> Tensor", +[](Value x) { return Op("Selu", {x}); });
  rules.Add("aten::log_sigmoid(Tensor self) -> Tensor", LogSigmoid);
  rules.Add("aten::log_sigmoid_forward(Tensor self) -> (Tensor output, Tensor buffer)",
            [](Value x) { return Values{LogSigmoid(x), Auxiliary()}; });
  rules.Add("aten::threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor", Threshold);
  rules.Add("aten::hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", HardShrink);
  rules.Add("aten::softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", SoftShrink);
  rules.Add(
      "aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.33333333333333331, bool "
      "training=False, Generator? generator=None) -> Tensor",
      RRelu);
  rules.Add(
      "aten::_prelu_kernel(Tensor self, Tensor weight) -> Tensor",
      +[](Value x, Value slope) { return Where(Greater(x, 0), x, x * slope); });
  rules.Add("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
            SafeSoftmax);
}

}  // namespace opsmith

#include <algorithm>
#include <cmath>
#include <numbers>

#include "builder/ops.h"
#include "rules/numbers.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// In the forms that ONNX Runtime fuses again.
Value Gelu(const OnnxNode& /*node*/, Value x, std::string_view approximate) {
  if (approximate == "none") return x * 0.5 * (Op("Erf", {x / std::numbers::sqrt2}) + 1);
  Require(approximate == "tanh", "'{}' is not an approximation of Gelu", approximate);
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 *
         (Op("Tanh", {(x + Op("Pow", {x, Like(x, 3)}) * 0.044715) * kRootOfTwoOverPi}) + 1);
}

Value HardSwish(const OnnxNode& /*node*/, Value x) {
  return x * Op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
}

Value Mish(const OnnxNode& /*node*/, Value x) { return x * Op("Tanh", {Op("Softplus", {x})}); }

Value Swish(const OnnxNode& /*node*/, Value x, double alpha) {
  return x * Op("Sigmoid", {x * alpha});
}

Value Celu(const OnnxNode& /*node*/, Value x, double alpha) {
  Require(alpha != 0, "its alpha cannot be 0");
  if (alpha == 1) return Op("Elu", {x});
  return Where(Greater(x, 0), x, (Exp(x / alpha) - 1) * alpha);
}

Value ThresholdedRelu(const OnnxNode& /*node*/, Value x, double alpha) {
  return Where(Greater(x, alpha), x, Like(x, 0));
}

Value Shrink(const OnnxNode& /*node*/, Value x, double threshold, double bias) {
  if (!IsFloat(x.dtype())) Refuse("before 9, Shrink needs floats");
  return Where(Less(x, -threshold), x + bias, Where(Greater(x, threshold), x - bias, Like(x, 0)));
}

// Halves go to the even neighbour.
Value Round(const OnnxNode& /*node*/, Value self) {
  const Value x = Widened(self);
  const Value below = Floor(x);
  const Value excess = x - below;
  const Value is_odd = Less(Floor(below * 0.5) * 2, below);
  const Value goes_up = Or(Greater(excess, 0.5), And(is_odd, Not(Less(excess, 0.5))));
  return Cast(Where(goes_up, Op("Ceil", {x}), below), self.dtype());
}

// Before 9, only floats are ordered. Rounding an integer keeps its sign.
Value Sign(const OnnxNode& /*node*/, Value self) {
  const Value x = self.dtype() == DType::kFloat64 ? self : Cast(self, DType::kFloat32);
  return Cast(Where(Greater(x, 0), Like(x, 1), Where(Less(x, 0), Like(x, -1), x)), self.dtype());
}

// Multiplying by 0 would not get rid of a NaN or an infinity, but any float to the power 0 is 1.
Value WhereByArithmetic(const OnnxNode& /*node*/, Value condition, Value a, Value b) {
  if (a.dtype() == DType::kBool) return Where(condition, a, b);
  const Value takes_a = Cast(condition, a.dtype());
  const Value takes_b = Cast(Not(condition), a.dtype());
  if (!IsFloat(a.dtype())) return a * takes_a + b * takes_b;
  return Op("Pow", {a, takes_a}) * Op("Pow", {b, takes_b});
}

Value OrEqual(const OnnxNode& node, Value a, Value b) {
  const bool less = node.Is("LessOrEqual");
  if (!IsFloat(a.dtype())) return Not(less ? Greater(a, b) : Less(a, b));
  return Or(less ? Less(a, b) : Greater(a, b), Equal(a, b));  // NaN is neither.
}

// Every number but NaN is above minus infinity or below infinity.
Value IsNaN(const OnnxNode& /*node*/, Value x) {
  return Not(Or(Greater(x, -kInfinity), Less(x, kInfinity)));
}

Value IsInf(const OnnxNode& /*node*/, Value x, bool negative, bool positive) {
  x = Widened(x);
  const double largest = LargestFloat(x.dtype());
  return Or(Less(x, negative ? -largest : -kInfinity), Greater(x, positive ? largest : kInfinity));
}

Value BitwiseNot(const OnnxNode& /*node*/, Value x) { return -1 - x; }

Value CastLike(const OnnxNode& /*node*/, Value x, Value other) { return Cast(x, other.dtype()); }

Value IntegerMod(const OnnxNode& /*node*/, Value a, Value b, bool truncates) {
  if (IsFloat(a.dtype())) Refuse("before 10, no operator gives an exact remainder of floats");
  const Value remainder = a - a / b * b;
  if (truncates || IsUnsigned(a.dtype())) return remainder;
  return remainder + b * Cast(Or(And(Less(remainder, 0), Greater(b, 0)),
                                 And(Greater(remainder, 0), Less(b, 0))),
                              a.dtype());
}

// Before 12, both operands are floats of one dtype, which must hold every digit of each.
Value PowBelow12(const OnnxNode& node, Value base, Value exponent) {
  const DType dtype = base.dtype();
  const std::optional<double> fixed = FixedNumber(exponent);
  const bool is_small = fixed && std::abs(*fixed) < 0x1p53;
  if (IsInteger(dtype) && is_small && *fixed >= 1 && *fixed == std::floor(*fixed)) {
    const Value power = PositivePower(base, static_cast<int64_t>(*fixed));
    return exponent.rank() == 0 ? power : WithRank(power, std::ssize(node.result_shape()));
  }
  const bool fits =
      exponent.dtype() == dtype || (is_small && FixedNumber(Cast(exponent, dtype)) == fixed);
  const DType common = IsFloat(dtype) && fits ? dtype : DType::kFloat64;
  return Cast(node.Previous({Cast(base, common), Cast(exponent, common)}), dtype);
}

Value ClipBelow11(const OnnxNode& node, Value x, Value low, Value high) {
  low = BoundOrExtreme(low, x, -1);
  high = BoundOrExtreme(high, x, 1);
  const std::optional<double> min = AsFloatAttribute(low);
  const std::optional<double> max = AsFloatAttribute(high);
  if (min && max && *min <= *max) return node.Previous({x}, {{"min", *min}, {"max", *max}});
  return ClipByExtrema(x, low, high);
}

Value ClipFrom11(const OnnxNode& node, Value x, double low, double high) {
  return node.Next({x, Like(x, low), Like(x, high)});
}

// At 7, these do not broadcast.
Value VariadicBelow8(const OnnxNode& node) {
  Values operands = node.inputs;
  for (Value& operand : operands) operand = Expand(operand, node.result_shape());
  if (operands != node.inputs) {
    Builder::Current().Warn(Code::kBroadcastExpanded,
                            Format("opset 7's {} does not broadcast, so its operands are expanded "
                                   "first, which takes memory",
                                   node.schema->name));
  }
  return node.Previous(operands);
}

}  // namespace

void RegisterElementwiseSteps(OnnxSteps& steps) {
  steps.Down("Gelu", 20, {"approximate"}, Gelu);
  steps.Down("HardSwish", 14, {}, HardSwish);
  steps.Down("Mish", 18, {}, Mish);
  steps.Down("Swish", 24, {"alpha"}, Swish);
  steps.Down("Celu", 12, {"alpha"}, Celu);
  steps.Down("ThresholdedRelu", 10, {"alpha"}, ThresholdedRelu);
  steps.Down("Shrink", 9, {"lambd", "bias"}, Shrink);
  steps.Down("Round", 11, {}, Round);
  steps.Down("Sign", 9, {}, Sign);
  steps.Down("Where", 9, {}, WhereByArithmetic);
  steps.Down("GreaterOrEqual LessOrEqual", 12, {}, OrEqual);
  steps.Down("IsNaN", 9, {}, IsNaN);
  steps.Down("IsInf", 10, {"detect_negative", "detect_positive"}, IsInf);
  steps.Down("BitwiseNot", 18, {}, BitwiseNot);
  steps.Down("CastLike", 15, {}, CastLike);
  steps.Down("Mod", 10, {"fmod"}, IntegerMod);
  steps.Down("Pow", 12, {}, PowBelow12);
  steps.Down("Clip", 11, {}, ClipBelow11);
  steps.Up("Clip", 11, {"min", "max"}, ClipFrom11);
  steps.Down("Max Mean Min Sum", 8, {}, VariadicBelow8);
}

}  // namespace opsmith

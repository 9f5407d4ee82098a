#include <climits>
#include <cmath>

#include "builder/loops.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

// Torch multiplies and divides half tensors by a number in float32, where the number has range.
DType ScalingType(DType dtype, Operand a, Operand b) {
  const auto survives = [&](Operand operand) {
    if (operand.Is<Value>())
      return operand.AsValue().dtype() == dtype || operand.AsValue().rank() > 0;
    const double magnitude = std::abs(FixedNumber(operand).value_or(kInfinity));
    return magnitude == 0 || (magnitude >= 0x1p-14 && magnitude <= 65504);
  };
  return IsHalf(dtype) && !(survives(a) && survives(b)) ? DType::kFloat32 : dtype;
}

Value Mul(Operand a, Operand b) {
  const DType dtype = ResultType({a, b});
  const DType wide = ScalingType(dtype, a, b);
  return Cast(Op(dtype == DType::kBool ? "And" : "Mul", {ToTensor(a, wide), ToTensor(b, wide)}),
              dtype);
}

Value Add(Operand a, Operand b, Operand alpha) {
  const auto [x, y] = Promote(a, b);
  return Op(x.dtype() == DType::kBool ? "Or" : "Add", {x, Mul(y, ToTensor(alpha, y.dtype()))});
}

Value Sub(Operand a, Operand b, Operand alpha) {
  const auto [x, y] = Promote(a, b);
  return x - y * ToTensor(alpha, y.dtype());
}

Value ReverseSub(Operand a, Operand b, Operand alpha) { return Sub(b, a, alpha); }

Value Div(Operand a, Operand b) {
  const DType dtype = FloatType(ResultType({a, b}));
  const DType wide = ScalingType(dtype, a, b);
  return Cast(ToTensor(a, wide) / ToTensor(b, wide), dtype);
}

Value Fmod(Operand a, Operand b) {
  const auto [x, y] = Promote(a, b);
  // ONNX Runtime takes an integer fmod through doubles, which lose the low bits of an int64.
  return IsFloat(x.dtype()) ? Op("Mod", {x, y}, {{"fmod", 1}}) : x - x / y * y;
}

// Whether truncating division rounded up, given its remainder.
Value RoundedUp(Value remainder, Value divisor) {
  return Or(And(Less(remainder, 0), Greater(divisor, 0)),
            And(Greater(remainder, 0), Less(divisor, 0)));
}

// Torch divides a half tensor by a lone number in float32, and rounds the quotient there.
bool DividesInFloat32(DType dtype, Operand divisor) {
  return IsHalf(dtype) && (!divisor.Is<Value>() || divisor.AsValue().size() == 1);
}

Value DivRounding(Operand a, Operand b, std::optional<std::string_view> mode) {
  if (!mode) return Div(a, b);
  if (mode == "floor") return FloorDivide(a, b);
  Require(mode == "trunc", "'{}' is not a rounding mode", *mode);
  const auto [x, y] = Promote(a, b);
  if (DividesInFloat32(x.dtype(), b))
    return Cast(Trunc(Widened(x) / ToTensor(b, DType::kFloat32)), x.dtype());
  return Trunc(x / y);
}

Value IntegerPower(Value x, int64_t exponent) {
  return exponent <= 0 ? Full(x.shape(), 1, x.dtype()) : PositivePower(x, exponent);
}

// Runtimes take an integer Pow through doubles. Of negative powers, only those of 1 and -1 are not
// 0.
Value PowerBySquaring(Value base, Value exponent) {
  const Dims shape = BroadcastShape({base, exponent});
  const Value x = Expand(Cast(base, DType::kInt64), shape);
  const Value n = Expand(Cast(exponent, DType::kInt64), shape);
  const Value start = Cast(Or(Greater(n, -1), Equal(Abs(x), 1)), DType::kInt64);
  const Values states =
      Iterate(CHAR_BIT * ByteSize(base.dtype()), {start, x, n}, [](Value, const Values& now) {
        const Value half = now[2] / 2;
        return Values{Where(Equal(half * 2, now[2]), now[0], now[0] * now[1]), now[1] * now[1],
                      half};
      });
  return Cast(states[0], base.dtype());
}

// A factor could take a half `a` out of range before `b` brings it back.
Value AddTerm(std::string_view op, Value self, Value a, Value b, Operand factor) {
  const DType dtype = ResultType({self, a, b});
  const DType wide = IsHalf(dtype) && FixedNumber(factor) != 1 ? DType::kFloat32 : dtype;
  return Cast(Cast(self, wide) + Op(op, {Cast(a, wide) * ToTensor(factor, wide), Cast(b, wide)}),
              dtype);
}

Value AddProduct(Value self, Value a, Value b, Operand factor) {
  return AddTerm("Mul", self, a, b, factor);
}

Value AddQuotient(Value self, Value a, Value b, Operand factor) {
  return AddTerm("Div", self, a, b, factor);
}

Value FloatPower(Operand a, Operand b) {
  return Pow(ToTensor(a, DType::kFloat64), ToTensor(b, DType::kFloat64));
}

}  // namespace

Value Remainder(Operand a, Operand b) {
  const auto [x, y] = Promote(a, b);
  if (!IsFloat(x.dtype())) return Op("Mod", {x, y});
  const Value remainder = Fmod(x, y);
  return Where(RoundedUp(remainder, y), remainder + y, remainder);
}

// For floats, flooring x / y would be off by one where the quotient rounds up to an integer.
Value FloorDivide(Operand a, Operand b) {
  const auto [x, y] = Promote(a, b);
  if (DividesInFloat32(x.dtype(), b))
    return Cast(FloorDivide(Widened(x), ToTensor(b, DType::kFloat32)), x.dtype());
  const Value remainder = Widened(Fmod(x, y));
  const Value divisor = Widened(y);
  const Value correction = Cast(RoundedUp(remainder, divisor), divisor.dtype());
  if (!IsFloat(x.dtype())) return x / y - correction;
  const Value quotient = (Widened(x) - remainder) / divisor - correction;
  const Value floor = Floor(quotient);
  return Where(Equal(y, 0), x / y,
               Cast(floor + Cast(Greater(quotient - floor, 0.5), floor.dtype()), x.dtype()));
}

Value Pow(Operand base, Operand exponent) {
  const auto [x, y] = Promote(base, exponent);
  if (x.dtype() == DType::kBool) return Or(x, Not(y));
  const std::optional<double> fixed = FixedNumber(exponent);
  if (IsFloat(x.dtype())) {
    if (fixed == 0.5) return Sqrt(x);
    return fixed == -0.5 ? Op("Reciprocal", {Sqrt(x)}) : Op("Pow", {x, y});
  }
  if (!fixed || *fixed < 0) return PowerBySquaring(x, y);
  return IntegerPower(x, exponent.AsInt());
}

void RegisterArithmetic(AtenRules& rules) {
  rules.Add("aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", Add);
  rules.Add("aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", Add);
  rules.Add("aten::sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", Sub);
  rules.Add("aten::sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", Sub);
  rules.Add("aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
            ReverseSub);
  rules.Add("aten::rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", ReverseSub);
  AddBinary(rules, "mul", Mul);
  AddBinary(rules, "div", Div);
  AddBinary(rules, "true_divide", Div);
  AddBinary(rules, "fmod", Fmod);
  AddBinary(rules, "remainder", Remainder);
  rules.Add("aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
            DivRounding);
  rules.Add("aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor",
            DivRounding);
  rules.Add("aten::floor_divide(Tensor self, Tensor other) -> Tensor", FloorDivide);
  rules.Add("aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", Pow);
  rules.Add("aten::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", Pow);
  rules.Add("aten::pow.Scalar(Scalar self, Tensor exponent) -> Tensor", Pow);
  rules.Add(
      "aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
      AddProduct);
  rules.Add(
      "aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
      AddQuotient);
  rules.Add("aten::floor_divide.Scalar(Tensor self, Scalar other) -> Tensor", FloorDivide);
  rules.Add("aten::remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", Remainder);
  rules.Add("aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", FloatPower);
  rules.Add("aten::float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", FloatPower);
  rules.Add("aten::float_power.Scalar(Scalar self, Tensor exponent) -> Tensor", FloatPower);
}

}  // namespace opsmith

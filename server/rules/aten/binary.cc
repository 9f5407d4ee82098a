// Elementwise functions of two operands, beyond arithmetic.

#include <numbers>

#include "builder/builder.h"
#include "builder/loops.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

using std::numbers::pi;

Value CopySign(Value a, Value b) { return Abs(a) * (1 - Cast(SignBit(b), a.dtype()) * 2); }

Value TimesLogarithm(Value x, Value y, Value logarithm) {
  return Where(And(Equal(x, 0), Not(IsNaN(y))), 0, x * logarithm);
}

Value XLog1pY(Value x, Value y) { return TimesLogarithm(x, y, Log1p(y)); }

Value LogAddExp2(Value a, Value b) {
  return LogAddExp(a * std::numbers::ln2, b * std::numbers::ln2) * std::numbers::log2e;
}

Value Ldexp(Value self, Value exponent) {
  if (IsFloat(exponent.dtype())) {
    const auto [x, factor] = Promote(
        self, Pow(2.0, self.dtype() == DType::kFloat64 && self.rank() > 0 && exponent.rank() == 0
                           ? Cast(exponent, self.dtype())
                           : exponent));
    return x * factor;
  }
  // In three steps, since the power alone may overflow where the product does not.
  return InFloat(self, [&](Value x) {
    const int most = x.dtype() == DType::kFloat64 ? 2200 : 300;
    const Value whole = Clamp(Cast(exponent, x.dtype()), -most, most);
    const Value third = Op("Round", {whole / 3});
    return x * Pow(2.0, third) * Pow(2.0, third) * Pow(2.0, whole - third * 2);
  });
}

Value Heaviside(Value x, Value at_zero) {
  return Where(Equal(x, 0), at_zero, Cast(Greater(x, 0), x.dtype()));
}

Value IgnoringNaN(Value a, Value b, Value extreme) {
  const auto [x, y] = Promote(a, b);
  return IsFloat(x.dtype()) ? Where(IsNaN(x), y, Where(IsNaN(y), x, extreme)) : extreme;
}

// Euclid's algorithm takes under 1.5 steps for each bit.
Value Gcd(Value a, Value b) {
  const auto [x, y] = Promote(a, b);
  const Dims shape = BroadcastShape({x, y});
  const auto start = [&](Value operand) {
    return Expand(Abs(Cast(operand, DType::kInt64)), shape);
  };
  const Values states =
      Iterate(12 * ByteSize(x.dtype()), {start(x), start(y)}, [](Value, const Values& now) {
        const Value is_done = Equal(now[1], 0);
        return Values{Where(is_done, now[0], now[1]),
                      Op("Mod", {now[0], Where(is_done, 1, now[1])})};
      });
  return Cast(states[0], x.dtype());
}

Value Lcm(Value a, Value b) {
  const auto [x, y] = Promote(a, b);
  const Value divisor = Gcd(x, y);
  return Abs(x / Where(Equal(divisor, 0), 1, divisor) * y);
}

// ONNX's BitShift takes no signed integers. A count out of range shifts every bit out.
Value Shift(Operand a, Operand b, bool left) {
  constexpr int64_t kBits = 64;
  const DType dtype = ResultType({a, b});
  Require(IsInteger(dtype), "it needs integers");
  const Value x = Cast(ToTensor(a, dtype), DType::kInt64);
  const Value count = Cast(ToTensor(b, dtype), DType::kInt64);
  std::vector<int64_t> powers;
  for (int64_t i = 0; i < kBits; ++i) powers.push_back(static_cast<int64_t>(uint64_t{1} << i));
  const Value in_range = And(Greater(count, -1), Less(count, left ? kBits : kBits - 1));
  const Value power =
      Gather(Builder::Current().Constant(Tensor::Of(DType::kInt64, {kBits}, powers)), 0,
             AssumeNonNegative(Where(in_range, count, 0)));
  if (left) return Cast(x * (power * Cast(in_range, DType::kInt64)), dtype);
  return Cast(Where(in_range, FloorDivide(x, power), -Cast(Less(x, 0), DType::kInt64)), dtype);
}

template <Value (*kFunction)(Value, Value)>
Value OnFloats(Operand a, Operand b) {
  return InFloat(a, b, kFunction);
}

}  // namespace

Value IsClose(Value a, Value b, double relative, double absolute, bool equal_nan) {
  const Value x = Widened(ToFloat(a));
  const Value y = Widened(ToFloat(b));
  const Value error = Abs(x - y);
  Value close = Equal(a, b);
  // Large integers that differ may be equal as floats.
  if (relative != 0 || absolute != 0)
    close =
        Or(close, And(Less(error, kInfinity), Not(Greater(error, Abs(y * relative) + absolute))));
  return equal_nan ? Or(close, And(IsNaN(a), IsNaN(b))) : close;
}

// Equal magnitudes cover two infinities.
Value Atan2(Value y, Value x) {
  const Value slope = Where(Equal(Abs(y), Abs(x)), Cast(Greater(Abs(y), 0), y.dtype()), Abs(y / x));
  const Value angle = Op("Atan", {slope});
  return CopySign(Where(SignBit(x), pi - angle, angle), y);
}

// The squares could overflow.
Value Hypot(Value a, Value b) {
  const Value larger = Maximum(Abs(a), Abs(b));
  const Value ratio = Where(Equal(larger, 0), 0, Minimum(Abs(a), Abs(b)) / larger);
  return Where(Or(IsInf(a), IsInf(b)), kInfinity, larger * Sqrt(ratio * ratio + 1));
}

Value XLogY(Value x, Value y) { return TimesLogarithm(x, y, Log(y)); }

// Equal infinities have no difference.
Value LogAddExp(Value a, Value b) {
  return Maximum(a, b) + Log1p(Exp(-Where(Equal(a, b), 0, Abs(a - b))));
}

// It starts from the nearer end, which it then hits exactly.
Value Lerp(Value start, Value end, Operand weight) {
  return InFloat(start, end, [&](Value a, Value b) {
    const Value share = ToTensor(weight, a.dtype());
    return Where(Less(Abs(share), 0.5), a + share * (b - a), b - (b - a) * (1 - share));
  });
}

void RegisterBinary(AtenRules& rules) {
  rules.Add("aten::atan2(Tensor self, Tensor other) -> Tensor", OnFloats<Atan2>);
  rules.Add("aten::hypot(Tensor self, Tensor other) -> Tensor", OnFloats<Hypot>);
  AddBinary(rules, "copysign", OnFloats<CopySign>);
  rules.Add("aten::xlogy.Tensor(Tensor self, Tensor other) -> Tensor", OnFloats<XLogY>);
  rules.Add("aten::xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor", OnFloats<XLogY>);
  rules.Add("aten::xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor", OnFloats<XLogY>);
  rules.Add("aten::special_xlog1py(Tensor self, Tensor other) -> Tensor", OnFloats<XLog1pY>);
  rules.Add("aten::special_xlog1py.self_scalar(Scalar self, Tensor other) -> Tensor",
            OnFloats<XLog1pY>);
  rules.Add("aten::special_xlog1py.other_scalar(Tensor self, Scalar other) -> Tensor",
            OnFloats<XLog1pY>);
  rules.Add("aten::logaddexp(Tensor self, Tensor other) -> Tensor", OnFloats<LogAddExp>);
  rules.Add("aten::logaddexp2(Tensor self, Tensor other) -> Tensor", OnFloats<LogAddExp2>);
  rules.Add("aten::ldexp.Tensor(Tensor self, Tensor other) -> Tensor", Ldexp);
  rules.Add("aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", Lerp);
  rules.Add("aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor", Lerp);
  rules.Add("aten::heaviside(Tensor self, Tensor values) -> Tensor", Heaviside);
  rules.Add(
      "aten::fmax(Tensor self, Tensor other) -> Tensor",
      +[](Value a, Value b) { return IgnoringNaN(a, b, Maximum(a, b)); });
  rules.Add(
      "aten::fmin(Tensor self, Tensor other) -> Tensor",
      +[](Value a, Value b) { return IgnoringNaN(a, b, Minimum(a, b)); });
  rules.Add(
      "aten::isclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float "
      "atol=1e-08, bool equal_nan=False) -> Tensor",
      IsClose);
  rules.Add("aten::gcd(Tensor self, Tensor other) -> Tensor", Gcd);
  rules.Add("aten::lcm(Tensor self, Tensor other) -> Tensor", Lcm);
  for (const bool left : {true, false}) {
    for (const std::string_view form :
         {"Tensor(Tensor self, Tensor", "Tensor_Scalar(Tensor self, Scalar",
          "Scalar_Tensor(Scalar self, Tensor"}) {
      rules.Add(rules.Keep(Format("aten::bitwise_{}_shift.{} other) -> Tensor",
                                  left ? "left" : "right", form)),
                [left](Operand a, Operand b) { return Shift(a, b, left); });
    }
  }
}

}  // namespace opsmith

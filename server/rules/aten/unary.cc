#include <cmath>
#include <numbers>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

enum class Promotion : uint8_t { kKeep, kIntToFloat, kIntIsIdentity, kToBool };

struct UnaryRow {
  std::string_view name;
  std::string_view op;
  Promotion promotion;
};

using enum Promotion;
using std::numbers::log2e, std::numbers::pi;

constexpr UnaryRow kUnary[] = {
    {"abs", "Abs", kKeep},
    {"neg", "Neg", kKeep},
    {"relu", "Relu", kKeep},
    {"ceil", "Ceil", kIntIsIdentity},
    {"floor", "Floor", kIntIsIdentity},
    {"round", "Round", kIntIsIdentity},
    {"acos", "Acos", kIntToFloat},
    {"acosh", "Acosh", kIntToFloat},
    {"asin", "Asin", kIntToFloat},
    {"asinh", "Asinh", kIntToFloat},
    {"atan", "Atan", kIntToFloat},
    {"atanh", "Atanh", kIntToFloat},
    {"cos", "Cos", kIntToFloat},
    {"cosh", "Cosh", kIntToFloat},
    {"erf", "Erf", kIntToFloat},
    {"exp", "Exp", kIntToFloat},
    {"log", "Log", kIntToFloat},
    {"reciprocal", "Reciprocal", kIntToFloat},
    {"sigmoid", "Sigmoid", kIntToFloat},
    {"sin", "Sin", kIntToFloat},
    {"sinh", "Sinh", kIntToFloat},
    {"sqrt", "Sqrt", kIntToFloat},
    {"tan", "Tan", kIntToFloat},
    {"tanh", "Tanh", kIntToFloat},
    {"logical_not", "Not", kToBool},
};

Value Unary(const UnaryRow& row, Value x) {
  if (row.op == "Neg" && IsUnsigned(x.dtype())) return 0 - x;
  if (row.promotion == kIntIsIdentity && !IsFloat(x.dtype())) return x;
  if (row.promotion == kIntToFloat) x = ToFloat(x);
  return Op(row.op, {row.promotion == kToBool ? Cast(x, DType::kBool) : x});
}

Value Square(Value x) {
  if (x.dtype() == DType::kBool) x = Cast(x, DType::kInt64);
  return x * x;
}

Value IsFinite(Value x) { return Not(Or(IsInf(x), IsNaN(x))); }

Value BitwiseNot(Value x) { return x.dtype() == DType::kBool ? Not(x) : Op("BitwiseNot", {x}); }

Value Sinc(Value x) { return Where(Equal(x, 0), 1, Sin(x * pi) / (x * pi)); }

Value Angle(Value x) { return Where(IsNaN(x), x, Cast(Less(x, 0), x.dtype()) * pi); }

Value Logit(Value self, std::optional<double> epsilon) {
  return InFloat(self, [&](Value x) {
    if (epsilon >= 0) x = Where(Less(x, *epsilon), *epsilon, Minimum(x, Like(x, 1 - *epsilon)));
    return Log(x / (1 - x));
  });
}

Value RoundDecimals(Value self, int64_t decimals) {
  if (!IsFloat(self.dtype())) return self;
  const double scale = std::pow(10, std::abs(static_cast<double>(decimals)));
  return InFloat(self, [&](Value x) {
    return decimals < 0 ? Op("Round", {x / scale}) * scale : Op("Round", {x * scale}) / scale;
  });
}

Value NanToNum(Value x, std::optional<double> nan, std::optional<double> high,
               std::optional<double> low) {
  if (!IsFloat(x.dtype())) return x;
  const double largest = LargestFloat(x.dtype());
  const Value finite = Where(Greater(x, largest), high.value_or(largest),
                             Where(Less(x, -largest), low.value_or(-largest), x));
  return Where(IsNaN(x), nan.value_or(0), finite);
}

// Whole at each power of `base`, as in torch, so that a floor or a ceiling of it is right. A
// subnormal number may equal a rounded power of ten and yet be far from the true one.
Value Logarithm(Value x, double base) {
  const Value rough = Log(x) / std::log(base);
  const Value whole = Floor(rough + 0.5);
  const Value is_power = Equal(Op("Pow", {Like(x, base), whole}), x);
  return Where(base == 2 ? is_power : And(is_power, Less(Abs(rough - whole), 1e-5)), whole, rough);
}

// The logarithm may be off by one near a power of two. Two factors keep each one finite.
Values Frexp(Value self) {
  const Value x = Widened(self);
  const Value is_special = Or(Equal(x, 0), Not(IsFinite(x)));
  const Value guess = Where(is_special, 0, Floor(Log(Abs(x)) * log2e) + 1);
  const Value half = Floor(guess * 0.5);
  const Value scaled = x * Op("Pow", {Like(x, 2), -half}) * Op("Pow", {Like(x, 2), half - guess});
  const Value correction =
      Where(is_special, 0,
            Cast(Not(Less(Abs(scaled), 1)), x.dtype()) - Cast(Less(Abs(scaled), 0.5), x.dtype()));
  return {Cast(scaled * Op("Pow", {Like(x, 2), -correction}), self.dtype()),
          Cast(guess + correction, DType::kInt32)};
}

}  // namespace

// ONNX's Sign leaves NaN open; torch gives 0.
Value Sign(Value x) {
  return x.dtype() == DType::kBool ? x
                                   : Cast(Greater(x, 0), x.dtype()) - Cast(Less(x, 0), x.dtype());
}

Value Trunc(Value x) {
  return IsFloat(x.dtype()) ? Where(Less(x, 0), Op("Ceil", {x}), Floor(x)) : x;
}

Value IsInf(Value x) {
  return IsFloat(x.dtype()) ? Op("IsInf", {x}) : Full(x.shape(), false, DType::kBool);
}

// A negative zero has a negative reciprocal.
Value SignBit(Value x) { return IsFloat(x.dtype()) ? Or(Less(x, 0), Less(1 / x, 0)) : Less(x, 0); }

// The quotient undoes the rounding of 1 + x.
Value Log1p(Value x) {
  const Value sum = x + 1;
  return Where(Equal(sum, 1), x, Log(sum) * Where(Greater(x, 1), 1, x / (sum - 1)));
}

// Nothing cancels in this form.
Value Expm1(Value x) { return Op("Tanh", {x * 0.5}) * (Exp(x) + 1); }

void RegisterUnary(AtenRules& rules) {
  const auto add = [&](std::string_view name, const auto& rule) {
    rules.Add(rules.Keep(Format("aten::{}(Tensor self) -> Tensor", name)), rule);
  };
  for (const UnaryRow& row : kUnary) add(row.name, [&row](Value x) { return Unary(row, x); });

  add("square", &Square);
  add("trunc", &Trunc);
  add("sign", &Sign);
  add("isnan", &IsNaN);
  add("isinf", &IsInf);
  add("isfinite", &IsFinite);
  add("bitwise_not", &BitwiseNot);
  add("signbit", &SignBit);
  add("isposinf", +[](Value x) { return And(IsInf(x), Greater(x, 0)); });
  add("isneginf", +[](Value x) { return And(IsInf(x), Less(x, 0)); });
  add("isreal", +[](Value x) { return Full(x.shape(), true, DType::kBool); });
  AddFloatFunctions(rules, {
                               {"rsqrt", [](Value x) { return Op("Reciprocal", {Sqrt(x)}); }},
                               {"log2", [](Value x) { return Logarithm(x, 2); }},
                               {"log10", [](Value x) { return Logarithm(x, 10); }},
                               {"exp2", [](Value x) { return Op("Pow", {Like(x, 2), x}); }},
                               {"frac", [](Value x) { return x - Trunc(x); }},
                               {"deg2rad", [](Value x) { return x * (pi / 180); }},
                               {"rad2deg", [](Value x) { return x * (180 / pi); }},
                               {"log1p", Log1p},
                               {"expm1", Expm1},
                               {"sinc", Sinc},
                               {"angle", Angle},
                           });
  rules.Add("aten::logit(Tensor self, float? eps=None) -> Tensor", Logit);
  rules.Add("aten::round.decimals(Tensor self, *, int decimals) -> Tensor", RoundDecimals);
  rules.Add(
      "aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> "
      "Tensor",
      NanToNum);
  rules.Add("aten::frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", Frexp);
}

}  // namespace opsmith

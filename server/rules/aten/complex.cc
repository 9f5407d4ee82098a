// Complex values, which exist only inside the graph, as pairs of real ones.

#include "rules/aten/complex.h"

#include <algorithm>
#include <cmath>

#include "rules/aten/approximation.h"

namespace opsmith {
namespace {

Argument Conjugate(Operand z) {
  if (!z.Is<Complex>()) return z.AsValue();
  return FromParts(RealPart(z), -ImaginaryPart(z));
}

using Arguments = std::span<const Argument>;

struct Parts {
  Value real;
  Value imaginary;
};

// A stand-in for `z` in type promotion.
Argument RealOperand(Operand z) {
  if (const auto* number = z.If<std::complex<double>>()) return number->real();
  return z.Is<Complex>() ? RealPart(z) : z;
}

DType PartType(Operand a, Operand b) {
  return FloatType(ResultType({RealOperand(a), RealOperand(b)}));
}

Parts PartsOf(Operand z, DType dtype) {
  const Value real = ToTensor(RealOperand(z), dtype);
  if (const auto* number = z.If<std::complex<double>>())
    return {real, Scalar(dtype, number->imag())};
  return {real, z.Is<Complex>() ? Cast(ImaginaryPart(z), dtype) : Scalar(dtype, 0)};
}

Value Magnitude(Operand z) { return InFloat(RealPart(z), ImaginaryPart(z), Hypot); }

Value Phase(Operand z) { return InFloat(ImaginaryPart(z), RealPart(z), Atan2); }

Complex Polar(Value magnitude, Value phase) {
  return FromParts(magnitude * Cosine(phase), magnitude * Sin(phase));
}

// The divisor is scaled first, since its squares could overflow.
Complex Quotient(Operand dividend, Operand divisor) {
  const DType dtype = PartType(dividend, divisor);
  const auto [a, b] = PartsOf(dividend, dtype);
  const auto [c, d] = PartsOf(divisor, dtype);
  if (!divisor.is_complex()) return FromParts(a / c, b / c);
  const Value scale = Maximum(Abs(c), Abs(d));
  const Value x = Where(Equal(scale, 0), 1, c / scale);
  const Value y = Where(Equal(scale, 0), 0, d / scale);
  const Value norm = c * x + d * y;
  return FromParts((a * x + b * y) / norm, (b * x - a * y) / norm);
}

Complex Squared(Operand z) {
  const Value a = RealPart(z);
  const Value b = ImaginaryPart(z);
  return FromParts((a - b) * (a + b), a * b * 2);
}

Argument ComplexPower(Operand z, Operand exponent) {
  const std::optional<double> power = FixedNumber(exponent);
  if (!power) Refuse("a complex power needs a fixed real exponent; write it with exp and log");
  if (power == 1) return z;
  if (power == 2) return Squared(z);
  if (power == -1) return Quotient(1, z);
  return Polar(Pow(Magnitude(z), exponent), Phase(z) * *power);
}

Value AreEqual(Operand a, Operand b) {
  const Parts x = PartsOf(a, PartType(a, b));
  const Parts y = PartsOf(b, PartType(a, b));
  return And(Equal(x.real, y.real), Equal(x.imaginary, y.imaginary));
}

Complex ViewAsComplex(Value pairs) {
  Require(pairs.rank() > 0 && !SurelyDifferent(pairs.dim(-1), 2),
          "its last axis must have 2 elements");
  return {pairs};
}

Value ViewAsReal(Operand z) {
  Require(z.Is<Complex>(), "it needs a complex tensor");
  return z.Stored();
}

void ExtendFunctions(AtenRules& rules) {
  const auto unary = [&](std::string_view name, auto function) {
    rules.ExtendToComplex(name, [function](const Lowering&, Arguments arguments) -> Argument {
      return function(arguments[0]);
    });
  };
  unary("abs", Magnitude);
  unary("angle", Phase);
  unary("square", Squared);
  unary("conj_physical", Conjugate);
  unary("reciprocal", [](Operand z) { return Quotient(1, z); });
  unary("sqrt", [](Operand z) { return ComplexPower(z, 0.5); });
  unary("exp", [](Operand z) { return Polar(Exp(RealPart(z)), ImaginaryPart(z)); });
  unary("log", [](Operand z) { return FromParts(Log(Magnitude(z)), Phase(z)); });
  unary("isnan", [](Operand z) { return Or(IsNaN(RealPart(z)), IsNaN(ImaginaryPart(z))); });
  const auto binary = [&](std::string_view name, auto function) {
    rules.ExtendToComplex(name, [function](const Lowering&, Arguments arguments) -> Argument {
      Require(arguments.size() == 2 || arguments[2].is_none(), "complex numbers cannot be rounded");
      return function(arguments[0], arguments[1]);
    });
  };
  binary("div", Quotient);
  binary("true_divide", Quotient);
  binary("pow", ComplexPower);
  binary("eq", AreEqual);
  binary("ne", [](Operand a, Operand b) { return Not(AreEqual(a, b)); });
}

}  // namespace

Complex FromParts(Value real, Value imaginary) {
  const Dims shape = BroadcastShape({real, imaginary});
  return {Stack({Expand(real, shape), Expand(imaginary, shape)}, -1)};
}

Value RealPart(Operand z) { return z.Is<Complex>() ? Select(z.Stored(), -1, 0) : z.AsValue(); }

Value ImaginaryPart(Operand z) {
  return z.Is<Complex>() ? Select(z.Stored(), -1, 1)
                         : Full(z.AsValue().shape(), 0, z.AsValue().dtype());
}

void RegisterComplex(AtenRules& rules) {
  rules.Add("aten::complex(Tensor real, Tensor imag) -> Tensor", FromParts);
  rules.Add("aten::polar(Tensor abs, Tensor angle) -> Tensor", Polar);
  rules.Add("aten::real(Tensor(a) self) -> Tensor(a)", RealPart);
  rules.Add("aten::imag(Tensor(a) self) -> Tensor(a)",
            [](Operand z) { return Select(ViewAsReal(z), -1, 1); });
  rules.Add("aten::view_as_real(Tensor(a) self) -> Tensor(a)", ViewAsReal);
  rules.Add("aten::view_as_complex(Tensor(a) self) -> Tensor(a)", ViewAsComplex);
  rules.Add("aten::conj(Tensor(a) self) -> Tensor(a)", Conjugate, kMaybeView);
  rules.Add("aten::_conj(Tensor(a) self) -> Tensor(a)", Conjugate, kMaybeView);
  rules.Add("aten::_conj_physical(Tensor self) -> Tensor", Conjugate);
  rules.Add("aten::_neg_view(Tensor(a) self) -> Tensor(a)", [](Value x) { return -x; }, kMaybeView);
  ExtendLinearRules(rules);
  ExtendFunctions(rules);
}

}  // namespace opsmith

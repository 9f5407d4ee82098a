// Python numbers: sizes, arithmetic on them, and the calls that give no tensor.

#include <cmath>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

Dim SizeOf(Value self, int64_t axis) { return self.dim(axis); }

Dim ElementCount(Value self) { return self.size(); }

// The Python bool or float in a 0-d tensor: a literal where it is known now.
Argument NumberIn(Value scalar) {
  if (scalar.constant() == nullptr) return RuntimeNumber{scalar};
  if (IsFloat(scalar.dtype())) return scalar.constant()->Read<double>().front();
  return scalar.constant()->Read<int64_t>().front() != 0;
}

Argument Item(Value self) {
  if (IsInteger(self.dtype())) return ToDim(self);
  return NumberIn(Cast(Reshape(self, {}), IsFloat(self.dtype()) ? DType::kFloat64 : DType::kBool));
}

bool IsReal(Operand number) { return IsFloat(ResultType({number})); }
bool IsBool(Operand number) { return ResultType({number}) == DType::kBool; }
Value RealOf(Operand number) { return ToTensor(number, DType::kFloat64); }

Dim IntegerOf(Operand number) {
  if (const auto* real = number.If<double>()) {
    Require(std::abs(*real) < 0x1p63, "{} is no 64-bit integer", *real);
    return static_cast<int64_t>(*real);
  }
  return number.Is<RuntimeNumber>() ? ToDim(ToTensor(number, DType::kInt64)) : number.AsDim();
}

double RealMod(double a, double b) {
  Require(b != 0, "it divides by zero");
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) == (b < 0) ? rest : rest + b;
}

struct ArithmeticRow {
  std::string_view name;
  Dim (*on_integers)(Dim, Dim);
  Value (*on_reals)(Value, Value);
  double (*on_fixed)(double, double) = nullptr;  // Where the builder would not fold.
};

constexpr ArithmeticRow kArithmetic[] = {
    {"operator::add", [](Dim a, Dim b) { return a + b; }, [](Value a, Value b) { return a + b; }},
    {"operator::sub", [](Dim a, Dim b) { return a - b; }, [](Value a, Value b) { return a - b; }},
    {"operator::mul", [](Dim a, Dim b) { return a * b; }, [](Value a, Value b) { return a * b; }},
    {"operator::truediv", nullptr, [](Value a, Value b) { return a / b; }},
    {"operator::floordiv", FloorDiv, [](Value a, Value b) { return FloorDivide(a, b); },
     [](double a, double b) { return std::round((a - RealMod(a, b)) / b); }},
    {"operator::mod", Mod, [](Value a, Value b) { return Remainder(a, b); }, RealMod},
    {"torch::sym_max", Max, [](Value a, Value b) { return Where(Greater(b, a), b, a); }},
    {"torch::sym_min", Min, [](Value a, Value b) { return Where(Less(b, a), b, a); }},
};

Argument Arithmetic(const ArithmeticRow& row, Operand a, Operand b) {
  if (row.on_integers != nullptr && !IsReal(a) && !IsReal(b))
    return row.on_integers(IntegerOf(a), IntegerOf(b));
  if (row.on_fixed != nullptr && FixedNumber(a) && FixedNumber(b))
    return row.on_fixed(a.AsDouble(), b.AsDouble());
  return NumberIn(row.on_reals(RealOf(a), RealOf(b)));
}

// A comparison of sizes, where their ranges decide it.
std::optional<bool> Decide(std::string_view op, Dim a, Dim b) {
  if (op.starts_with("Greater")) std::swap(a, b);
  if (op == "Equal") return a == b || SurelyDifferent(a, b) ? std::optional(a == b) : std::nullopt;
  const auto holds = op.ends_with("OrEqual") ? SurelyLessEqual : SurelyLess;
  const auto fails = op.ends_with("OrEqual") ? SurelyLess : SurelyLessEqual;
  return holds(a, b) || fails(b, a) ? std::optional(holds(a, b)) : std::nullopt;
}

Argument Compare(std::string_view op, Operand a, Operand b) {
  if (IsReal(a) || IsReal(b)) return NumberIn(Op(op, {RealOf(a), RealOf(b)}));
  if (const std::optional<bool> known = Decide(op, IntegerOf(a), IntegerOf(b))) return *known;
  return NumberIn(Op(op, {ToTensor(a, DType::kInt64), ToTensor(b, DType::kInt64)}));
}

Argument IsZero(Operand a) {
  return IsBool(a) ? NumberIn(Not(ToTensor(a, DType::kBool))) : Compare("Equal", a, 0);
}

Argument Truth(Operand a) { return IsBool(a) ? a : IsZero(IsZero(a)); }

Argument NotEqual(Operand a, Operand b) { return IsZero(Compare("Equal", a, b)); }

Argument Negate(Operand a) { return IsReal(a) ? NumberIn(-RealOf(a)) : Argument(-IntegerOf(a)); }

Argument Power(Operand a, Operand b) {
  if (IsReal(a) || IsReal(b) || SurelyLess(IntegerOf(b), 0)) {
    if (FixedNumber(a) && FixedNumber(b)) return std::pow(a.AsDouble(), b.AsDouble());
    return NumberIn(Op("Pow", {RealOf(a), RealOf(b)}));
  }
  const Dim exponent = IntegerOf(b);
  if (!exponent.is_constant() && SurelyLessEqual(0, exponent))
    return ToDim(Pow(SizeScalar(IntegerOf(a)), SizeScalar(exponent)));
  if (exponent.constant() > kMaxExpressionDepth)
    Refuse(Code::kLimitExceeded, "its exponent is over {}", kMaxExpressionDepth);
  return Product(Dims(exponent.constant(), IntegerOf(a)));
}

// `op` is And, Or or Xor.
Argument Bitwise(std::string_view op, Operand a, Operand b) {
  if (IsBool(a) && IsBool(b)) {
    for (const auto& [known, other] : {std::pair(a, b), std::pair(b, a)}) {
      if (known.Is<bool>() && op != "Xor") return known.AsBool() == (op == "And") ? other : known;
    }
    return NumberIn(Op(op, {ToTensor(a, DType::kBool), ToTensor(b, DType::kBool)}));
  }
  const Dim x = IntegerOf(a);
  const Dim y = IntegerOf(b);
  if (!x.is_constant() || !y.is_constant())
    return ToDim(Op(Format("Bitwise{}", op), {SizeScalar(x), SizeScalar(y)}));
  const auto [left, right] = std::pair<uint64_t, uint64_t>(x.constant(), y.constant());
  if (op == "Xor") return static_cast<int64_t>(left ^ right);
  return static_cast<int64_t>(op == "And" ? left & right : left | right);
}

Dim PowerOfTwo(Operand exponent) {
  Require(!SurelyLess(IntegerOf(exponent), 0), "it shifts by a negative count");
  return Power(2, Max(IntegerOf(exponent), 0)).AsDim();
}

// 2 to the 63 does not fit, and leaves only the sign.
Dim ShiftNumberRight(Operand a, Operand b) {
  const Dim count = IntegerOf(b);
  const Dim most = FloorDiv(IntegerOf(a), PowerOfTwo(Min(count, 62)));
  const Dim is_past = Min(Max(count - 62, 0), 1);
  return is_past == 0 ? most : most * (1 - is_past) + Min(Max(IntegerOf(a), -1), 0) * is_past;
}

Argument ChooseNumber(Operand condition, Operand a, Operand b) {
  if (const Argument truth = Truth(condition); truth.Is<bool>()) return truth.AsBool() ? a : b;
  const DType dtype = IsReal(a) || IsReal(b) ? DType::kFloat64 : ResultType({a, b});
  return Item(Where(ToTensor(condition, DType::kBool), ToTensor(a, dtype), ToTensor(b, dtype)));
}

Dim Rounded(std::string_view op, Operand a) {
  return IntegerOf(IsReal(a) ? NumberIn(Op(op, {RealOf(a)})) : a);
}

void RegisterArithmeticOnNumbers(AtenRules& rules) {
  const auto binary = [&](std::string_view name, auto function) {
    rules.Add(rules.Keep(Format("{}(Scalar a, Scalar b) -> Scalar", name)), function);
  };
  for (const ArithmeticRow& row : kArithmetic)
    binary(row.name, [&row](Operand a, Operand b) { return Arithmetic(row, a, b); });
  for (const auto& [name, op] : kComparisons)
    binary(Format("operator::{}", name), [op](Operand a, Operand b) { return Compare(op, a, b); });
  binary("operator::ne", NotEqual);
  binary("operator::pow", Power);
  binary("operator::and_", [](Operand a, Operand b) { return Bitwise("And", a, b); });
  binary("operator::or_", [](Operand a, Operand b) { return Bitwise("Or", a, b); });
  binary("operator::xor", [](Operand a, Operand b) { return Bitwise("Xor", a, b); });
  binary("operator::lshift", [](Operand a, Operand b) { return IntegerOf(a) * PowerOfTwo(b); });
  binary("operator::rshift", ShiftNumberRight);
  rules.Add("operator::neg(Scalar a) -> Scalar", Negate);
  rules.Add("operator::pos(Scalar a) -> Scalar", [](Operand a) { return a; });
  rules.Add("operator::truth(Scalar a) -> Scalar", Truth);
  rules.Add("torch::sym_not(Scalar a) -> Scalar", IsZero);
  rules.Add("torch::sym_int(Scalar a) -> Scalar", IntegerOf);
  rules.Add("torch::sym_float(Scalar a) -> Scalar", [](Operand a) { return NumberIn(RealOf(a)); });
  rules.Add("torch::sym_ite(Scalar b, Scalar t, Scalar f) -> Scalar", ChooseNumber);
  rules.Add("torch::_sym_sqrt(Scalar a) -> Scalar",
            [](Operand a) { return NumberIn(Sqrt(RealOf(a))); });
  rules.Add("math::trunc(Scalar x) -> Scalar", IntegerOf);
  rules.Add("math::floor(Scalar x) -> Scalar", [](Operand x) { return Rounded("Floor", x); });
  rules.Add("math::ceil(Scalar x) -> Scalar", [](Operand x) { return Rounded("Ceil", x); });
}

// An ONNX model cannot raise, so checks are dropped.
void RegisterAssertions(AtenRules& rules) {
  rules.Add("aten::_assert_scalar(Scalar self, str assert_msg) -> ()",
            [](Operand, Operand) { return Values(); });
  rules.Add("aten::_assert_async(Tensor self) -> ()", [](Operand) { return Values(); });
  rules.Add("aten::sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()",
            [](Operand, Operand, Operand) { return Values(); });
  rules.Add("aten::_assert_async.msg(Tensor self, str assert_msg) -> ()",
            [](Operand, Operand) { return Values(); });
  rules.Add(
      "aten::sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()",
      [](Operand, Operand, Operand) { return Values(); });
  rules.Add(
      "aten::_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, "
      "ScalarType? dtype=None, *, Device? device=None, Layout? layout=None) -> ()",
      [](Operand, Operand, Operand, Operand) { return Values(); });
}

}  // namespace

void RegisterPython(AtenRules& rules) {
  rules.Add("aten::sym_size.int(Tensor self, int dim) -> SymInt", SizeOf);
  rules.Add("aten::sym_numel(Tensor self) -> SymInt", ElementCount);
  rules.Add("aten::item(Tensor self) -> Scalar", Item);
  rules.Add("aten::_local_scalar_dense(Tensor self) -> Scalar", Item);
  rules.Add("aten::is_nonzero(Tensor self) -> bool", [](Value self) { return Truth(Item(self)); });
  rules.Add(
      "aten::allclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float "
      "atol=1e-08, bool equal_nan=False) -> bool",
      [](Value a, Value b, double relative, double absolute, bool equal_nan) {
        const Value apart = Not(IsClose(a, b, relative, absolute, equal_nan));
        return NumberIn(Not(Any(apart, AxisRange(0, apart.rank()), false)));
      });
  RegisterArithmeticOnNumbers(rules);
  RegisterAssertions(rules);
  for (const std::string_view name :
       {"higher_order::cond", "higher_order::while_loop", "higher_order::scan",
        "higher_order::map_impl", "higher_order::wrap_with_autocast",
        "higher_order::wrap_with_set_grad_enabled"}) {
    rules.Declare(name);
  }
}

}  // namespace opsmith

// TorchScript's operators on numbers, which are those that torch.export calls by other names.

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "builder/ops.h"
#include "lower/script_operators.h"

namespace opsmith {
namespace {

constexpr std::pair<std::string_view, std::string_view> kNumberRules[] = {
    {"add", "operator::add"},
    {"sub", "operator::sub"},
    {"mul", "operator::mul"},
    {"div", "operator::truediv"},
    {"floordiv", "operator::floordiv"},
    {"remainder", "operator::mod"},
    {"neg", "operator::neg"},
    {"eq", "operator::eq"},
    {"ne", "operator::ne"},
    {"lt", "operator::lt"},
    {"le", "operator::le"},
    {"gt", "operator::gt"},
    {"ge", "operator::ge"},
    {"__and__", "operator::and_"},
    {"__or__", "operator::or_"},
    {"__xor__", "operator::xor"},
    {"__lshift__", "operator::lshift"},
    {"__rshift__", "operator::rshift"},
    {"__not__", "torch::sym_not"},
    {"sqrt", "torch::_sym_sqrt"},
    {"floor", "math::floor"},
    {"ceil", "math::ceil"},
    {"Int", "torch::sym_int"},
    {"Float", "torch::sym_float"},
    {"Bool", "operator::truth"}};

// Sizes and scales come from these, so they must be known wherever their operands are.
constexpr std::pair<std::string_view, double (*)(double)> kRealFunctions[] = {
    {"exp", std::exp},     {"log", std::log},     {"log10", std::log10},     {"log1p", std::log1p},
    {"expm1", std::expm1}, {"sin", std::sin},     {"cos", std::cos},         {"tan", std::tan},
    {"tanh", std::tanh},   {"asin", std::asin},   {"acos", std::acos},       {"atan", std::atan},
    {"erf", std::erf},     {"sinh", std::sinh},   {"round", std::nearbyint}, {"cosh", std::cosh},
    {"abs", std::fabs},    {"floor", std::floor}, {"asinh", std::asinh},     {"acosh", std::acosh},
    {"atanh", std::atanh}};

Datum* AsReal(ScriptHeap& heap, const Datum* number) {
  return heap.Apply("torch::sym_float", {number});
}

// Through the rule for tensors, where the operands are not fixed.
Datum* OnReals(ScriptHeap& heap, std::string_view name, const Data& operands) {
  Attributes arguments;
  for (const Datum* operand : operands)
    arguments.push_back({"", heap.Tensor(heap.AsTensor(*AsReal(heap, operand)))->leaf});
  return heap.Apply("aten::item", {heap.CallRule({"aten", name}, arguments)});
}

Datum* RealFunction(ScriptHeap& heap, std::string_view name, Datum* operand) {
  const auto* row =
      std::ranges::find(kRealFunctions, name, [](const auto& each) { return each.first; });
  if (row == std::end(kRealFunctions)) return nullptr;
  const Argument real = heap.Read(*AsReal(heap, operand));
  return real.Is<double>() ? heap.Leaf(row->second(real.AsDouble()))
                           : OnReals(heap, name, {operand});
}

Datum* Fmod(ScriptHeap& heap, Datum* a, Datum* b) {
  const Argument x = heap.Read(*AsReal(heap, a));
  const Argument y = heap.Read(*AsReal(heap, b));
  return x.Is<double>() && y.Is<double>() ? heap.Leaf(std::fmod(x.AsDouble(), y.AsDouble()))
                                          : OnReals(heap, "fmod", {a, b});
}

Datum* CallOnIntegers(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  const auto at = [&](size_t index) { return heap.Read(*call[index]).AsDim(); };
  if (call.Is("__derive_index")) return heap.Leaf(at(1) + at(0) * at(2));
  if (call.Is("__range_length")) return heap.Leaf(Max(CeilDiv(at(1) - at(0), at(2)), 0));
  if (!call.Is("rangelist")) return nullptr;
  Data items;
  for (int64_t i = 0; i < at(0).constant(); ++i) {
    heap.Spend(1);
    items.push_back(heap.Leaf(i));
  }
  return heap.List(items);
}

// The result keeps the operands' kind: a trace computes sizes in 0-d tensors.
Datum* OnTracedSizes(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  if (call.operands.size() != 2 || !call[0]->is_tensor() || call.Optional(2, "out") != nullptr ||
      !call.IsAnyOf({"add", "sub", "rsub", "mul", "div", "floor_divide", "remainder"}))
    return nullptr;
  Dims sizes;
  for (const Datum* operand : call.operands) {
    if (operand->kind != Datum::Kind::kLeaf) return nullptr;
    const Argument content = heap.Read(*operand);
    const auto* tensor = content.If<Value>();
    if (tensor != nullptr && tensor->contents() && tensor->rank() == 0)
      sizes.push_back(tensor->contents()->front());
    if (content.Is<Dim>()) sizes.push_back(content.AsDim());
  }
  if (sizes.size() != 2 || AllConstant(sizes)) return nullptr;
  const Dim a = sizes[0];
  const Dim b = sizes[1];
  const auto tensor = [&](Dim size) { return heap.Tensor(SizeScalar(size)); };
  if (call.Is("div")) {
    const Datum* mode = call.Optional(2, "rounding_mode");
    const bool floors = mode != nullptr && (mode->leaf == Argument("floor") ||
                                            (SurelyLessEqual(0, a) && SurelyLessEqual(0, b)));
    return floors ? tensor(FloorDiv(a, b)) : nullptr;
  }
  if (!call.keywords.empty()) return nullptr;
  if (call.Is("floor_divide")) return tensor(FloorDiv(a, b));
  if (call.Is("remainder")) return tensor(Mod(a, b));
  if (call.Is("mul")) return tensor(a * b);
  return tensor(call.Is("add") ? a + b : call.Is("sub") ? a - b : b - a);
}

}  // namespace

Datum* CallOnNumbers(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  if (call.operands.empty()) return nullptr;
  if (Datum* result = CallOnIntegers(call)) return result;
  if (Datum* result = OnTracedSizes(call)) return result;
  Data operands = call.operands;
  const bool converts = call.IsAnyOf({"Int", "Float", "Bool", "__not__"});
  if (converts && call[0]->is_tensor()) operands[0] = heap.Apply("aten::item", {call[0]});
  if (double real = 0;
      converts && call[0]->is_text() && absl::SimpleAtod(call[0]->leaf.AsText(), &real))
    operands[0] = heap.Leaf(real);
  if (int64_t integer = 0;
      call.Is("Int") && call[0]->is_text() && absl::SimpleAtoi(call[0]->leaf.AsText(), &integer))
    return heap.Leaf(integer);
  for (const Datum* operand : operands) {
    const Value failure = heap.FailureOf(*operand);
    if (failure && (converts || call.target.domain == "prim" || call.Is("floordiv")))
      throw FailedOperand(failure);
  }
  if (!call.keywords.empty() || !std::ranges::all_of(operands, &Datum::is_number)) return nullptr;
  const bool has_real = std::ranges::any_of(operands, &Datum::is_real);
  // Unlike Python's, it floors the rounded quotient: 1.0 // 0.1 is 10.
  if (call.Is("floordiv") && has_real)
    return RealFunction(heap, "floor", heap.Apply("operator::truediv", {call[0], call[1]}));
  // Python's may round up to the divisor, where this gives 0.
  if (call.Is("remainder") && has_real)
    return Fmod(heap, heap.Apply("operator::add", {call[1], Fmod(heap, call[0], call[1])}),
                call[1]);
  if (call.Is("fmod")) return Fmod(heap, call[0], call[1]);
  // Where one is NaN, they give the second operand and Python's the first.
  if (call.IsAnyOf({"min", "max"})) {
    return heap.Apply(call.Is("min") ? "torch::sym_min" : "torch::sym_max",
                      {call[has_real ? 1 : 0], call[has_real ? 0 : 1]});
  }
  for (const auto& [name, rule] : kNumberRules) {
    if (!call.Is(name)) continue;
    return operands.size() == 1 ? heap.Apply(rule, {operands[0]})
                                : heap.Apply(rule, {operands[0], operands[1]});
  }
  if (call.Is("pow")) return heap.Apply("operator::pow", {AsReal(heap, call[0]), call[1]});
  if (call.Is("abs") && !has_real)
    return heap.Apply("torch::sym_max", {call[0], heap.Apply("operator::neg", {call[0]})});
  if (call.Is("fabs")) return RealFunction(heap, "abs", call[0]);
  if (call.Is("divmod") && call[0]->is_real() != call[1]->is_real()) {
    Datum* quotient =
        RealFunction(heap, "floor", heap.Apply("operator::truediv", {call[0], call[1]}));
    return heap.List(
        {quotient,
         heap.Apply("operator::sub", {call[0], heap.Apply("operator::mul", {quotient, call[1]})})});
  }
  if (call.Is("divmod")) {
    return heap.List({heap.Apply("operator::floordiv", {call[0], call[1]}),
                      heap.Apply("operator::mod", {call[0], call[1]})});
  }
  if (call.Is("log") && operands.size() == 2) {
    return heap.Apply("operator::truediv",
                      {RealFunction(heap, "log", call[0]), RealFunction(heap, "log", call[1])});
  }
  if (call.IsAnyOf({"atan2", "copysign", "isnan", "isinf", "isfinite"}))
    return OnReals(heap, call.target.name, operands);
  if (call.IsAnyOf(
          {"gcd", "ldexp", "frexp", "erfc", "lgamma", "deg2rad", "rad2deg", "angle", "polar"}))
    Refuse("it is supported on tensors, but not on Python's numbers");
  return operands.size() == 1 ? RealFunction(heap, call.target.name, call[0]) : nullptr;
}

}  // namespace opsmith

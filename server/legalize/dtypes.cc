#include "legalize/dtypes.h"

#include <algorithm>
#include <ranges>

#include "builder/ops.h"
#include "legalize/kernel_gaps.h"

namespace opsmith {
namespace {

using enum DType;

// These only move, compare or pick elements, so any dtype that holds the same values will do.
constexpr std::string_view kSelecting[] = {"Abs",
                                           "ArgMax",
                                           "ArgMin",
                                           "Clip",
                                           "Concat",
                                           "Equal",
                                           "Expand",
                                           "Flatten",
                                           "Gather",
                                           "GatherElements",
                                           "GatherND",
                                           "Greater",
                                           "GreaterOrEqual",
                                           "Less",
                                           "LessOrEqual",
                                           "Max",
                                           "MaxPool",
                                           "Min",
                                           "NonZero",
                                           "Pad",
                                           "ReduceMax",
                                           "ReduceMin",
                                           "Relu",
                                           "Reshape",
                                           "Sign",
                                           "Slice",
                                           "Split",
                                           "Squeeze",
                                           "Tile",
                                           "TopK",
                                           "Transpose",
                                           "Trilu",
                                           "Unsqueeze",
                                           "Where"};
// On wider integers these give the same low bits.
constexpr std::string_view kWrapping[] = {"Add",        "CumSum",    "Div", "Gemm", "MatMul",
                                          "Mod",        "Mul",       "Neg", "Pow",  "Range",
                                          "ReduceProd", "ReduceSum", "Sub"};

absl::InlinedVector<DType, 4> WiderDTypes(const Call& call, DType dtype) {
  if (IsHalf(dtype)) return {kFloat32};
  const bool selects = std::ranges::contains(kSelecting, call.schema->name);
  if (IsFloat(dtype) || ByteSize(dtype) == 8 ||
      (!selects && !std::ranges::contains(kWrapping, call.schema->name)))
    return {};
  absl::InlinedVector<DType, 4> wider = {kInt64};
  if (ByteSize(dtype) < 4) wider.insert(wider.begin(), kInt32);
  if (selects && ByteSize(dtype) < 4) wider.push_back(kFloat32);
  if (selects && ByteSize(dtype) == 4 && !call.Is("Clip")) wider.push_back(kFloat64);
  return wider;
}

// Old opsets have these for floats alone. Selecting by a comparison keeps all 64 bits.
Value ByComparison(const Call& call) {
  const auto pick = [](Value a, Value b, bool larger) {
    return Where(larger ? Greater(a, b) : Less(a, b), a, b);
  };
  Value x = call.input(0);
  if (call.Is("Relu")) return pick(x, Like(x, 0), true);
  if (!call.Is("Max") && !call.Is("Min") && !call.Is("Clip")) return {};
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (call.inputs[i]) x = pick(x, call.inputs[i], call.Is("Clip") ? i == 1 : call.Is("Max"));
  }
  return x;
}

// Rounding an integer to float64 cannot move it past a number that is well within float64's digits.
bool OrdersAgainstSmallNumber(const Call& call) {
  return (call.Is("Less") || call.Is("Greater")) && std::ranges::any_of(call.inputs, [](Value x) {
           const std::optional<double> number = FixedNumber(x);
           return number && *number > -0x1p53 && *number < 0x1p53;
         });
}

// Where two 64-bit integers round to the same float64, their difference is small and decides.
Value LessAsFloats(Value a, Value b) {
  const Value rough_a = Cast(a, kFloat64);
  const Value rough_b = Cast(b, kFloat64);
  return Or(Less(rough_a, rough_b),
            And(Not(Greater(rough_a, rough_b)), Less(Cast(a, kInt64) - Cast(b, kInt64), 0)));
}

// The extreme of no elements is that of the wider dtype, and must become that of the call's own.
Value WithinRange(const Call& call, Value extreme) {
  const Value x = call.input(0);
  if (x.type().shape && SurelyLess(0, x.size())) return extreme;
  const int64_t levels = x.dtype() == kBool ? 2 : int64_t{1} << (8 * ByteSize(x.dtype()));
  const int64_t lowest = x.dtype() == kBool || IsUnsigned(x.dtype()) ? 0 : -levels / 2;
  return call.Is("ReduceMax") ? Op("Max", {extreme, Like(extreme, lowest)})
                              : Op("Min", {extreme, Like(extreme, lowest + levels - 1)});
}

std::optional<Values> Widen(const Call& call, const OutputFacts& facts,
                            const OnnxSchema::Parameter& parameter, DType dtype) {
  if (!IsFloat(dtype)) {
    if (const Value result = ByComparison(call)) return Values{result};
  }
  if (call.Is("Equal") &&
      IsFloat(dtype)) {  // Old opsets compare floats by order alone, and NaN has none.
    const Value a = call.input(0);
    const Value b = call.input(1);
    return Values{
        And(Not(Or(Less(a, b), Greater(a, b))), Not(Or(Op("IsNaN", {a}), Op("IsNaN", {b}))))};
  }
  auto wider = WiderDTypes(call, dtype);
  if (OrdersAgainstSmallNumber(call)) wider.push_back(kFloat64);
  if (wider.empty() && call.Is("Less")) return Values{LessAsFloats(call.input(0), call.input(1))};
  if (wider.empty() && call.Is("Greater"))
    return Values{LessAsFloats(call.input(1), call.input(0))};
  const auto* usable = std::ranges::find_if(wider, [&](DType candidate) {
    return parameter.Admits(candidate) && !LacksKernel(*call.schema, parameter, candidate);
  });
  if (usable == wider.end() || call.Is("Cast") || call.Is("BitCast") || parameter.group.empty())
    return std::nullopt;
  Call widened = call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i] && call.schema->input(i).group == parameter.group)
      widened.inputs[i] = Cast(call.inputs[i], *usable);
  }
  Values results = Builder::Current().Emit(std::move(widened));
  if (!IsFloat(dtype) && call.IsAnyOf("ReduceMax ReduceMin"))
    results[0] = WithinRange(call, results[0]);
  for (auto [result, wanted] : std::views::zip(results, facts))
    result = Cast(result, wanted.type.dtype);
  return results;
}

// What the IR has no dtype for is left to the checker.
bool Passes(const OnnxSchema::Parameter& parameter, DType dtype) {
  return dtype == kUnknown || parameter.dtypes == 0 || parameter.Admits(dtype);
}

}  // namespace

std::optional<Values> ChangeDTypes(const Call& call, const OutputFacts& facts,
                                   bool close_kernel_gaps) {
  const OnnxSchema& schema = *call.schema;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i]) continue;
    const DType dtype = call.inputs[i].dtype();
    const bool is_legal = Passes(schema.input(i), dtype);
    // A bfloat16 model is meant for another provider, which casts would only slow down.
    if (is_legal &&
        (!close_kernel_gaps || IsFloat(dtype) || !LacksKernel(schema, schema.input(i), dtype)))
      continue;
    if (std::optional<Values> results = Widen(call, facts, schema.input(i), dtype)) return results;
    if (!is_legal) Refuse("{}-{} does not take {}", schema.name, schema.version, Name(dtype));
  }
  for (size_t i = 0; i < facts.size(); ++i) {
    if (!Passes(schema.output(i), facts[i].type.dtype))
      Refuse("{}-{} does not give {}", schema.name, schema.version, Name(facts[i].type.dtype));
  }
  return std::nullopt;
}

}  // namespace opsmith

// Running totals, differences and integrals along an axis.

#include <ranges>

#include "builder/builder.h"
#include "builder/loops.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

using Combiner = absl::FunctionRef<Values(const Values& earlier, const Values& later)>;

// Each round doubles how far back an element reaches.
Values Accumulate(const Values& start, int64_t axis, Combiner combine) {
  const Value x = start.front();
  if (x.rank() == 0) return start;
  const Value here = Iota(x.dim(axis));
  return ForDoublings(x.dim(axis), start, [&](Value distance, const Values& later) {
    const Value exists = Greater(here - distance, -1);
    Values earlier;
    for (const Value each : later)
      earlier.push_back(
          Gather(each, axis, AssumeNonNegative((here - distance) * Cast(exists, DType::kInt64))));
    Values joined = combine(earlier, later);
    for (auto [each, old] : std::views::zip(joined, later))
      each = Where(AlongAxis(exists, axis, x.rank()), each, old);
    return joined;
  });
}

// The last of equal elements wins, and so does the last NaN.
Values CumExtreme(Value x, Axis axis, std::string_view beats) {
  const Value positions = x.rank() == 0
                              ? SizeScalar(0)
                              : Expand(AlongAxis(Iota(x.dim(axis)), axis, x.rank()), x.shape());
  return Accumulate({x, positions}, axis, [&](const Values& earlier, const Values& later) {
    const Value wins = Or(Op(beats, {later[0], earlier[0]}), IsNaN(later[0]));
    return Values{Where(wins, later[0], earlier[0]), Where(wins, later[1], earlier[1])};
  });
}

Value LogCumSumExp(Value self, Axis axis) {
  return InFloat(self, [&](Value x) {
    return Accumulate(
               {x}, axis,
               [](const Values& a, const Values& b) { return Values{LogAddExp(a[0], b[0])}; })
        .front();
  });
}

Value Later(Value x, int64_t axis) { return Slice(x, axis, 1, kEnd); }

Value Earlier(Value x, int64_t axis) { return Slice(x, axis, 0, -1); }

Value Diff(Value x, int64_t order, Axis axis, Value before, Value after) {
  if (order > kMaxResults) Refuse(Code::kLimitExceeded, "its order is over {}", kMaxResults);
  if (order == 0) return x;
  Values parts = {before, x, after};
  absl::erase_if(parts, [](Value part) { return !part; });
  x = Cat(parts, axis);
  for (int64_t i = 0; i < order; ++i)
    x = Op(x.dtype() == DType::kBool ? "Xor" : "Sub", {Later(x, axis), Earlier(x, axis)});
  return x;
}

// `spacing` is the samples' positions, or the number between them.
Value Trapezoids(Value y, Operand spacing, Axis axis) {
  const DType dtype = FloatType(ResultType({y, spacing}));
  Value widths = spacing.Is<Value>() ? spacing.AsValue()
                                     : ToTensor(spacing, PromoteTypes(dtype, DType::kFloat32));
  if (spacing.Is<Value>()) {
    widths = widths.rank() == 1 ? AlongAxis(widths, axis, y.rank()) : widths;
    widths = Later(WithRank(widths, y.rank()), axis) - Earlier(WithRank(widths, y.rank()), axis);
  }
  const Value heights = Widened(Cast(y, dtype));
  return Cast((Later(heights, axis) + Earlier(heights, axis)) * Cast(widths, heights.dtype()) / 2,
              dtype);
}

Value Trapezoid(Value y, Operand spacing, Axis axis) {
  return Sum(Trapezoids(y, spacing, axis), Ints{axis}, false);
}

Value CumulativeTrapezoid(Value y, Operand spacing, Axis axis) {
  return CumSum(Trapezoids(y, spacing, axis), axis);
}

Value Derivative(Value x, int64_t axis, double spacing, int64_t edge_order) {
  Require(edge_order == 1 || edge_order == 2, "its edge_order must be 1 or 2");
  const auto at = [&](int64_t i) { return Slice(x, axis, i, i == -1 ? kEnd : i + 1); };
  const auto real = [&](int64_t i) { return ToFloat(at(i)); };
  // Integers are subtracted first, since a float may not hold them.
  const Value inner = ToFloat(Slice(x, axis, 2, kEnd) - Slice(x, axis, 0, -2)) / 2;
  const Value first =
      edge_order == 1 ? ToFloat(at(1) - at(0)) : real(1) * 2 - real(0) * 1.5 - real(2) * 0.5;
  const Value last =
      edge_order == 1 ? ToFloat(at(-1) - at(-2)) : real(-1) * 1.5 - real(-2) * 2 + real(-3) * 0.5;
  return WithShape(Cast(Widened(Concat({first, inner, last}, axis)) / spacing, inner.dtype()),
                   x.shape());
}

Values Gradient(Value x, Operand spacing, Operand given, int64_t edge_order) {
  const Ints axes = given.is_none()   ? AxisRange(0, x.rank())
                    : given.Is<Dim>() ? Ints{given.AsInt()}
                                      : given.AsInts();
  const auto* spacings = spacing.If<Argument::List>();
  Require(spacings == nullptr || spacings->size() == axes.size(),
          "it needs a spacing for each axis");
  Values results;
  for (const int64_t axis : axes) {
    const Argument& own = spacings == nullptr ? spacing : (*spacings)[results.size()];
    results.push_back(Derivative(x, axis, own.is_none() ? 1 : own.AsDouble(), edge_order));
  }
  return results;
}

}  // namespace

Value CumSum(Value x, Axis axis, OptionalDType dtype) {
  x = Summable(x, dtype);
  return x.rank() == 0 ? x : Op("CumSum", {x, SizeScalar(axis.index)});
}

Value CumProd(Value x, Axis axis, OptionalDType dtype) {
  x = Summable(x, dtype);
  if (x.rank() == 0) return x;
  return Builder::Current()
      .Emit({FindSchema("CumProd", kMaxOpset), {x, SizeScalar(axis.index)}})
      .front();
}

void RegisterCumulative(AtenRules& rules) {
  rules.Add("aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", CumSum);
  rules.Add("aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", CumProd);
  rules.Add(
      "aten::cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)",
      +[](Value x, Axis axis) { return CumExtreme(x, axis, "GreaterOrEqual"); });
  rules.Add(
      "aten::cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)",
      +[](Value x, Axis axis) { return CumExtreme(x, axis, "LessOrEqual"); });
  rules.Add("aten::logcumsumexp(Tensor self, int dim) -> Tensor", LogCumSumExp);
  rules.Add(
      "aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> "
      "Tensor",
      Diff);
  rules.Add("aten::trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", Trapezoid);
  rules.Add("aten::trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor", Trapezoid);
  rules.Add("aten::cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
            CumulativeTrapezoid);
  rules.Add("aten::cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor",
            CumulativeTrapezoid);
  rules.Add(
      "aten::gradient.scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None, int "
      "edge_order=1) -> Tensor[]",
      Gradient);
  rules.Add(
      "aten::gradient.scalararray(Tensor self, *, Scalar spacing, int[] dim, int edge_order=1) -> "
      "Tensor[]",
      Gradient);
  rules.Add(
      "aten::gradient.scalarrayint(Tensor self, *, Scalar[] spacing, int? dim=None, int "
      "edge_order=1) -> Tensor[]",
      Gradient);
  rules.Add(
      "aten::gradient.scalarrayarray(Tensor self, *, Scalar[] spacing, int[] dim, int "
      "edge_order=1) -> Tensor[]",
      Gradient);
  rules.Add(
      "aten::gradient.array(Tensor self, *, int[] dim, int edge_order=1) -> Tensor[]",
      [](Value x, Operand axes, int64_t edge_order) { return Gradient(x, {}, axes, edge_order); });
}

}  // namespace opsmith

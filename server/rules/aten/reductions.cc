#include "rules/aten/common.h"

namespace opsmith {
namespace {

Dim CountOf(Value x, const Ints& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return count;
}

Value Variance(Value x, OptionalAxes given, std::optional<double> correction, bool keep) {
  const Ints axes = ReducedAxes(x, given);
  const Value wide = Widened(x);
  const Value deviation = wide - Reduce("ReduceMean", wide, axes, true);
  const Value freedom =
      Op("Relu", {ToTensor(CountOf(x, axes), wide.dtype()) - correction.value_or(1)});
  return Reduce("ReduceSum", deviation * deviation, axes, keep) / freedom;
}

Value Prod(Value self, std::optional<Axis> axis, bool keep, OptionalDType dtype) {
  const Value x = Summable(self, dtype);
  const Ints axes = axis ? AxesOf(x, {*axis}) : AxisRange(0, x.rank());
  if (x.dtype() == DType::kBool) return Not(Any(Not(x), axes, keep));
  return Reduce("ReduceProd", x, axes, keep);
}

Value NanSum(Value x, OptionalAxes axes, bool keep, OptionalDType dtype) {
  return Sum(IsFloat(x.dtype()) ? Where(IsNaN(x), 0, x) : x, axes, keep, dtype);
}

Value NanMean(Value x, OptionalAxes axes, bool keep, OptionalDType dtype) {
  const Value sum = NanSum(x, axes, keep, dtype);
  return Cast(Widened(sum) / Sum(Not(IsNaN(x)), axes, keep, Widened(sum).dtype()), sum.dtype());
}

// Runtimes' own ReduceLogSumExp differs on infinities.
Value LogSumExp(Value self, const Ints& given, bool keep) {
  return InFloat(self, [&](Value x) {
    const Ints axes = ReducedAxes(x, given);
    const Value largest = Reduce("ReduceMax", x, axes, true);
    const Value shift = Where(Less(Abs(largest), kInfinity), largest, 0);
    const Value result = Log(Reduce("ReduceSum", Exp(x - shift), axes, true)) + shift;
    return keep ? result : Squeeze(result, axes);
  });
}

Values MinAndMax(Value x, std::optional<int64_t> axis, bool keep) {
  const Ints axes = axis ? Ints{*axis} : Ints();
  return {Extreme("ReduceMin", x, axes, keep), Extreme("ReduceMax", x, axes, keep)};
}

Value CountNonZero(Value x, const Ints& axes) { return Sum(Cast(x, DType::kBool), axes, false); }

Value SumToSize(Value x, const Dims& shape) {
  const int64_t extra = x.rank() - std::ssize(shape);
  Require(extra >= 0, "its size has more axes than its input");
  Ints axes = AxisRange(0, extra);
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == 1 && x.dim(extra + i) != 1) axes.push_back(extra + i);
  }
  if (axes.empty() && !shape.empty()) return x;  // With its own dtype.
  return Reshape(Reduce("ReduceSum", Summable(x, {}), axes, true), shape);
}

Value Trace(Value x) { return Sum(Diagonal(x, 0, Axis(0), Axis(1)), std::nullopt, false); }

void RegisterExtremes(AtenRules& rules, std::string_view name, std::string_view reduce,
                      std::string_view find) {
  const auto add = [&](std::format_string<const std::string_view&> schema, const auto& rule) {
    rules.Add(rules.Keep(Format(schema, name)), rule);
  };
  add("aten::{}(Tensor self) -> Tensor",
      [reduce](Value x) { return Extreme(reduce, x, std::nullopt, false); });
  add("aten::a{}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor",
      [reduce](Value x, const Ints& axes, bool keep) { return Extreme(reduce, x, axes, keep); });
  add("aten::arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor",
      [find](Value x, std::optional<Axis> axis, bool keep) {
        return ArgExtreme(find, x, axis, keep);
      });
  add("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      [reduce, find](Value x, Axis axis, bool keep) {
        return Values{Extreme(reduce, x, Ints{axis}, keep), ArgExtreme(find, x, axis, keep)};
      });
}

void RegisterQuantifier(AtenRules& rules, std::string_view name) {
  const auto quantify = [all = name == "all"](Value x, OptionalAxes given, bool keep) {
    const Ints axes = given ? AxesOf(x, *given) : AxisRange(0, x.rank());
    const Value holds = all ? Not(Any(Not(Cast(x, DType::kBool)), axes, keep)) : Any(x, axes, keep);
    return x.dtype() == DType::kUInt8 ? Cast(holds, DType::kUInt8) : holds;
  };
  const auto add = [&](std::format_string<const std::string_view&> schema, const auto& rule) {
    rules.Add(rules.Keep(Format(schema, name)), rule);
  };
  add("aten::{}(Tensor self) -> Tensor",
      [quantify](Value x) { return quantify(x, std::nullopt, false); });
  add("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor",
      [quantify](Value x, int64_t axis, bool keep) { return quantify(x, Ints{axis}, keep); });
  add("aten::{}.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", quantify);
}

// With `_mean` in its name, it also gives the mean.
void RegisterSpread(AtenRules& rules, std::string_view name) {
  const auto spread = [name](Value x, OptionalAxes axes, std::optional<double> correction,
                             bool keep) {
    const Value variance = Variance(x, axes, correction, keep);
    const Value result = Cast(name.starts_with("std") ? Sqrt(variance) : variance, x.dtype());
    return name.ends_with("_mean") ? Argument(Values{result, Mean(x, axes, keep)}) : result;
  };
  const auto add = [&](std::string_view overload, const auto& rule) {
    rules.Add(rules.Keep(Format("aten::{}{} -> {}", name, overload,
                                name.ends_with("_mean") ? "(Tensor, Tensor)" : "Tensor")),
              rule);
  };
  add("(Tensor self, bool unbiased=True)", [spread](Value x, bool unbiased) {
    return spread(x, std::nullopt, unbiased ? 1 : 0, false);
  });
  add(".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)",
      [spread](Value x, OptionalAxes axes, bool unbiased, bool keep) {
        return spread(x, axes, unbiased ? 1 : 0, keep);
      });
  add(".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
      spread);
}

}  // namespace

Ints ReducedAxes(Value x, OptionalAxes axes) {
  return axes && !axes->empty() ? AxesOf(x, *axes) : AxisRange(0, x.rank());
}

Value Summable(Value x, OptionalDType dtype) {
  return Cast(x, dtype.value_or(IsFloat(x.dtype()) ? x.dtype() : DType::kInt64));
}

Value Sum(Value x, OptionalAxes axes, bool keep, OptionalDType dtype) {
  if (dtype == DType::kBool) return Any(x, ReducedAxes(x, axes), keep);
  return Reduce("ReduceSum", Summable(x, dtype), ReducedAxes(x, axes), keep);
}

Value Mean(Value x, OptionalAxes given, bool keep, OptionalDType dtype) {
  x = Cast(x, dtype.value_or(x.dtype()));
  Require(IsFloat(x.dtype()), "it needs a float tensor or a float dtype");
  const Ints axes = ReducedAxes(x, given);
  if (SurelyLess(0, CountOf(x, axes))) return Reduce("ReduceMean", x, axes, keep);
  // The mean of nothing is NaN, which ONNX leaves open.
  const Value sum = Reduce("ReduceSum", Widened(x), axes, keep);
  return Cast(sum / ToTensor(CountOf(x, axes), sum.dtype()), x.dtype());
}

Value Any(Value x, const Ints& axes, bool keep) {
  const Value hits = Reduce("ReduceSum", Cast(Cast(x, DType::kBool), DType::kFloat32), axes, keep);
  return Greater(hits, 0);
}

// ONNX leaves it to the runtime whether an extreme passes over NaN. Torch's never does.
Value Extreme(std::string_view op, Value x, OptionalAxes given, bool keep) {
  const Ints axes = ReducedAxes(x, given);
  if (x.dtype() == DType::kInt64) {  // ONNX Runtime reduces it wrongly from 2^31 up.
    for (const int64_t axis : axes) {
      x = Op("GatherElements",
             {x, Op(op == "ReduceMax" ? "ArgMax" : "ArgMin", {x}, {{"axis", axis}})},
             {{"axis", axis}});
    }
    return keep ? x : Squeeze(x, axes);
  }
  const Value extreme = Reduce(op, x, axes, keep);
  return IsFloat(x.dtype()) && !axes.empty()
             ? Where(Any(IsNaN(x), axes, keep), Like(x, kNaN), extreme)
             : extreme;
}

Value ArgExtreme(std::string_view op, Value x, std::optional<Axis> axis, bool keep,
                 bool last_nan_wins) {
  if (!axis || x.rank() == 0)
    return Reshape(ArgExtreme(op, Flat(x), Axis(0), false, last_nan_wins),
                   Dims(keep ? x.rank() : 0, 1));
  Attributes along = {{"axis", *axis}, {"keepdims", keep}};
  const Value position = Op(op, {x}, along);
  if (!IsFloat(x.dtype())) return position;
  if (last_nan_wins) along.push_back({"select_last_index", 1});
  return AssumeNonNegative(Where(Any(IsNaN(x), {*axis}, keep),
                                 Op("ArgMax", {Cast(IsNaN(x), DType::kFloat32)}, along), position));
}

void RegisterReductions(AtenRules& rules) {
  rules.Add("aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
            [](Value x, OptionalDType dtype) { return Sum(x, std::nullopt, false, dtype); });
  rules.Add(
      "aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? "
      "dtype=None) -> Tensor",
      Sum);
  rules.Add("aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
            [](Value x, OptionalDType dtype) { return Mean(x, std::nullopt, false, dtype); });
  rules.Add(
      "aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> "
      "Tensor",
      Mean);
  rules.Add("aten::prod(Tensor self, *, ScalarType? dtype=None) -> Tensor",
            [](Value x, OptionalDType dtype) { return Prod(x, std::nullopt, false, dtype); });
  rules.Add(
      "aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> "
      "Tensor",
      Prod);
  rules.Add(
      "aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor",
      NanSum);
  rules.Add(
      "aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor",
      NanMean);
  rules.Add("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", LogSumExp);
  rules.Add(
      "aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor "
      "max)",
      MinAndMax);
  rules.Add("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor", CountNonZero);
  rules.Add("aten::count_nonzero(Tensor self, int? dim=None) -> Tensor",
            [](Value x, std::optional<int64_t> axis) {
              return CountNonZero(x, axis ? Ints{*axis} : Ints());
            });
  rules.Add("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", SumToSize, kMaybeView);
  rules.Add("aten::trace(Tensor self) -> Tensor", Trace);
  RegisterExtremes(rules, "max", "ReduceMax", "ArgMax");
  RegisterExtremes(rules, "min", "ReduceMin", "ArgMin");
  RegisterQuantifier(rules, "any");
  RegisterQuantifier(rules, "all");
  for (const std::string_view name : {"var", "std", "var_mean", "std_mean"})
    RegisterSpread(rules, name);
}

}  // namespace opsmith

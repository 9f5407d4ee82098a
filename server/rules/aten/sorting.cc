// Order: sorting, ranks, searching, and distinct elements.

#include "builder/loops.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

using enum DType;

// Equal elements keep their order.
Values TopK(Value self, Dim count, Axis axis, bool largest, bool /*sorted*/) {
  if (self.rank() == 0) return {self, SizeScalar(0)};
  const Dims shape = Replaced(self.shape(), axis, count);
  if (Product(shape) == 0) return {Full(shape, 0, self.dtype()), Full(shape, 0, kInt64)};
  // ONNX Runtime divides by the other sizes, so one that may be 0 gets a spare element.
  Dims spare(2 * self.rank(), 0);
  for (int64_t i = 0; i < self.rank(); ++i)
    spare[self.rank() + i] = i != axis && !SurelyLess(0, self.dim(i)) ? 1 : 0;
  const auto top = [&](Value keys) {
    Values results = Ops("TopK", 2, {Pad(keys, spare), SizeVector({count})},
                         {{"axis", axis}, {"largest", largest}});
    for (Value& result : results) {
      for (int64_t i = 0; i < self.rank(); ++i) {
        if (spare[self.rank() + i] == 1) result = Slice(result, i, 0, -1);
      }
      result = WithShape(result, shape);
    }
    return results;
  };
  const auto results = [&](Value indices) {
    indices = AssumeNonNegative(indices);
    return Values{TakeAlong(self, axis, indices), indices};
  };
  if (!IsFloat(self.dtype())) return results(top(self)[1]);
  // To torch, NaN is above infinity, and ONNX leaves it open. No float is free to stand for it, so
  // it ties with infinity, and a second ranking orders those two.
  const Value x = Widened(self);
  const Value keys = Where(IsNaN(x), kInfinity, x);
  const Values extremes =
      top(Cast(IsNaN(x), kFloat32) + Cast(Greater(keys, LargestFloat(x.dtype())), kFloat32));
  return results(Where(Greater(extremes[0], 0), extremes[1], top(keys)[1]));
}

Values StableSort(Value self, Operand /*stable*/, Axis axis, bool descending) {
  return Sort(self, axis, descending);
}

// The elements at `rank` in sorted order, which has length 1 along `axis`, and their indices.
Values AtRank(Value self, Axis axis, Value rank, bool keep) {
  if (self.rank() == 0) return {self, SizeScalar(0)};
  Values results = Sort(self, axis, false);
  for (Value& result : results) {
    result = TakeAlong(result, axis, Expand(rank, Replaced(self.shape(), axis, 1)));
    if (!keep) result = Squeeze(result, {axis});
  }
  return results;
}

Values KthValue(Value self, Dim k, Axis axis, bool keep) {
  return AtRank(self, axis, SizeScalar(k - 1), keep);
}

Value CountNumbers(Value x, int64_t axis) { return Sum(Not(IsNaN(x)), Ints{axis}, true); }

// The lower of two middle elements. Unless NaN is skipped, the first one wins.
template <bool kSkipsNaN>
Value MedianRank(Value self, Axis axis) {
  const Value numbers = CountNumbers(self, axis);
  const Value middle = (numbers - 1) / 2;
  return kSkipsNaN ? middle
                   : Where(Less(numbers, SizeScalar(AtLeast1D(self).dim(axis))), numbers, middle);
}

template <bool kSkipsNaN>
Values Median(Value self, Axis axis, bool keep) {
  return AtRank(self, axis, MedianRank<kSkipsNaN>(self, axis), keep);
}

Value SortedLast(DType dtype) {
  if (IsFloat(dtype)) return Scalar(dtype, kNaN);
  return Scalar(dtype, UINT64_MAX >> (64 - (8 * ByteSize(dtype)) + (IsUnsigned(dtype) ? 0 : 1)));
}

// That of no elements is NaN.
template <bool kSkipsNaN>
Value MedianOfAll(Value self) {
  if (self.size() == 0) return Like(self, kNaN);
  const Value x = Flat(self);
  const bool may_be_empty = !SurelyLess(0, x.size());
  return AtRank(may_be_empty ? Concat({x, Expand(SortedLast(x.dtype()), {1})}, 0) : x, Axis(0),
                MedianRank<kSkipsNaN>(x, Axis(0)), false)
      .front();
}

// The smallest of the most frequent elements, at its last index.
Values Mode(Value self, Axis axis, bool keep) {
  if (self.rank() == 0) return {self, SizeScalar(0)};
  const Value sorted = MoveAxis(Sort(self, axis, false).front(), axis, -1);
  const Value run = Iota(self.dim(axis)) - SearchSorted(sorted, sorted, false);
  return AtRank(self, axis, MoveAxis(Op("ArgMax", {run}, {{"axis", run.rank() - 1}}), -1, axis),
                keep);
}

template <bool kSkipsNaN>
Value Quantile(Value self, Operand shares, std::optional<Axis> axis, bool keep,
               std::string_view interpolation) {
  const Value x = axis ? MoveAxis(AtLeast1D(self), *axis, -1) : Flat(self);
  const Value q = ToTensor(shares, x.dtype());
  const Value numbers = Cast(CountNumbers(x, -1), x.dtype());
  const Value last = SizeLike(x, x.dim(-1) - 1);
  const Value exact = kSkipsNaN ? Flat(q) * Op("Relu", {numbers - 1})
                                : Where(Greater(numbers, last), Flat(q) * last, last);
  const Value sorted = Sort(x, Axis(x.rank() - 1), false).front();
  const auto at = [&](std::string_view rounding) {
    return TakeAlong(sorted, -1, AssumeNonNegative(Cast(Op(rounding, {exact}), kInt64)));
  };
  Value result;
  if (interpolation == "linear") result = Lerp(at("Floor"), at("Ceil"), exact - Floor(exact));
  if (interpolation == "midpoint") result = Lerp(at("Floor"), at("Ceil"), 0.5);
  if (interpolation == "lower" || interpolation == "higher")
    result = at(interpolation == "lower" ? "Floor" : "Ceil");
  if (interpolation == "nearest") result = at("Round");
  Require(static_cast<bool>(result), "'{}' is not an interpolation", interpolation);
  Dims shape = Before(x.shape(), -1);
  if (keep)
    shape = axis && self.rank() > 0 ? Replaced(self.shape(), *axis, 1) : Dims(self.rank(), 1);
  return Reshape(MoveAxis(result, -1, 0), Joined(q.shape(), shape));
}

Value Search(Value sorted, Operand values, bool narrow, bool right,
             std::optional<std::string_view> side, Value order) {
  const DType dtype = ResultType({sorted, values});
  if (order) sorted = TakeAlong(sorted, -1, AssumeNonNegative(order));
  return Cast(SearchSorted(Cast(sorted, dtype), ToTensor(values, dtype), right || side == "right"),
              narrow ? kInt32 : kInt64);
}

Value Bucketize(Operand values, Value boundaries, bool narrow, bool right) {
  return Search(boundaries, values, narrow, right, {}, {});
}

// The first of each run of equal slices, the run of each slice, and the runs' lengths.
Values Runs(Value x, int64_t axis) {
  const Dim length = x.dim(axis);
  const Value rows = MoveAxis(x, axis, 0);
  const Value differs = Any(Not(Equal(Slice(rows, 0, 1, kEnd), Slice(rows, 0, 0, -1))),
                            AxisRange(1, x.rank()), false);
  const Value starts_run =
      WithShape(Concat({Full({Min(length, 1)}, true, kBool), differs}, 0), {length});
  const Value starts = Squeeze(Op("NonZero", {starts_run}), {0});
  const Value ends =
      WithShape(Slice(Concat({starts, SizeVector({length})}, 0), 0, 1, kEnd), starts.shape());
  return {Gather(x, axis, starts), CumSum(starts_run, Axis(0)) - 1, ends - starts};
}

// Torch's results that were not asked for have no meaning.
Values Asked(const Values& results, bool inverse, bool counts) {
  return {results[0], inverse ? results[1] : Auxiliary(), counts ? results[2] : Auxiliary()};
}

Values UniqueConsecutive(Value x, bool inverse, bool counts, std::optional<Axis> axis) {
  Values results = axis ? Runs(x, *axis) : Runs(Flat(x), 0);
  if (!axis) results[1] = Reshape(results[1], x.shape());
  return Asked(results, inverse, counts);
}

Values Unique(Value x, bool /*sorted*/, bool inverse, bool counts) {
  const Values sorted = Sort(Flat(x), Axis(0), false);
  Values results = Runs(sorted[0], 0);
  results[1] = Reshape(ScatterRows(results[1], 0, sorted[1], results[1], "none"), x.shape());
  return Asked(results, inverse, counts);
}

// Stable sorts by each column, from the last to the first, order the slices as torch does.
Values UniqueSlices(Value x, Axis axis, bool /*sorted*/, bool inverse, bool counts) {
  const Value rows = MoveAxis(x, axis, 0);
  const Dim width = Product(From(rows.shape(), 1));
  const Value table = Reshape(rows, {rows.dim(0), width});
  const Value order =
      Iterate(width, {Iota(rows.dim(0))}, [&](Value step, const Values& now) {
        const Value keys = Gather(Gather(table, 1, AssumeNonNegative(SizeScalar(width - 1) - step)),
                                  0, AssumeNonNegative(now[0]));
        return Values{Gather(now[0], 0, Sort(keys, Axis(0), false)[1])};
      }).front();
  Values results = Runs(Gather(x, axis, AssumeNonNegative(order)), axis);
  results[1] = ScatterRows(results[1], 0, order, results[1], "none");
  return Asked(results, inverse, counts);
}

Value BinCount(Value x, Value weights, Dim fewest) {
  const Value bins = Concat({Cast(x, kInt64) + 1, SizeVector({fewest})}, 0);
  const Dim count = ToDim(AssumeNonNegative(Extreme("ReduceMax", bins, {}, false)));
  const Value terms = weights ? Cast(weights, weights.dtype() == kFloat32 ? kFloat32 : kFloat64)
                              : Full(x.shape(), 1, kInt64);
  return ScatterRows(Full({count}, 0, terms.dtype()), 0, AssumeNonNegative(Cast(x, kInt64)), terms,
                     "add");
}

// Equal bounds stand for the data's own.
Value Histogram(Value self, int64_t bins, double lowest, double highest) {
  Require(bins > 0, "it needs at least one bin");
  const Value x = Flat(self);
  if (IsHalf(self.dtype()))
    Refuse("torch rounds its edges to half precision; cast the input to float32");
  if (x.size() == 0) return Full({bins}, 0, self.dtype());
  Value low = lowest == highest ? Extreme("ReduceMin", x, {}, false) : Like(x, lowest);
  Value high = lowest == highest ? Extreme("ReduceMax", x, {}, false) : Like(x, highest);
  const Value margin = Cast(Equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;
  const Value counted = And(Op("GreaterOrEqual", {x, low}), Op("LessOrEqual", {x, high}));
  const Value position = Where(Greater(high, low), (x - low) * bins / (high - low), bins / 2);
  const Value bin = Where(counted, Clamp(position, 0, bins - 1), 0);
  return Cast(ScatterRows(Full({bins}, 0, x.dtype()), 0, AssumeNonNegative(Cast(bin, kInt64)),
                          Cast(counted, x.dtype()), "add"),
              self.dtype());
}

}  // namespace

Values Sort(Value self, Axis axis, bool descending) {
  return TopK(self, AtLeast1D(self).dim(axis), axis, descending, true);
}

// The same probes as torch's binary search, so that a NaN ends it in the same place.
Value SearchSorted(Value sorted, Value values, bool right) {
  const Dim length = sorted.dim(-1);
  const Value none = Full(values.shape(), 0, kInt64);
  if (length == 0 || values.size() == 0) return none;
  // A search that has ended still probes the first element.
  if (!SurelyLess(0, length))
    sorted = Concat({sorted, Full(Replaced(sorted.shape(), -1, 1), 0, sorted.dtype())}, -1);
  return ForDoublings(length + 1, {none, Full(values.shape(), length, kInt64)},
                      [&](Value, const Values& span) {
                        const Value is_open = Less(span[0], span[1]);
                        const Value middle =
                            AssumeNonNegative((span[0] + span[1]) / 2 * Cast(is_open, kInt64));
                        const Value probe = sorted.rank() == 1 ? Gather(sorted, 0, middle)
                                                               : TakeAlong(sorted, -1, middle);
                        const Value is_before =
                            Op(right ? "Greater" : "GreaterOrEqual", {probe, values});
                        return Values{Where(And(is_open, Not(is_before)), middle + 1, span[0]),
                                      Where(And(is_open, is_before), middle, span[1])};
                      })
      .front();
}

void RegisterSorting(AtenRules& rules) {
  rules.Add(
      "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> "
      "(Tensor values, Tensor indices)",
      TopK);
  rules.Add(
      "aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor "
      "indices)",
      Sort);
  rules.Add(
      "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> "
      "(Tensor values, Tensor indices)",
      StableSort);
  rules.Add("aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor",
            [](Value x, Axis axis, bool descending) { return Sort(x, axis, descending)[1]; });
  rules.Add(
      "aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> "
      "Tensor",
      [](Value x, bool, Axis axis, bool descending) { return Sort(x, axis, descending)[1]; });
  rules.Add(
      "aten::msort(Tensor self) -> Tensor", +[](Value x) { return Sort(x, Axis(0), false)[0]; });
  rules.Add(
      "aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, "
      "Tensor indices)",
      KthValue);
  rules.Add("aten::median(Tensor self) -> Tensor", MedianOfAll<false>);
  rules.Add(
      "aten::median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor "
      "indices)",
      Median<false>);
  rules.Add("aten::nanmedian(Tensor self) -> Tensor", MedianOfAll<true>);
  rules.Add(
      "aten::nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor "
      "indices)",
      Median<true>);
  rules.Add(
      "aten::mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
      Mode);
  rules.Add(
      "aten::quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str "
      "interpolation=\"linear\") -> Tensor",
      Quantile<false>);
  rules.Add(
      "aten::quantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, str "
      "interpolation=\"linear\") -> Tensor",
      Quantile<false>);
  rules.Add(
      "aten::nanquantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str "
      "interpolation=\"linear\") -> Tensor",
      Quantile<true>);
  rules.Add(
      "aten::nanquantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, str "
      "interpolation=\"linear\") -> Tensor",
      Quantile<true>);
  rules.Add(
      "aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, "
      "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      Search);
  rules.Add(
      "aten::searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, "
      "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      Search);
  rules.Add(
      "aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool "
      "right=False) -> Tensor",
      Bucketize);
  rules.Add(
      "aten::bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool "
      "right=False) -> Tensor",
      Bucketize);
  rules.Add(
      "aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool "
      "return_counts=False) -> (Tensor, Tensor, Tensor)",
      Unique);
  rules.Add(
      "aten::unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool "
      "return_counts=False) -> (Tensor, Tensor, Tensor)",
      UniqueSlices);
  rules.Add(
      "aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, "
      "int? dim=None) -> (Tensor, Tensor, Tensor)",
      UniqueConsecutive);
  rules.Add("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
            BinCount);
  rules.Add("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
            Histogram);
}

}  // namespace opsmith

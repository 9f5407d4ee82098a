#include <algorithm>
#include <ranges>

#include "builder/geometry.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

Attributes WindowOf(int64_t rank, const Ints& kernel, const Ints& stride, const Ints& padding,
                    bool ceil_mode) {
  return {{"kernel_shape", PerAxis(kernel, rank)},
          {"strides", PerAxis(stride.empty() ? kernel : stride, rank)},
          {"pads", Twice(PerAxis(padding, rank))},
          {"ceil_mode", ceil_mode}};
}

// ONNX counts indices through the whole batch, and torch within one channel.
Values MaxPool(int64_t rank, Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
               const Ints& dilation, bool ceil_mode, bool with_indices) {
  Attributes window = WindowOf(rank, kernel, stride, padding, ceil_mode);
  window.push_back({"dilations", PerAxis(dilation, rank)});
  if (!IsFloat(x.dtype()) && ByteSize(x.dtype()) > 1)
    Refuse("ONNX pools floats and bytes alone; cast the input");
  Values results = {Batched(x, rank, [&](Value batch) { return Op("MaxPool", {batch}, window); })};
  if (!with_indices) return results;
  // ONNX Runtime finds no index in a window that holds only its dtype's lowest number.
  const Value raised =
      IsFloat(x.dtype()) && !IsHalf(x.dtype())
          ? Where(Less(x, -LargestFloat(x.dtype()) / 2), x * 0.5 - LargestFloat(x.dtype()) / 4, x)
          : Cast(x, DType::kFloat32);
  results.push_back(Batched(raised, rank, [&](Value batch) {
    return Op("Mod", {AssumeNonNegative(Ops("MaxPool", 2, {batch}, window)[1]),
                      SizeScalar(Product(From(batch.shape(), 2)))});
  }));
  return results;
}

Value AvgPool(int64_t rank, Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
              bool ceil_mode, bool count_padding, std::optional<int64_t> divisor) {
  Attributes window = WindowOf(rank, kernel, stride, padding, ceil_mode);
  window.push_back({"count_include_pad", count_padding});
  if (!IsFloat(x.dtype())) Refuse("ONNX averages floats alone; cast the input");
  return Batched(x, rank, [&](Value batch) {
    const Value average = Op("AveragePool", {batch}, window);
    if (!divisor) return average;
    // With zeros under every window, each average is over a whole kernel.
    const Window fit(*average->producer);
    Dims pads(2 * batch.rank(), 0);
    for (int64_t i = 0; i < rank; ++i) {
      pads[2 + i] = fit.pads[i];
      pads[batch.rank() + 2 + i] = Max((average.dim(2 + i) - 1) * fit.strides[i] + fit.kernel[i] -
                                           fit.pads[i] - batch.dim(2 + i),
                                       0);
    }
    const Value whole = Op("AveragePool", {Pad(batch, pads)},
                           {{"kernel_shape", fit.kernel}, {"strides", fit.strides}});
    return WithShape(whole, average.shape()) *
           (static_cast<double>(Product(ToDims(fit.kernel)).constant()) /
            static_cast<double>(*divisor));
  });
}

// Bin i covers [floor(i * size / count), ceil((i + 1) * size / count)).
struct Bins {
  Bins(Dim size, Dim count) {
    const Value bin = Unsqueeze(Iota(count), {1});
    const Value first = bin * SizeScalar(size) / SizeScalar(count);
    const Value last = ((bin + 1) * SizeScalar(size) - 1) / SizeScalar(count);
    const Value places = first + Iota(CeilDiv(size, count) + 1);
    members = AssumeNonNegative(Minimum(places, last));
    is_repeat = Greater(places, last);
    lengths = Squeeze(last - first + 1, {1});
  }

  Value members;  // A row for each bin. A short one repeats its last element.
  Value is_repeat;
  Value lengths;
};

Value AverageBins(Value self, int64_t axis, Dim count) {
  const Value x = Widened(self);
  const Bins bins(x.dim(axis), count);
  const Value terms = Where(Unsqueeze(bins.is_repeat, AxisRange(2, x.rank() + 1 - axis)), 0,
                            Gather(x, axis, bins.members));
  return Cast(Reduce("ReduceSum", terms, {axis + 1}, false) /
                  AlongAxis(Cast(bins.lengths, x.dtype()), axis, x.rank()),
              self.dtype());
}

Value AdaptiveAvgPool(int64_t rank, Value self, const Dims& output_size) {
  const Dims counts = output_size.size() == 1 ? Dims(rank, output_size[0]) : output_size;
  Require(std::ssize(counts) == rank, "it needs {} sizes", rank);
  if (Product(counts) == 0)
    return Full(Joined(Before(self.shape(), -rank), counts), 0, self.dtype());
  return Batched(self, rank, [&](Value x) {
    if (counts == Dims(rank, 1)) return Op("GlobalAveragePool", {x});
    Ints kernel(rank, 1);
    for (int64_t i = 0; i < rank; ++i) {
      const Dim size = x.dim(i + 2);
      if (AllConstant({{size, counts[i]}}) && Mod(size, counts[i]) == 0) {
        kernel[i] = FloorDiv(size, counts[i]).constant();
      } else if (size != counts[i]) {
        x = AverageBins(x, i + 2, counts[i]);
      }
    }
    return std::ranges::max(kernel) == 1
               ? x
               : Op("AveragePool", {x}, {{"kernel_shape", kernel}, {"strides", kernel}});
  });
}

// Taking the last axis first finds the first of equal maxima, and the last NaN.
Values AdaptiveMaxPool(int64_t rank, Value x, const Ints& output_size) {
  const Ints counts = PerAxis(output_size, rank);
  const Dims plane = From(x.shape(), -rank);
  const Dims shape = Joined(Before(x.shape(), -rank), ToDims(counts));
  if (Product(shape) == 0) return {Full(shape, 0, x.dtype()), Full(shape, 0, DType::kInt64)};
  Value positions = Expand(Reshape(Iota(Product(plane)), plane), x.shape());
  for (int64_t i = rank; i-- > 0;) {
    const int64_t axis = x.rank() - rank + i;
    const Value members = Bins(plane[i], counts[i]).members;
    const Value bins = Gather(x, axis, members);
    const Value best = ArgExtreme("ArgMax", bins, Axis(axis + 1), true, /*last_nan_wins=*/true);
    positions = Squeeze(TakeAlong(Gather(positions, axis, members), axis + 1, best), {axis + 1});
    x = Extreme("ReduceMax", bins, Ints{axis + 1}, false);
  }
  return {x, positions};
}

Value MaxUnpool(Value x, Value indices, const Dims& size) {
  const Dims planes = Before(x.shape(), -std::ssize(size));
  const Dims rows = {Product(planes), Product(From(x.shape(), std::ssize(planes)))};
  const Value written = Op("ScatterElements",
                           {Full({rows[0], Product(size)}, 0, x.dtype()),
                            AssumeNonNegative(Reshape(indices, rows)), Reshape(x, rows)},
                           {{"axis", 1}});
  return Reshape(written, Joined(planes, size));
}

}  // namespace

void RegisterPooling(AtenRules& rules) {
  for (const int64_t rank : {1, 2, 3}) {
    const std::string window =
        Format("(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], int[{0}] padding={1}", rank,
               rank == 1 ? "[0]" : "0");
    for (const bool with_indices : {false, true}) {
      rules.Add(rules.Keep(Format(
                    "aten::max_pool{}d{}{}, int[{}] dilation={}, bool ceil_mode=False) -> {}", rank,
                    with_indices ? "_with_indices" : "", window, rank, rank == 1 ? "[1]" : "1",
                    with_indices ? "(Tensor, Tensor)" : "Tensor")),
                [=](Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
                    const Ints& dilation, bool ceil_mode) {
                  const Values results =
                      MaxPool(rank, x, kernel, stride, padding, dilation, ceil_mode, with_indices);
                  return with_indices ? Argument(results) : results.front();
                });
    }
    rules.Add(
        rules.Keep(Format(
            "aten::adaptive_max_pool{0}d(Tensor self, int[{0}] output_size) -> (Tensor, Tensor)",
            rank)),
        [rank](Value x, const Ints& output_size) { return AdaptiveMaxPool(rank, x, output_size); });
    const std::string average = Format(
        "aten::avg_pool{}d{}, bool ceil_mode=False, bool count_include_pad=True", rank, window);
    const auto pool = [rank](Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
                             bool ceil_mode, bool count_padding, std::optional<int64_t> divisor) {
      return AvgPool(rank, x, kernel, stride, padding, ceil_mode, count_padding, divisor);
    };
    if (rank == 1) {
      rules.Add(rules.Keep(average + ") -> Tensor"),
                [pool](Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
                       bool ceil_mode, bool count_padding) {
                  return pool(x, kernel, stride, padding, ceil_mode, count_padding, std::nullopt);
                });
    } else {
      rules.Add(rules.Keep(average + ", int? divisor_override=None) -> Tensor"), pool);
    }
    rules.Add(
        rules.Keep(
            Format("aten::adaptive_avg_pool{0}d(Tensor self, {1}[{0}] output_size) -> Tensor", rank,
                   rank == 1 ? "int" : "SymInt")),
        [rank](Value x, const Dims& output_size) { return AdaptiveAvgPool(rank, x, output_size); });
  }
  rules.Add("aten::_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
            [](Value x, const Dims& size) { return AdaptiveAvgPool(2, x, size); });
  rules.Add("aten::_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
            [](Value x, const Dims& size) { return AdaptiveAvgPool(3, x, size); });
  rules.Add("aten::max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor",
            MaxUnpool);
  rules.Add(
      "aten::max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, "
      "int[3] padding) -> Tensor",
      [](Value x, Value indices, const Dims& size, Operand, Operand) {
        return MaxUnpool(x, indices, size);
      });
}

}  // namespace opsmith

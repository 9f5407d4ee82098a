// Steps of pooling and of ConvTranspose.

#include <algorithm>

#include "builder/geometry.h"
#include "builder/ops.h"
#include "rules/onnx/attributes.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

bool IsDilated(const OnnxNode& node) {
  const Argument& dilations = node.attribute("dilations");
  return !dilations.is_none() &&
         std::ranges::any_of(dilations.AsInts(), [](int64_t step) { return step != 1; });
}

Dims WithoutBatchAndChannel(const Ints& pads) {
  const Dims spatial = ToDims(pads);
  const int64_t rank = std::ssize(pads) / 2;
  return Joined(Joined({0, 0}, Before(spatial, rank)), Joined({0, 0}, From(spatial, rank)));
}

// The part of a padding of `total` that goes in front.
Dim LeadingPad(const OnnxNode& node, Dim total) {
  return node.attribute("auto_pad").AsText() == "SAME_UPPER" ? FloorDiv(total, 2)
                                                             : CeilDiv(total, 2);
}

void RequireWholeWindows(const OnnxNode& node) {
  const Window window(node);
  for (size_t i = 0; i < window.rank(); ++i) {
    if (window.IsClipped(i, node.input(0).dim(static_cast<int64_t>(i) + 2)))
      Refuse("its window is larger than its padded input, which leaves the result to the runtime");
  }
}

// The windows of a pool along one axis.
struct AxisWindows {
  AxisWindows(const OnnxNode& node, int64_t tensor_axis)
      : axis(tensor_axis), size(node.input(0).dim(axis)) {
    const Window window(node);
    const size_t i = axis - 2;
    const Dim count = window.Count(i, size);
    if (window.pads_to_same) {
      const Dim needed = (count - 1) * window.strides[i] + window.Extent(i) - size;
      if (window.strides[i] > window.Extent(i) + 1 && !SurelyLess(-2, needed))
        Refuse(
            "its auto_pad may come to a negative padding, on which runtimes disagree; state its "
            "pads");
      const Dim total = Max(needed, 0);
      before = LeadingPad(node, total);
      after = total - before;
    } else {
      before = window.pads[i];
      after = window.pads[window.rank() + i];
      overhang = window.EndPadWithoutCeil(i) - after;
    }
    positions = AssumeNonNegative(Unsqueeze(Iota(window.kernel[i]) * window.dilations[i], {1}) +
                                  Iota(count) * window.strides[i]);
  }

  // Puts two axes in place of `axis`: the element of a window, then the window.
  Value Of(Value x, double fill) const {
    Dims pads(2 * x.rank(), 0);
    pads[axis] = before;
    pads[x.rank() + axis] = after + overhang;
    return Gather(Pad(x, pads, Like(x, fill)), axis, positions);
  }

  // How many elements each window averages.
  Value Counts(bool with_pads, DType dtype) const {
    const Dims pads = with_pads ? Dims{0, overhang} : Dims{before, after + overhang};
    const Value ones = Expand(Scalar(dtype, 1), {with_pads ? before + size + after : size});
    return Reduce("ReduceSum", Gather(Pad(ones, pads), 0, positions), {0}, false);
  }

  int64_t axis;
  Dim size;
  Dim before;
  Dim after;
  Dim overhang;  // What `ceil_mode` adds to `after`.
  Value positions;
};

// The number that MaxPool gives each element of `x`.
Value ElementNumbers(Value x, bool column_major) {
  Ints order = AxisRange(0, x.rank());
  Dims shape = x.shape();
  if (column_major) {
    std::reverse(order.begin() + 2, order.end());
    std::reverse(shape.begin() + 2, shape.end());
  }
  return Transpose(Reshape(Iota(x.size()), shape), order);
}

// Going from the last axis to the first finds the first of equal maxima.
Results MaxOfWindows(const OnnxNode& node, Value self) {
  Value x = IsFloat(self.dtype()) ? Widened(self) : Cast(self, DType::kFloat32);
  Value indices = node.output_count > 1 ? ElementNumbers(x, IsSet(node, "storage_order")) : Value();
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const AxisWindows windows(node, axis);
    const Value candidates = windows.Of(x, -kInfinity);
    x = Reduce("ReduceMax", candidates, {axis}, false);
    if (!indices) continue;
    const Value best = AssumeNonNegative(Op("ArgMax", {candidates}, {{"axis", axis}}));
    indices =
        Squeeze(Op("GatherElements", {windows.Of(indices, 0), best}, {{"axis", axis}}), {axis});
  }
  return {Cast(x, self.dtype()), indices};
}

// A pool is the same as one pool along each axis in turn.
Results PoolByGathering(const OnnxNode& node, Value self) {
  RequireWholeWindows(node);
  if (node.Is("MaxPool")) return MaxOfWindows(node, self);
  const bool is_norm = node.Is("LpPool");
  const double power = is_norm ? node.attribute("p").AsDouble() : 1;
  Require(power > 0, "LpPool needs a positive p");
  Value x = Widened(self);
  if (is_norm) x = Op("Pow", {Abs(x), Like(x, power)});
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const AxisWindows windows(node, axis);
    x = Reduce("ReduceSum", windows.Of(x, 0), {axis}, false);
    if (is_norm) continue;
    x = x / AlongAxis(windows.Counts(IsSet(node, "count_include_pad"), x.dtype()), axis, x.rank());
  }
  return Cast(is_norm ? Op("Pow", {x, Like(x, 1 / power)}) : x, self.dtype());
}

// The pads with which rounding down gives the windows of `ceil_mode`.
Ints PadsWithoutCeil(const Window& window, Value x) {
  Ints pads = window.pads;
  for (size_t i = 0; i < window.rank(); ++i) {
    const Dim size = x.dim(static_cast<int64_t>(i) + 2);
    const Dim needed =
        (window.Count(i, size) - 1) * window.strides[i] + window.Extent(i) - size - pads[i];
    int64_t& pad = pads[window.rank() + i];
    pad = std::max(pad, needed.is_constant() ? needed.constant() : window.EndPadWithoutCeil(i));
  }
  return pads;
}

// ONNX Runtime insists on this.
bool EndsWithinKernel(const Ints& pads, const Window& window) {
  return std::ranges::equal(std::span(pads).subspan(window.rank()), window.kernel, std::less());
}

// Before 22, shape inference keeps a window that `ceil_mode` starts in the padding, while runtimes
// drop it. More padding and rounding down say the same thing at any opset.
template <auto kEmit>
Results WithoutCeilMode(const OnnxNode& node, Value x) {
  if (IsSet(node, "count_include_pad") && x.type().shape) RequireWholeWindows(node);
  if (!IsSet(node, "ceil_mode") || Window(node).pads_to_same)
    return (node.*kEmit)({x}, {{"ceil_mode", {}}});
  const auto pool = [&](Value padded, const Ints& pads, Attributes changed = {}) {
    changed.append_range(Attributes{{"pads", pads}, {"auto_pad", {}}, {"ceil_mode", {}}});
    return (node.*kEmit)({padded}, std::move(changed));
  };
  const Window window(node);
  Ints pads = PadsWithoutCeil(window, x);
  if (pads == window.pads) return pool(x, pads);
  if (IsSet(node, "count_include_pad")) {
    // The stated pads count. Before 19, ONNX Runtime counts the added ones too.
    if (node.schema->version < 19)
      return pool(Pad(x, WithoutBatchAndChannel(pads)), Ints(pads.size(), 0));
    std::ranges::transform(pads, window.pads, pads.begin(), std::minus());
    if (!EndsWithinKernel(pads, window)) return PoolByGathering(node, x);
    return pool(Pad(x, WithoutBatchAndChannel(window.pads)), pads, {{"count_include_pad", 0}});
  }
  if (EndsWithinKernel(pads, window)) return pool(x, pads);
  if (!node.Is("MaxPool") || node.output_count > 1 || !IsFloat(x.dtype()))
    return PoolByGathering(node, x);
  return pool(Pad(x, WithoutBatchAndChannel(pads), Like(x, -kInfinity)), Ints(pads.size(), 0));
}

Results WithoutDilations(const OnnxNode& node, Value x) {
  return IsDilated(node) ? PoolByGathering(node, x) : WithoutCeilMode<&OnnxNode::Previous>(node, x);
}

Results MaxPoolBelow8(const OnnxNode& node, Value x) {
  return node.output_count > 1 ? PoolByGathering(node, x)
                               : node.Previous({x}, {{"storage_order", {}}});
}

// Versions 1 and 11 of ConvTranspose put the odd element of an unstated padding on opposite sides.
Attributes ExplicitPads(const OnnxNode& node) {
  const Argument& wanted = node.attribute("output_shape");
  if (wanted.is_none() && !node.attribute("auto_pad").AsText().starts_with("SAME")) return {};
  const Window window(node);
  const size_t rank = window.rank();
  const Argument& given = node.attribute("output_padding");
  Ints extra = given.is_none() ? Ints(rank, 0) : given.AsInts();
  Require(extra.size() == rank && (wanted.is_none() || wanted.AsList().size() == rank),
          "ConvTranspose needs an output_padding and an output_shape of {} numbers", rank);
  Ints pads(2 * rank, 0);
  for (size_t i = 0; i < rank; ++i) {
    const Dim size = node.input(0).dim(static_cast<int64_t>(i) + 2);
    const Dim length = wanted.is_none() ? size * window.strides[i] : wanted.AsDims()[i];
    const Dim total = (size - 1) * window.strides[i] + extra[i] + window.Extent(i) - length;
    if (wanted.is_none() && (total.constant() < 0 || extra[i] != 0))
      Refuse("runtimes disagree on the size that this ConvTranspose gives with auto_pad");
    if (total.constant() < 0) {
      extra[i] = (extra[i] - total).constant();
      if (extra[i] >= window.strides[i])
        Refuse(
            "its output_shape needs an output_padding of a stride or more, on which runtimes "
            "disagree");
      continue;
    }
    if (node.schema->version < 11 && !wanted.is_none() && total.constant() % 2 != 0)
      Refuse("before 11, the specification and runtimes disagree on how to crop to output_shape");
    pads[i] = LeadingPad(node, total).constant();
    pads[rank + i] = total.constant() - pads[i];
  }
  return {{"pads", pads}, {"output_padding", extra}, {"auto_pad", {}}, {"output_shape", {}}};
}

}  // namespace

void RegisterPoolingSteps(OnnxSteps& steps) {
  constexpr auto kDown = WithoutCeilMode<&OnnxNode::Previous>;
  constexpr auto kUp = WithoutCeilMode<&OnnxNode::Next>;
  steps.Down("AveragePool LpPool MaxPool", 22, {}, kDown);
  steps.Down("AveragePool", 19, {}, WithoutDilations);
  steps.Up("AveragePool", 19, {}, kUp);
  steps.Down("LpPool", 18, {}, WithoutDilations);
  steps.Down("MaxPool", 12, {}, kDown);
  steps.Up("MaxPool", 12, {}, kUp);
  steps.Down("AveragePool MaxPool", 11, {}, kDown);
  steps.Up("AveragePool MaxPool", 11, {}, kUp);
  steps.Down("AveragePool MaxPool", 10, {}, WithoutDilations);
  steps.Down("MaxPool", 8, {}, MaxPoolBelow8);
  steps.Down("ConvTranspose", 11, {},
             [](const OnnxNode& node) { return node.Previous(node.inputs, ExplicitPads(node)); });
  steps.Up("ConvTranspose", 11, {},
           [](const OnnxNode& node) { return node.Next(node.inputs, ExplicitPads(node)); });
}

}  // namespace opsmith

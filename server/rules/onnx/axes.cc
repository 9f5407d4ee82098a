// Changes in how operators name their axes.

#include <algorithm>

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

constexpr std::string_view kOtherReductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare";

// Before 11, no axis is negative.
Results AxisBelow11(const OnnxNode& node, Value x, int64_t axis) {
  return node.Previous(node.inputs, {{"axis", axis < 0 ? NormalizeAxis(axis, x.rank()) : axis}});
}

Value AxesBelow11(const OnnxNode& node, Value x, std::optional<Ints> axes) {
  if (!axes) return node.Previous({x});
  if (std::ranges::any_of(*axes, [](int64_t axis) { return axis < 0; }))
    axes = NormalizeAxes(*axes, x.rank() + (node.Is("Unsqueeze") ? std::ssize(*axes) : 0));
  std::ranges::sort(*axes);  // The shape inference of Squeeze-1 relies on it.
  return node.Previous({x}, {{"axes", *axes}});
}

Ints FixedAxes(const OnnxNode& node) {
  const std::optional<Ints> axes = node.FixedListOperand("axes", 1);
  if (!axes)
    Refuse("before version {}, {} needs axes that do not depend on data", node.schema->version,
           node.schema->name);
  return *axes;
}

Value AxesAsAttribute(const OnnxNode& node, Value x, std::optional<bool> noop_without_axes) {
  const Ints axes = FixedAxes(node);
  if (!axes.empty()) return node.Previous({x}, {{"axes", axes}});
  if (node.Is("Unsqueeze")) return x;
  if (node.Is("Squeeze") && node.input(1) &&
      !std::ranges::all_of(x.shape(), [](Dim size) { return SurelyDifferent(size, 1); }))
    Refuse("runtimes disagree on whether an empty list of axes squeezes all or none");
  if (!noop_without_axes.value_or(false)) return node.Previous({x});
  // Some reductions also transform each element.
  return node.Previous({Unsqueeze(x, {0})}, {{"axes", Ints{0}}, {"keepdims", 0}});
}

Value AxesAsInput(const OnnxNode& node, Value x, const std::optional<Dims>& axes) {
  return node.Next({x, axes ? SizeVector(*axes) : Value()});
}

// Before 13, Softmax normalizes over `axis` and every later axis together.
Value SoftmaxBelow13(const OnnxNode& node, Value x, Axis axis) {
  const int64_t last = x.rank() - 1;
  return SwapAxes(node.Previous({SwapAxes(x, axis, last)}, {{"axis", last}}), axis, last);
}

Value SoftmaxFrom13(const OnnxNode& node, Value x, Axis axis) {
  const Value rows = Reshape(x, Joined(Before(x.shape(), axis), {Product(From(x.shape(), axis))}));
  return Reshape(node.Next({rows}, {{"axis", axis}}), x.shape());
}

Dims SplitSizes(const OnnxNode& node, int64_t axis) {
  Dims sizes;
  for (size_t i = 0; i < node.output_count; ++i) sizes.push_back(node.result_shape(i).at(axis));
  return sizes;
}

// Before 18, only equal parts may go without sizes.
Results SplitBelow18(const OnnxNode& node, Value x, Value sizes, Axis axis,
                     std::optional<int64_t> /*count*/) {
  return node.Previous({x, sizes ? sizes : SizeVector(SplitSizes(node, axis))}, {{"axis", axis}});
}

Results SplitFrom18(const OnnxNode& node, Value x, Value sizes) {
  return node.Next({x, sizes},
                   {{"num_outputs", sizes ? Argument() : static_cast<int64_t>(node.output_count)}});
}

Results SplitBelow13(const OnnxNode& node, Value x, Value given, Axis axis) {
  if (!given) return node.Previous({x}, {{"axis", axis}});
  const Dims sizes = ToDims(given);
  if (AllConstant(sizes) && !std::ranges::contains(sizes, Dim(0)))
    return node.Previous({x}, {{"axis", axis}, {"split", sizes}});
  Values parts;
  for (Dim start = 0; const Dim size : sizes) {
    parts.push_back(Slice(x, axis, start, start + size));
    start = start + size;
  }
  return parts;
}

Results SplitFrom13(const OnnxNode& node, Value x, const std::optional<Dims>& sizes) {
  return node.Next({x, sizes ? SizeVector(*sizes) : Value()});
}

}  // namespace

void RegisterAxisSteps(OnnxSteps& steps) {
  steps.Down("ArgMax ArgMin Concat Flatten Hardmax LogSoftmax Softmax Split", 11, {"axis"},
             AxisBelow11);
  steps.Down(kOtherReductions, 11, {"axes"}, AxesBelow11);
  steps.Down("ReduceSum Squeeze Unsqueeze", 11, {"axes"}, AxesBelow11);
  for (const auto& [ops, version] :
       {std::pair(kOtherReductions, 18),
        std::pair(std::string_view("ReduceSum Squeeze Unsqueeze"), 13)}) {
    steps.Down(ops, version, {"noop_with_empty_axes"}, AxesAsAttribute);
    steps.Up(ops, version, {"axes"}, AxesAsInput);
  }
  steps.Down("Hardmax LogSoftmax Softmax", 13, {"axis"}, SoftmaxBelow13);
  steps.Up("Hardmax LogSoftmax Softmax", 13, {"axis"}, SoftmaxFrom13);
  steps.Down("Split", 13, {"axis"}, SplitBelow13);
  steps.Up("Split", 13, {"split"}, SplitFrom13);
  steps.Down("Split", 18, {"axis", "num_outputs"}, SplitBelow18);
  steps.Up("Split", 18, {}, SplitFrom18);
}

}  // namespace opsmith

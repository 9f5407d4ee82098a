#include "builder/ops.h"
#include "rules/onnx/families.h"
#include "rules/onnx/positions.h"

namespace opsmith {
namespace {

// Before 11, no index is negative.
Value GatherBelow11(const OnnxNode& node, Value x, Value indices, Axis axis) {
  return node.Previous({x, WrapNegative(indices, x.dim(axis))}, {{"axis", axis}});
}

Value GatherElements(const OnnxNode& /*node*/, Value x, Value indices, Axis axis) {
  return Gather(Flat(x), 0, FlatPositions(x, indices, axis));
}

Value GatherND(const OnnxNode& node, Value x, Value indices, std::optional<int64_t> batch_dims) {
  const int64_t batch_rank = batch_dims.value_or(0);
  if (node.schema->version == 12 && batch_rank == 0) return node.Previous({x, indices});
  const Value positions = RowPositions(x, indices, batch_rank);
  return Gather(Rows(x, batch_rank + indices.dim(-1).constant()), 0, positions);
}

// Only from 11 on does a negative index count from the end. Before, it picks no class.
Value OneHotByComparing(const OnnxNode& node, Value indices, Value depth, Value values,
                        int64_t axis) {
  const int64_t rank = indices.rank() + 1;
  axis = NormalizeAxis(axis, rank);
  const Dim count = ToDim(depth);
  const Value classes = AlongAxis(Iota(count), axis, rank);
  indices = Unsqueeze(Cast(indices, DType::kInt64), {axis});
  Value is_on = Equal(indices, classes);
  if (node.schema->version >= 11) is_on = Or(is_on, Equal(indices, classes - SizeScalar(count)));
  return Gather(values, 0, Cast(is_on, DType::kInt64));
}

Value OneHotAcross11(const OnnxNode& node, Value indices, Value depth, Value values, int64_t axis) {
  if (!indices->facts.non_negative) return OneHotByComparing(node, indices, depth, values, axis);
  const Attributes attributes = {{"axis", NormalizeAxis(axis, indices.rank() + 1)}};
  return node.schema->version == 11 ? node.Previous(node.inputs, attributes)
                                    : node.Next(node.inputs, attributes);
}

Value CompressBelow11(const OnnxNode& node, Value /*x*/, std::optional<Axis> axis) {
  return node.Previous(node.inputs, {{"axis", axis ? Argument(axis->index) : Argument()}});
}

Value Compress(const OnnxNode& /*node*/, Value x, Value condition, std::optional<Axis> axis) {
  return Gather(axis ? x : Flat(x), axis ? axis->index : 0,
                Squeeze(Op("NonZero", {condition}), {0}));
}

// Sorting brings the wanted positions to the front.
Value NonZero(const OnnxNode& /*node*/, Value x) {
  if (x.rank() == 0 || !x.size().is_constant())
    Refuse("before 9, NonZero needs an input with axes of fixed sizes");
  if (x.size() == 0) return Expand(SizeScalar(0), {x.rank(), 0});
  const Value flags = Cast(Cast(Flat(x), DType::kBool), DType::kFloat64);
  const Value count = Cast(Reduce("ReduceSum", flags, {0}, false), DType::kInt64);
  Value rest = Gather(DescendingOrder(flags), 0, Iota(ToDim(AssumeNonNegative(count))));
  Values coordinates(x.rank());
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    const Value size = SizeScalar(x.dim(axis));
    coordinates[axis] = Unsqueeze(rest - rest / size * size, {0});
    rest = rest / size;
  }
  coordinates[0] = Unsqueeze(rest, {0});
  return Concat(coordinates, 0);
}

Value ReverseSequence(const OnnxNode& /*node*/, Value x, Value lengths, int64_t batch_axis,
                      int64_t time_axis) {
  Require((batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0),
          "the batch and time axes must be the first two");
  const Value time = AlongAxis(Iota(x.dim(time_axis)), time_axis, 2);
  const Value batch = AlongAxis(Iota(x.dim(batch_axis)), batch_axis, 2);
  const Value mirrored = AlongAxis(lengths, batch_axis, 2) - 1 - time;
  const Value source = time + Cast(Greater(mirrored, -1), DType::kInt64) * (mirrored - time);
  const Value width = SizeScalar(x.dim(1));
  return Gather(
      Rows(x, 2), 0,
      AssumeNonNegative(time_axis == 0 ? source * width + batch : batch * width + source));
}

Value EyeLike(const OnnxNode& node, Value x, int64_t diagonal) {
  return Cast(Equal(Iota(x.dim(1)) - Unsqueeze(Iota(x.dim(0)), {1}), diagonal),
              node.result().dtype);
}

Value Trilu(const OnnxNode& /*node*/, Value x, Value diagonal, bool upper) {
  const Value offsets = Iota(x.dim(-1)) - Unsqueeze(Iota(x.dim(-2)), {1});
  const Value kept = diagonal ? Reshape(diagonal, {}) : SizeScalar(0);
  return Where(upper ? Less(offsets, kept) : Greater(offsets, kept), Like(x, 0), x);
}

}  // namespace

Value FlatPositions(Value x, Value indices, int64_t axis) {
  Value positions = SizeScalar(0);
  for (int64_t i = 0; i < x.rank(); ++i) {
    const Value coordinate = i == axis ? WrapNegative(Cast(indices, DType::kInt64), x.dim(i))
                                       : AlongAxis(Iota(indices.dim(i)), i, x.rank());
    positions = positions * SizeScalar(x.dim(i)) + coordinate;
  }
  return AssumeNonNegative(positions);
}

Value Rows(Value x, int64_t count) {
  return Reshape(x, Joined({Product(Before(x.shape(), count))}, From(x.shape(), count)));
}

Value RowPositions(Value x, Value indices, int64_t batch_rank) {
  const int64_t depth = indices.dim(-1).constant();
  Require(batch_rank >= 0 && batch_rank < indices.rank() && batch_rank + depth <= x.rank(),
          "the indices name more axes than there are");
  Value positions = SizeScalar(0);
  for (int64_t i = 0; i < batch_rank + depth; ++i) {
    const Value coordinate = i < batch_rank
                                 ? AlongAxis(Iota(indices.dim(i)), i, indices.rank() - 1)
                                 : WrapNegative(Select(indices, -1, i - batch_rank), x.dim(i));
    positions = positions * SizeScalar(x.dim(i)) + coordinate;
  }
  return AssumeNonNegative(Expand(positions, Before(indices.shape(), -1)));
}

Value DescendingOrder(Value keys) {
  const Value order = Ops("TopK", 2, {Cast(keys, DType::kFloat64), SizeVector(keys.shape())})[1];
  return AssumeNonNegative(WithShape(order, keys.shape()));
}

void RegisterIndexingSteps(OnnxSteps& steps) {
  steps.Down("Gather", 11, {"axis"}, GatherBelow11);
  steps.Down("GatherElements", 11, {"axis"}, GatherElements);
  steps.Down("GatherND", 12, {"batch_dims"}, GatherND);
  steps.Down("GatherND", 11, {"batch_dims"}, GatherND);
  steps.Down("OneHot", 11, {"axis"}, OneHotAcross11);
  steps.Up("OneHot", 11, {"axis"}, OneHotAcross11);
  steps.Down("OneHot", 9, {"axis"}, OneHotByComparing);
  steps.Down("Compress", 11, {"axis"}, CompressBelow11);
  steps.Down("Compress", 9, {"axis"}, Compress);
  steps.Down("NonZero", 9, {}, NonZero);
  steps.Down("ReverseSequence", 10, {"batch_axis", "time_axis"}, ReverseSequence);
  steps.Down("EyeLike", 9, {"k"}, EyeLike);
  steps.Down("Trilu", 14, {"upper"}, Trilu);
}

}  // namespace opsmith

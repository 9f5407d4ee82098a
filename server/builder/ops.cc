#include "builder/ops.h"

#include <algorithm>
#include <utility>

#include "builder/builder.h"
#include "builder/geometry.h"
#include "builder/infer.h"

namespace opsmith {
namespace {

bool SurelyPositive(Dim dim) { return SurelyLess(0, dim); }

// A constant operand for Reshape that means `shape`, by way of 0 for "as before" and one -1.
std::optional<Dims> FixedReshapeOperand(const Dims& source, const Dims& shape) {
  Dims operand = shape;
  int open = 0;
  bool others_positive = true;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool copies = i < source.size() && source[i] == shape[i];
    if (shape[i] == 0 && !copies) return std::nullopt;
    if (!shape[i].is_constant()) operand[i] = copies ? 0 : -1;
    if (operand[i] == -1) {
      ++open;
    } else {
      others_positive &= SurelyPositive(shape[i]);
    }
  }
  return open == 0 || (open == 1 && others_positive) ? std::optional(operand) : std::nullopt;
}

}  // namespace

Values Ops(std::string_view op, size_t output_count, Values inputs, Attributes attributes) {
  const OnnxSchema* schema = FindSchema(op, kPinnedOpset);
  Expect(schema != nullptr, "opset {} has no {}", kPinnedOpset, op);
  return Builder::Current().Emit({schema, std::move(inputs), std::move(attributes), output_count});
}

Value Op(std::string_view op, Values inputs, Attributes attributes) {
  return Ops(op, 1, std::move(inputs), std::move(attributes)).front();
}

Value FloatScalar(DType dtype, double number) {
  return Builder::Current().Constant(Tensor::Of<double>(dtype, {}, {number}));
}

Value IntScalar(DType dtype, int64_t number) {
  return Builder::Current().Constant(Tensor::Of<int64_t>(dtype, {}, {number}));
}

Value SizeLike(Value x, Dim size) { return Cast(SizeScalar(size), x.dtype()); }

std::optional<double> FixedNumber(Value x) {
  if (!x || x.constant() == nullptr || x.constant()->size() != 1) return std::nullopt;
  return x.constant()->Read<double>().front();
}

std::optional<double> AsFloatAttribute(Value number) {
  const std::optional<double> fixed = FixedNumber(number);
  return fixed && IsFloat(number.dtype()) && static_cast<float>(*fixed) == *fixed ? fixed
                                                                                  : std::nullopt;
}

Value operator+(Value a, Value b) { return Op("Add", {a, b}); }
Value operator-(Value a, Value b) { return Op("Sub", {a, b}); }
Value operator*(Value a, Value b) { return Op("Mul", {a, b}); }
Value operator/(Value a, Value b) { return Op("Div", {a, b}); }
Value operator-(Value a) { return Op("Neg", {a}); }
Value Abs(Value x) { return Op("Abs", {x}); }
Value Exp(Value x) { return Op("Exp", {x}); }
Value Log(Value x) { return Op("Log", {x}); }
Value Sqrt(Value x) { return Op("Sqrt", {x}); }
Value Floor(Value x) { return Op("Floor", {x}); }
Value Sin(Value x) { return Op("Sin", {x}); }
Value Cos(Value x) { return Op("Cos", {x}); }
Value Equal(Value a, Value b) { return Op("Equal", {a, b}); }
Value Less(Value a, Value b) { return Op("Less", {a, b}); }
Value Greater(Value a, Value b) { return Op("Greater", {a, b}); }
Value Not(Value a) { return Op("Not", {a}); }
Value And(Value a, Value b) { return Op("And", {a, b}); }
Value Or(Value a, Value b) { return Op("Or", {a, b}); }

Value Where(Value condition, Value a, Value b) {
  // ONNX Runtime has no Where on bool.
  if (a.dtype() == DType::kBool) return Or(And(condition, a), And(Not(condition), b));
  return Op("Where", {condition, a, b});
}

Value Cast(Value x, DType dtype) {
  if (dtype == DType::kUnknown)
    Refuse(
        "an input has no declared dtype, or is a sequence, an optional, or a string or sub-byte "
        "tensor");
  return x.dtype() == dtype ? x : Op("Cast", {x}, {{"to", int{std::to_underlying(dtype)}}});
}

Value Widened(Value x) { return x && IsHalf(x.dtype()) ? Cast(x, DType::kFloat32) : x; }

Value Reshape(Value x, const Dims& shape) {
  const Dims resolved = ResolveReshape(x.shape(), shape);
  if (resolved == x.shape()) return x;
  if (const std::optional<Dims> operand = FixedReshapeOperand(x.shape(), resolved)) {
    return WithShape(Op("Reshape", {x, SizeVector(*operand)}), resolved);
  }
  // Beside a -1, a 0 is an error under either meaning.
  const bool plain =
      std::ranges::contains(shape, Dim(-1)) || std::ranges::all_of(shape, SurelyPositive);
  const Value result =
      Op("Reshape", {x, SizeVector(shape)}, {{"allowzero", plain ? Argument() : 1}});
  const bool literal =
      std::ranges::all_of(shape, [](Dim dim) { return dim == -1 || SurelyLessEqual(0, dim); });
  return literal ? WithShape(result, resolved) : result;
}

Value Flat(Value x) { return Reshape(x, {x.size()}); }

Value Unsqueeze(Value x, const Ints& axes) {
  return axes.empty() ? x : Op("Unsqueeze", {x, SizeVector(ToDims(axes))});
}

Value Squeeze(Value x, const Ints& axes) {
  return axes.empty() ? x : Op("Squeeze", {x, SizeVector(ToDims(axes))});
}

Value WithRank(Value x, int64_t rank) { return Unsqueeze(x, AxisRange(0, rank - x.rank())); }

Value AlongAxis(Value vector, int64_t axis, int64_t rank) {
  return Unsqueeze(vector, AxisRange(1, rank - axis));
}

Value Transpose(Value x, const Ints& permutation) {
  return Op("Transpose", {x}, {{"perm", permutation}});
}

Value SwapAxes(Value x, int64_t a, int64_t b) {
  if (a == b) return x;
  Ints permutation = AxisRange(0, x.rank());
  std::swap(permutation[NormalizeAxis(a, x.rank())], permutation[NormalizeAxis(b, x.rank())]);
  return Transpose(x, permutation);
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  if (from == to) return x;
  from = NormalizeAxis(from, x.rank());
  Ints permutation = AxisRange(0, x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + NormalizeAxis(to, x.rank()), from);
  return Transpose(x, permutation);
}

Value Expand(Value x, const Dims& shape) {
  if (x.shape() == shape) return x;
  const auto refuse = [&] {
    Refuse(Code::kInvalidGraph, "the shape {} does not broadcast to {}", ToString(x.shape()),
           ToString(shape));
  };
  if (x.shape().size() > shape.size()) refuse();
  Dims operand = shape;
  for (int64_t back = 1; back <= x.rank(); ++back) {
    Dim& dim = operand[shape.size() - back];
    if (SurelyDifferent(x.dim(-back), dim) && SurelyDifferent(x.dim(-back), 1)) refuse();
    if (x.dim(-back) == dim && !dim.is_constant()) dim = 1;
  }
  return WithShape(Op("Expand", {x, SizeVector(operand)}), shape);
}

Dims BroadcastShape(const Values& values) {
  Dims shape;
  for (const Value value : values)
    shape = Broadcast(shape, value.shape(), Builder::Current().arena().symbols());
  if (std::ranges::all_of(shape, IsComputable)) return shape;
  // Only the runtime can tell which operand has the 1.
  Value probe = Scalar(DType::kBool, true);
  for (const Value value : values) probe = Op("Expand", {probe, SizeVector(value.shape())});
  return probe.shape();
}

Value Slice(Value x, int64_t axis, Dim start, Dim end, int64_t step) {
  const Dim size = x.dim(axis);
  if (step > 0 && !end.is_constant() && SurelyLessEqual(size, end)) end = kEnd;
  return Op("Slice",
            {x, SizeVector({start}), SizeVector({end}), SizeVector({NormalizeAxis(axis, x.rank())}),
             step == 1 ? Value() : SizeVector({step})});
}

Value Select(Value x, int64_t axis, Dim index) {
  const Dim size = x.dim(axis);
  if (SurelyLessEqual(size, index) || SurelyLess(index, -size)) {
    Refuse(Code::kInvalidGraph, "index {} is out of range for size {}", ToString(index),
           ToString(size));
  }
  return Gather(x, axis,
                SizeScalar(size.is_constant() && SurelyLess(index, 0) ? index + size : index));
}

Value Gather(Value x, int64_t axis, Value indices) {
  return Op("Gather", {x, indices}, {{"axis", NormalizeAxis(axis, x.rank())}});
}

Value Concat(Values parts, int64_t axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  const Value first = parts.front();
  absl::erase_if(parts, [&](Value part) { return part.dim(axis) == 0; });
  return parts.empty() ? first : Op("Concat", parts, {{"axis", NormalizeAxis(axis, first.rank())}});
}

Values Split(Value x, int64_t axis, const Dims& sizes) {
  return sizes.empty() ? Values()
                       : Ops("Split", sizes.size(), {x, SizeVector(sizes)},
                             {{"axis", NormalizeAxis(axis, x.rank())}});
}

Value Pad(Value x, const Dims& pads, Value fill, std::string_view mode) {
  if (std::ranges::all_of(pads, [](Dim pad) { return pad == 0; })) return x;
  return Op("Pad", {x, SizeVector(pads), fill}, {{"mode", mode}});
}

Value Iota(Dim count) { return Op("Range", {SizeScalar(0), SizeScalar(count), SizeScalar(1)}); }

Value Windows(Value x, int64_t axis, Dim size, Dim step, int64_t dilation) {
  const Dim slack = x.dim(axis) - (size - 1) * dilation - 1;
  Require(!SurelyLessEqual(step, 0) && dilation > 0 && !SurelyLess(slack, 0),
          "its window does not fit the input");
  const Value starts = Unsqueeze(Iota(FloorDiv(slack, step) + 1), {1}) * SizeScalar(step);
  return Gather(x, axis, AssumeNonNegative(starts + Iota(size) * dilation));
}

Value WrapNegative(Value indices, Dim size) {
  if (IsNonNegative(indices)) return indices;
  return AssumeNonNegative(indices + Cast(Less(indices, 0), indices.dtype()) *
                                         Cast(SizeScalar(size), indices.dtype()));
}

Value AssumeNonNegative(Value indices) {
  if (indices->block == &Builder::Current().block()) indices->facts.non_negative = true;
  return indices;
}

Value WithShape(Value x, Dims shape) {
  Builder::Current().Refine(x, {.type = {x.dtype(), std::move(shape)}});
  return x;
}

Value Reduce(std::string_view op, Value x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  return Op(op, {x, SizeVector(ToDims(NormalizeAxes(axes, x.rank())))}, {{"keepdims", keep_dims}});
}

Dims Before(const Dims& shape, int64_t axis) {
  if (axis < 0) axis += std::ssize(shape);
  Require(axis >= 0 && axis <= std::ssize(shape), "a tensor of rank {} has too few axes",
          shape.size());
  return {shape.begin(), shape.begin() + axis};
}

Dims From(const Dims& shape, int64_t axis) {
  return {shape.begin() + Before(shape, axis).size(), shape.end()};
}

Dims Joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Dims Replaced(Dims shape, int64_t axis, Dim size) {
  shape[NormalizeAxis(axis, std::ssize(shape))] = size;
  return shape;
}

}  // namespace opsmith

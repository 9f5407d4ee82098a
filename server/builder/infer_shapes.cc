#include <algorithm>
#include <ranges>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "base/refusal.h"
#include "builder/geometry.h"
#include "builder/infer.h"
#include "ir/einsum_labels.h"

namespace opsmith {
namespace {

// No shapes leaves the call to libonnx.
using Shapes = std::vector<Dims>;

void RequireSame(Dim a, Dim b, std::string_view what) {
  if (SurelyDifferent(a, b))
    Refuse(Code::kInvalidGraph, "{} differ: {} and {}", what, ToString(a), ToString(b));
}

Shapes OfFirstInput(const Call& call, Symbols&) {
  return call.output_count == 1 ? Shapes{call.input(0).shape()} : Shapes();
}

Shapes OfIndices(const Call& call, Symbols&) { return {call.input(1).shape()}; }

Shapes OfBroadcast(const Call& call, Symbols& symbols) {
  Dims shape;
  for (const Value input : call.inputs) shape = Broadcast(shape, input.shape(), symbols);
  return {shape};
}

// ONNX Runtime also lets the slope enlarge the input. Before 7, the slope goes by channel.
Shapes OfPRelu(const Call& call, Symbols& symbols) {
  return call.schema->version < 7 ? OfFirstInput(call, symbols) : OfBroadcast(call, symbols);
}

Shapes OfReshape(const Call& call, Symbols& symbols) {
  std::optional<Dims> shape = call.ListOperand("shape", 1);
  if (!shape) return {};
  const Dims& source = call.input(0).shape();
  const bool zero_copies =
      call.attribute("allowzero").is_none() || !call.attribute("allowzero").AsBool();
  for (size_t i = 0; i < shape->size(); ++i) {
    Dim& dim = (*shape)[i];
    if (dim == 0 && zero_copies) dim = call.input(0).dim(static_cast<int64_t>(i));
    const bool copied = i < source.size() && dim == source[i];
    const int64_t lowest_literal = zero_copies && i < source.size() ? 1 : 0;
    if (!dim.is_constant() && !copied && dim.range().min < lowest_literal)
      dim = symbols.Anonymous();
  }
  return {ResolveReshape(source, *shape)};
}

Shapes OfFlatten(const Call& call, Symbols&) {
  const std::span<const Dim> shape = call.input(0).shape();
  const int64_t axis =
      call.attribute("axis").AsInt() == std::ssize(shape) ? std::ssize(shape) : AxisOf(call);
  return {{Product(shape.first(axis)), Product(shape.subspan(axis))}};
}

Shapes OfSqueeze(const Call& call, Symbols&) {
  const Value x = call.input(0);
  std::optional<Ints> axes = call.FixedListOperand("axes", 1);
  if (!axes || axes->empty()) return {};
  axes = NormalizeAxes(*axes, x.rank());
  Dims shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::contains(*axes, axis)) {
      RequireSame(x.dim(axis), 1, "a squeezed size and 1");
    } else {
      shape.push_back(x.dim(axis));
    }
  }
  return {shape};
}

Shapes OfUnsqueeze(const Call& call, Symbols&) {
  std::optional<Ints> axes = call.FixedListOperand("axes", 1);
  if (!axes) return {};
  Dims shape = call.input(0).shape();
  axes = NormalizeAxes(*axes, std::ssize(shape) + std::ssize(*axes));
  std::ranges::sort(*axes);
  for (const int64_t axis : *axes) shape.insert(shape.begin() + axis, 1);
  return {shape};
}

Shapes OfTranspose(const Call& call, Symbols&) {
  Dims shape;
  for (const int64_t axis : Permutation(call)) shape.push_back(call.input(0).dim(axis));
  return {shape};
}

Shapes OfConcat(const Call& call, Symbols&) {
  const int64_t axis = AxisOf(call);
  Dims shape = call.input(0).shape();
  shape[axis] = 0;
  for (const Value part : call.inputs) {
    RequireSame(part.rank(), std::ssize(shape), "the ranks of concatenated tensors");
    for (int64_t i = 0; i < part.rank(); ++i) {
      if (i != axis) RequireSame(shape[i], part.dim(i), "the sizes of concatenated tensors");
      if (i != axis && part.dim(i).is_constant()) shape[i] = part.dim(i);
    }
    shape[axis] = shape[axis] + part.dim(axis);
  }
  return {shape};
}

Shapes OfSplit(const Call& call, Symbols&) {
  std::optional<Dims> sizes = call.ListOperand("split", 1);
  if (!sizes) return {};
  const int64_t axis = AxisOf(call);
  const Dim total = call.input(0).dim(axis);
  const auto count = static_cast<int64_t>(call.output_count);
  if (sizes->empty()) {
    sizes->assign(count, CeilDiv(total, count));
    sizes->back() = total - sizes->front() * (count - 1);
  }
  RequireSame(std::ssize(*sizes), count, "the numbers of split sizes and of outputs");
  RequireSame(std::ranges::fold_left(*sizes, Dim(0), std::plus()), total,
              "the sum of the split sizes and the axis");
  Shapes shapes(count, call.input(0).shape());
  for (int64_t i = 0; i < count; ++i) shapes[i][axis] = (*sizes)[i];
  return shapes;
}

Shapes OfSlice(const Call& call, Symbols& symbols) {
  Dims shape = call.input(0).shape();
  if (const auto slices = ResolveSlice(call)) {
    for (const AxisSlice& slice : *slices)
      shape[slice.axis] = slice.count ? *slice.count : symbols.Anonymous();
  } else {
    for (Dim& dim : shape) dim = symbols.Anonymous();
  }
  return {shape};
}

Shapes OfGather(const Call& call, Symbols&) {
  Dims shape = call.input(0).shape();
  const Dims& indices = call.input(1).shape();
  shape.insert(shape.erase(shape.begin() + AxisOf(call)), indices.begin(), indices.end());
  return {shape};
}

Shapes OfCompress(const Call& call, Symbols& symbols) {
  if (call.attribute("axis").is_none()) return {{symbols.Anonymous()}};
  Dims shape = call.input(0).shape();
  shape[AxisOf(call)] = symbols.Anonymous();
  return {shape};
}

Shapes OfExpand(const Call& call, Symbols& symbols) {
  const std::optional<Dims> shape = call.ListOperand("shape", 1);
  return shape ? Shapes{Broadcast(call.input(0).shape(), *shape, symbols)} : Shapes();
}

Shapes OfTile(const Call& call, Symbols&) {
  std::optional<Dims> shape = call.ListOperand("repeats", 1);
  if (!shape) return {};
  RequireSame(std::ssize(*shape), call.input(0).rank(), "the number of repeats and the rank");
  std::ranges::transform(*shape, call.input(0).shape(), shape->begin(), std::multiplies());
  return {*shape};
}

Shapes OfPad(const Call& call, Symbols&) {
  const std::optional<Dims> pads = call.ListOperand("pads", 1);
  const std::optional<Ints> given = call.FixedListOperand("axes", 3);
  if (!given) return {};
  Dims shape = call.input(0).shape();
  const Ints axes =
      call.input(3) ? NormalizeAxes(*given, std::ssize(shape)) : AxisRange(0, std::ssize(shape));
  RequireSame(pads ? std::ssize(*pads) : call.input(1).size(), 2 * std::ssize(axes),
              "the number of pads and twice that of axes");
  if (!pads) return {};
  for (size_t i = 0; i < axes.size(); ++i)
    shape[axes[i]] = shape[axes[i]] + (*pads)[i] + (*pads)[axes.size() + i];
  return {shape};
}

Shapes OfRange(const Call& call, Symbols&) {
  Dims bounds;
  for (const Value input : call.inputs) {
    if (!input.contents() || input.rank() != 0) return {};
    bounds.push_back(input.contents()->front());
  }
  return {{Max(CeilDiv(bounds[1] - bounds[0], bounds[2]), 0)}};
}

Shapes OfReduction(const Call& call, Symbols&) {
  const Value x = call.input(0);
  std::optional<Ints> axes =
      call.schema->name.starts_with("Arg") ? Ints{AxisOf(call)} : call.FixedListOperand("axes", 1);
  if (!axes) return {};
  const Argument& noop = call.attribute("noop_with_empty_axes");
  axes = axes->empty() && (noop.is_none() || !noop.AsBool()) ? AxisRange(0, x.rank())
                                                             : NormalizeAxes(*axes, x.rank());
  Dims shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::ranges::contains(*axes, axis);
    if (!reduced || call.attribute("keepdims").AsBool()) shape.push_back(reduced ? 1 : x.dim(axis));
  }
  return {shape};
}

Shapes OfMatMul(const Call& call, Symbols& symbols) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  RequireSame(a.dim(-1), b.dim(b.rank() == 1 ? 0 : -2), "the inner sizes of a matrix product");
  const auto batch = [](Value x) {
    return Dims(x.shape().begin(), x.shape().end() - std::min<int64_t>(x.rank(), 2));
  };
  Dims shape = Broadcast(batch(a), batch(b), symbols);
  if (a.rank() > 1) shape.push_back(a.dim(-2));
  if (b.rank() > 1) shape.push_back(b.dim(-1));
  return {shape};
}

Shapes OfGemm(const Call& call, Symbols& symbols) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  Require(a.rank() == 2 && b.rank() == 2, "Gemm needs matrices");
  const int64_t row = call.attribute("transA").AsBool() ? 1 : 0;
  const int64_t column = call.attribute("transB").AsBool() ? 0 : 1;
  RequireSame(a.dim(1 - row), b.dim(1 - column), "the inner sizes of a matrix product");
  const Dims shape = {a.dim(row), b.dim(column)};
  if (call.input(2)) Broadcast(shape, call.input(2).shape(), symbols);
  return {shape};
}

Shapes OfPool(const Call& call, Symbols&) {
  const Window window(call);
  Dims shape = call.input(0).shape();
  for (size_t i = 0; i < window.rank(); ++i) shape[i + 2] = window.Count(i, shape[i + 2]);
  return {shape};
}

Shapes OfConv(const Call& call, Symbols& symbols) {
  const std::span<const Dim> weight = call.input(1).shape();
  if (weight.size() > 2 && !AllConstant(weight.subspan(2)) &&
      call.attribute("kernel_shape").is_none())
    return {};
  Shapes shapes = OfPool(call, symbols);
  RequireSame(call.input(0).dim(1), call.input(1).dim(1) * call.attribute("group").AsInt(),
              "the channels of a convolution's input and weight");
  shapes[0][1] = call.input(1).dim(0);
  if (call.input(2))
    RequireSame(call.input(2).size(), shapes[0][1], "a convolution's channels and biases");
  return shapes;
}

// libonnx gives up on an `output_shape` below the input's, and adds `output_padding` to SAME.
Shapes OfConvTranspose(const Call& call, Symbols& symbols) {
  const Argument& given = call.attribute("output_shape");
  const bool is_doubtful = call.attribute("auto_pad").AsText().starts_with("SAME") &&
                           !call.attribute("output_padding").is_none();
  if (given.is_none() && !is_doubtful) return {};
  Dims shape = {call.input(0).dim(0), call.input(1).dim(1) * call.attribute("group").AsInt()};
  const Ints sizes = given.is_none() ? Ints() : given.AsInts();
  for (int64_t back = call.input(0).rank() - 2; back > 0; --back)
    shape.push_back(back <= std::ssize(sizes) ? sizes[sizes.size() - back] : symbols.Anonymous());
  return {shape};
}

// libonnx takes the first size that it sees for a label, even if that is broadcast.
Shapes OfEinsum(const Call& call, Symbols& symbols) {
  const auto [inputs, output] = ParseEinsum(call.attribute("equation").AsText(), call.inputs);
  absl::flat_hash_map<int64_t, Dims> sizes;
  for (const auto [input, labels] : std::views::zip(call.inputs, inputs)) {
    for (const auto [size, label] : std::views::zip(input.shape(), labels))
      sizes[label] = Broadcast(sizes[label], {size}, symbols);
  }
  Dims shape;
  for (const int64_t label : output) shape.push_back(sizes[label].front());
  return {shape};
}

// libonnx scales in float64, where 10 times the float32 0.7 is 6. Runtimes scale in float32.
Shapes OfResize(const Call& call, Symbols& symbols) {
  std::optional<Dims> shape = InferWithLibonnx(call, symbols).front().type.shape;
  const Value x = call.input(0);
  const Value operand = call.input(call.schema->version < 11 ? 1 : 2);
  std::vector<double> scales;
  if (operand && operand.constant() != nullptr && !SurelyLess(x.rank(), operand.size()))
    scales = operand.constant()->Read<double>();
  if (const Argument& listed = call.attribute("scales"); !listed.is_none()) {
    for (const Argument& scale : listed.AsList()) scales.push_back(scale.AsDouble());
  }
  if (!shape || std::ssize(*shape) != x.rank()) return {};
  const Ints axes = ChosenAxes(call);
  if (const Argument& policy = call.attribute("keep_aspect_ratio_policy");
      !policy.is_none() && policy.AsText() != "stretch") {
    for (const int64_t axis : axes) (*shape)[axis] = symbols.Anonymous();
  }
  for (const auto [axis, scale] : std::views::zip(axes, scales)) {
    if (!x.dim(axis).is_constant() || scale == 1) continue;
    const float size = static_cast<float>(x.dim(axis).constant()) * static_cast<float>(scale);
    if (size >= 0 && size < 0x1p62F) (*shape)[axis] = static_cast<int64_t>(size);
  }
  return {*shape};
}

// libonnx gives no rank unless the size is constant.
Shapes OfCosineWindow(const Call& call, Symbols& symbols) {
  return call.input(0).constant() != nullptr ? Shapes() : Shapes{{symbols.Anonymous()}};
}

Shapes OfShape(const Call& call, Symbols&) { return {{std::ssize(InferContents(call).value())}}; }

const auto& ShapeFunctions() {
  using Function = Shapes (*)(const Call&, Symbols&);
  static constexpr std::pair<std::string_view, Function> kRows[] = {
      {"Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Cast Ceil Celu Clip Cos "
       "Cosh CumSum Elu "
       "Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization "
       "IsInf IsNaN "
       "LayerNormalization LeakyRelu Log LogSoftmax MeanVarianceNormalization Mish Neg Not "
       "Reciprocal Relu "
       "Round ScatterElements ScatterND Selu Sigmoid Sign Sin Sinh Softmax Softplus Sqrt Tan Tanh "
       "Trilu",
       OfFirstInput},
      {"Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
       "LessOrEqual Max Mean "
       "Min Mod Mul Or Pow Sub Sum Where Xor",
       OfBroadcast},
      {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
       "ReduceMin ReduceProd "
       "ReduceSum ReduceSumSquare",
       OfReduction},
      {"AveragePool LpPool MaxPool", OfPool},
      {"Compress", OfCompress},
      {"Concat", OfConcat},
      {"Conv", OfConv},
      {"ConvTranspose", OfConvTranspose},
      {"Einsum", OfEinsum},
      {"Expand", OfExpand},
      {"Flatten", OfFlatten},
      {"Gather", OfGather},
      {"GatherElements", OfIndices},
      {"Gemm", OfGemm},
      {"MatMul", OfMatMul},
      {"Pad", OfPad},
      {"PRelu", OfPRelu},
      {"Range", OfRange},
      {"Reshape", OfReshape},
      {"Resize Upsample", OfResize},
      {"Shape", OfShape},
      {"Slice", OfSlice},
      {"Split", OfSplit},
      {"Squeeze", OfSqueeze},
      {"Tile", OfTile},
      {"Transpose", OfTranspose},
      {"Unsqueeze", OfUnsqueeze},
      {"BlackmanWindow HammingWindow HannWindow", OfCosineWindow},
  };
  static const auto* const kFunctions = [] {
    auto* functions = new absl::flat_hash_map<std::string_view, Function>();
    for (const auto& [names, function] : kRows) {
      for (const std::string_view name : absl::StrSplit(names, ' ')) (*functions)[name] = function;
    }
    return functions;
  }();
  return *kFunctions;
}

}  // namespace

std::vector<Dims> InferShapes(const Call& call, Symbols& symbols) {
  const auto function = ShapeFunctions().find(call.schema->name);
  if (function == ShapeFunctions().end()) return {};
  Shapes shapes = function->second(call, symbols);
  for (const Dims& shape : shapes) {
    for (const Dim dim : shape)
      Require(!SurelyLess(dim, 0), "a result of {} has a negative size", call.schema->name);
  }
  return shapes;
}

}  // namespace opsmith

// Steps of the quantizing operators. A node stays one as long as the target can say the same,
// because runtimes fuse on them.

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

using enum DType;

bool IsBlocked(const OnnxNode& node) {
  const Argument& size = node.attribute("block_size");
  return !size.is_none() && size.AsInt() != 0;
}

// A scale or zero point of `node` as it broadcasts against the data.
Value Spread(const OnnxNode& node, Value parameter) {
  if (parameter.size() == 1 || node.attribute("axis").is_none()) return Reshape(parameter, {});
  const Value x = node.input(0);
  const int64_t axis = NormalizeAxis(node.attribute("axis").AsInt(), x.rank());
  if (!IsBlocked(node)) return AlongAxis(parameter, axis, x.rank());
  const int64_t block_size = node.attribute("block_size").AsInt();
  Require(block_size > 0, "block_size cannot be negative");
  return Gather(parameter, axis, Iota(x.dim(axis)) / block_size);
}

// Rounds to even, adds the zero point if there is one, and saturates.
Value Saturated(Value x, Value zero, DType dtype) {
  if (dtype == kUnknown) Refuse("quantizing to sub-byte or 8-bit float types is not decomposed");
  Require(IsInteger(dtype) && ByteSize(dtype) <= 2, "nothing is quantized to {}", Name(dtype));
  const int64_t levels = int64_t{1} << (8 * ByteSize(dtype));
  const int64_t lowest = IsUnsigned(dtype) ? 0 : -levels / 2;
  x = Op("Round", {x});
  if (zero) x = x + Cast(zero, x.dtype());
  return Cast(Op("Clip", {x, Like(x, lowest), Like(x, lowest + levels - 1)}), dtype);
}

Value Quantize(const OnnxNode& node, Value x, Value scale, Value zero) {
  if (!IsFloat(scale.dtype())) Refuse("an integer scale has no exact form in older opsets");
  return Saturated(Widened(Cast(x, scale.dtype()) / Spread(node, scale)),
                   zero ? Spread(node, zero) : zero, node.result().dtype);
}

Value Dequantize(const OnnxNode& node, Value x, Value scale, Value zero) {
  if (x.dtype() == kInt32 && zero) {
    x = x - Spread(node, zero);  // A float would round it first.
  } else if (zero) {
    x = Cast(x, kFloat32) - Cast(Spread(node, zero), kFloat32);
  }
  return Cast(Cast(x, kFloat32) * Widened(Spread(node, scale)), node.result().dtype);
}

// Before 23, the data and the scale share the dtype in which they are divided.
Value QuantizeBelow23(const OnnxNode& node, Value x, Value scale, Value zero, int64_t precision) {
  const DType dtype = precision == 0 ? scale.dtype() : DTypeFromOnnx(precision);
  if (!IsFloat(dtype) && x.dtype() != dtype) Refuse("before 23, floats need a scale of floats");
  return node.Previous({Cast(x, dtype), Cast(scale, dtype), zero});
}

// Before 21, there are no blocks, and the zero point alone chooses between int8 and uint8.
Value QuantizeBelow21(const OnnxNode& node, Value x, Value scale, Value zero,
                      int64_t /*output_dtype*/) {
  const DType dtype = node.result().dtype;
  const bool may_be_float8 = dtype == kUnknown && zero;
  if (IsBlocked(node) || (ByteSize(dtype) != 1 && !may_be_float8))
    return Quantize(node, x, scale, zero);
  if (!zero && dtype != kUInt8) zero = Expand(Scalar(dtype, 0), scale.shape());
  return node.Previous({x, scale, zero});
}

// Before 19, the scale is a float32, and dividing in it would round differently.
Value QuantizeBelow19(const OnnxNode& node, Value x, Value scale, Value zero, bool /*saturate*/) {
  return scale.dtype() == kFloat32 ? Value(node.Previous(node.inputs))
                                   : Quantize(node, x, scale, zero);
}

Value QuantizeFrom19(const OnnxNode& node, Value x, Value scale, Value zero) {
  return node.Next({Cast(x, scale.dtype()), scale, zero});
}

// Before 13, one scale serves the whole tensor.
Value PerTensorBelow13(const OnnxNode& node, Value x, Value scale, Value zero, int64_t /*axis*/) {
  if (scale.size() == 1)
    return node.Previous({x, Reshape(scale, {}), zero ? Reshape(zero, {}) : zero});
  return (node.Is("QuantizeLinear") ? Quantize : Dequantize)(node, x, scale, zero);
}

Value DequantizeInFloat32(const OnnxNode& node, Value x, Value scale, Value zero) {
  return Cast(node.Previous({x, Widened(scale), zero}), node.result().dtype);
}

// Before 23, the result has the dtype of the scale.
Value DequantizeBelow23(const OnnxNode& node, Value x, Value scale, Value zero,
                        int64_t /*output_dtype*/) {
  if (scale.dtype() == node.result().dtype) return node.Previous(node.inputs);
  return DequantizeInFloat32(node, x, scale, zero);
}

Value DequantizeBelow21(const OnnxNode& node, Value x, Value scale, Value zero) {
  if (IsBlocked(node)) return Dequantize(node, x, scale, zero);
  if (ByteSize(x.dtype()) != 2) return node.Previous(node.inputs);
  // An int32 may be dequantized, but has no zero point.
  x = Cast(x, kInt32);
  return node.Previous({zero ? x - Cast(Spread(node, zero), kInt32) : x, scale});
}

Results DynamicQuantize(const OnnxNode& /*node*/, Value x) {
  const Value with_zero = Concat({Flat(x), Reshape(Like(x, 0), {1})}, 0);
  const Value low = Reduce("ReduceMin", with_zero, {0}, false);
  const Value span = Reduce("ReduceMax", with_zero, {0}, false) - low;
  // ONNX leaves the scale of all zeros open. ONNX Runtime gives 1.
  const Value scale = span / 255 + Cast(Not(Greater(span, 0)), x.dtype());
  const Value zero = Saturated(-low / scale, {}, kUInt8);
  return {Op("QuantizeLinear", {x, scale, zero}), scale, zero};
}

// A vector of parameters for the left operand of a product has one for each row.
Value PerRow(Value parameter) {
  if (parameter.size() == 1) return Reshape(parameter, {});
  return parameter.rank() == 1 ? Unsqueeze(parameter, {1}) : parameter;
}

Value PerColumn(Value parameter) {
  return parameter.size() == 1 ? Reshape(parameter, {}) : parameter;
}

// A float64 holds every sum of products of bytes. The way through int64 lets it wrap round.
Value MatMulInteger(const OnnxNode& /*node*/, Value a, Value b, Value a_zero, Value b_zero) {
  a = Cast(a, kFloat64);
  b = Cast(b, kFloat64);
  if (a_zero) a = a - Cast(PerRow(a_zero), kFloat64);
  if (b_zero) b = b - Cast(PerColumn(b_zero), kFloat64);
  return Cast(Cast(Op("MatMul", {a, b}), kInt64), kInt32);
}

Value QLinearMatMul(const OnnxNode& node, Value a, Value a_scale, Value a_zero, Value b,
                    Value b_scale, Value b_zero, Value scale, Value zero) {
  if (scale.size() != 1) Refuse("before 10, the result of QLinearMatMul needs a single scale");
  const Value product = Cast(Op("MatMulInteger", {a, b, a_zero, b_zero}), kFloat32);
  return Saturated(product * (PerRow(a_scale) * PerColumn(b_scale) / Reshape(scale, {})),
                   Reshape(zero, {}), node.result().dtype);
}

Value QLinearMatMulBelow21(const OnnxNode& node) {
  Values operands = node.inputs;
  for (Value& operand : operands) operand = Widened(operand);
  return node.Previous(operands);
}

}  // namespace

void RegisterQuantizationSteps(OnnxSteps& steps) {
  steps.Compatible("DequantizeLinear QuantizeLinear", 25);
  steps.Compatible("DequantizeLinear QuantizeLinear", 24);
  steps.Down("QuantizeLinear", 23, {"precision"}, QuantizeBelow23);
  steps.Down("QuantizeLinear", 21, {"output_dtype"}, QuantizeBelow21);
  steps.Down("QuantizeLinear", 19, {"saturate"}, QuantizeBelow19);
  steps.Up("QuantizeLinear", 19, {}, QuantizeFrom19);
  steps.Down("QuantizeLinear", 10, {}, Quantize);
  steps.Down("DequantizeLinear", 23, {"output_dtype"}, DequantizeBelow23);
  steps.Down("DequantizeLinear", 21, {}, DequantizeBelow21);
  steps.Down("DequantizeLinear", 19, {}, DequantizeInFloat32);
  steps.Down("DequantizeLinear", 10, {}, Dequantize);
  steps.Down("DequantizeLinear QuantizeLinear", 13, {"axis"}, PerTensorBelow13);
  steps.Down("DynamicQuantizeLinear", 11, {}, DynamicQuantize);
  steps.Down("MatMulInteger", 10, {}, MatMulInteger);
  steps.Down("QLinearMatMul", 21, {}, QLinearMatMulBelow21);
  steps.Down("QLinearMatMul", 10, {}, QLinearMatMul);
}

}  // namespace opsmith

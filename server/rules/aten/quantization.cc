// Quantization, as QuantizeLinear and DequantizeLinear.

#include "rules/aten/common.h"

namespace opsmith {
namespace {

using enum DType;

// Without an axis, the scale and the zero point are scalars.
Values Parameters(Value x, Operand scale, Operand zero, std::optional<int64_t> axis, DType dtype) {
  const Dims shape = axis ? Dims{x.dim(*axis)} : Dims();
  return {x, Reshape(ToTensor(scale, kFloat32), shape),
          zero.is_none() ? Full(shape, 0, dtype) : Reshape(ToTensor(zero, dtype), shape)};
}

Attributes Along(Value x, std::optional<int64_t> axis) {
  return axis ? Attributes{{"axis", NormalizeAxis(*axis, x.rank())}} : Attributes();
}

Value Spread(Value x, Operand parameter, std::optional<int64_t> axis) {
  const Value numbers = ToTensor(parameter, kFloat32);
  return axis ? AlongAxis(numbers, NormalizeAxis(*axis, x.rank()), x.rank()) : Reshape(numbers, {});
}

// The quantized values as floats.
Value Levels(Value x, Operand scale, Operand zero, std::optional<int64_t> axis, int64_t low,
             int64_t high) {
  return Clamp(
      Op("Round", {Cast(x, kFloat32) * (1 / Spread(x, scale, axis))}) + Spread(x, zero, axis), low,
      high);
}

std::optional<DType> ByteThatHolds(int64_t low, int64_t high) {
  if (low >= 0 && high <= UINT8_MAX) return kUInt8;
  return low >= INT8_MIN && high <= INT8_MAX ? std::optional(kInt8) : std::nullopt;
}

// Torch takes any zero point, and ONNX only one that is a byte.
bool FitsByte(Operand zero, DType dtype) {
  if (ByteSize(dtype) != 1) return false;
  if (zero.is_none()) return true;
  const Tensor* given = ToTensor(zero, kFloat64).constant();
  if (given == nullptr) return !IsFloat(ResultType({zero}));
  const std::vector<double> numbers = given->Read<double>();
  return numbers == Tensor::Of(dtype, given->shape(), numbers).Read<double>();
}

Value Quantize(Value x, Operand scale, Operand zero, std::optional<int64_t> axis, int64_t low,
               int64_t high, DType dtype) {
  if (!FitsByte(zero, dtype)) return Cast(Levels(x, scale, zero, axis, low, high), dtype);
  const Value bytes =
      Op("QuantizeLinear", Parameters(Cast(x, kFloat32), scale, zero, axis, dtype), Along(x, axis));
  return high - low == UINT8_MAX ? bytes : Clamp(bytes, low, high);
}

Value Dequantize(Value x, Operand scale, Operand zero, std::optional<int64_t> axis,
                 OptionalDType dtype) {
  const bool is_standard = FitsByte(zero, x.dtype()) ||
                           (x.dtype() == kInt32 && (zero.is_none() || FixedNumber(zero) == 0));
  const Value real =
      is_standard
          ? Op("DequantizeLinear", Parameters(x, scale, zero, axis, x.dtype()), Along(x, axis))
          : (zero.is_none() ? Cast(x, kFloat32) : Cast(x, kFloat32) - Spread(x, zero, axis)) *
                Spread(x, scale, axis);
  return Cast(real, dtype.value_or(kFloat32));
}

Value FakeQuantize(Value x, Operand scale, Operand zero, std::optional<int64_t> axis, int64_t low,
                   int64_t high) {
  const std::optional<DType> byte = ByteThatHolds(low, high);
  if (zero.Is<Value>() && IsFloat(zero.AsValue().dtype()))
    Refuse("a zero point that is a float is not supported");
  if (byte)
    return Dequantize(Quantize(x, scale, zero, axis, low, high, *byte), scale, zero, axis,
                      x.dtype());
  return Dequantize(Levels(x, scale, zero, axis, low, high), scale, zero, axis, x.dtype());
}

}  // namespace

void RegisterQuantization(AtenRules& rules) {
  const auto quantize = [](Value x, Operand scale, Operand zero, int64_t low, int64_t high,
                           DType dtype) { return Quantize(x, scale, zero, {}, low, high, dtype); };
  const auto dequantize = [](Value x, Operand scale, Operand zero, Operand, Operand, DType,
                             OptionalDType dtype) { return Dequantize(x, scale, zero, {}, dtype); };
  const auto fake = [](Value x, Operand scale, Operand zero, int64_t low, int64_t high) {
    return FakeQuantize(x, scale, zero, {}, low, high);
  };
  rules.Add(
      "quantized_decomposed::quantize_per_tensor(Tensor input, float scale, int zero_point, int "
      "quant_min, int quant_max, ScalarType dtype) -> Tensor",
      quantize);
  rules.Add(
      "quantized_decomposed::quantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor "
      "zero_point, int quant_min, int quant_max, ScalarType dtype) -> Tensor",
      quantize);
  rules.Add(
      "quantized_decomposed::dequantize_per_tensor(Tensor input, float scale, int zero_point, int "
      "quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None) -> Tensor",
      dequantize);
  rules.Add(
      "quantized_decomposed::dequantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor "
      "zero_point, int quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None) "
      "-> Tensor",
      dequantize);
  rules.Add(
      "quantized_decomposed::quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, "
      "int axis, int quant_min, int quant_max, ScalarType dtype) -> Tensor",
      Quantize);
  rules.Add(
      "quantized_decomposed::dequantize_per_channel(Tensor input, Tensor scales, Tensor? "
      "zero_points, int axis, int quant_min, int quant_max, ScalarType dtype, *, ScalarType? "
      "out_dtype=None) -> Tensor",
      [](Value x, Value scale, Operand zero, int64_t axis, Operand, Operand, DType,
         OptionalDType dtype) { return Dequantize(x, scale, zero, axis, dtype); });
  rules.Add(
      "aten::fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int "
      "quant_min, int quant_max) -> Tensor",
      fake);
  rules.Add(
      "aten::fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor "
      "zero_point, int quant_min, int quant_max) -> Tensor",
      fake);
  rules.Add(
      "aten::fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int "
      "axis, int quant_min, int quant_max) -> Tensor",
      FakeQuantize);
  rules.Add(
      "aten::fake_quantize_per_tensor_affine_cachemask(Tensor self, float scale, int zero_point, "
      "int quant_min, int quant_max) -> (Tensor output, Tensor mask)",
      [fake](Value x, Operand scale, Operand zero, int64_t low, int64_t high) {
        return Values{fake(x, scale, zero, low, high), Auxiliary()};
      });
  rules.Add(
      "aten::fake_quantize_per_channel_affine_cachemask(Tensor self, Tensor scale, Tensor "
      "zero_point, int axis, int quant_min, int quant_max) -> (Tensor output, Tensor mask)",
      [](Value x, Value scale, Value zero, int64_t axis, int64_t low, int64_t high) {
        return Values{FakeQuantize(x, scale, zero, axis, low, high), Auxiliary()};
      });
}

}  // namespace opsmith

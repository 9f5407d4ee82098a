// The operators that ONNX once had as experimental ones. Their attributes arrive as keywords.

#include "builder/builder.h"
#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value ExperimentalAffine(Value x, double alpha, double beta) { return x * alpha + beta; }

Value ScaledTanh(Value x, double alpha, double beta) { return Op("Tanh", {x * beta}) * alpha; }

Value ParametricSoftplus(Value x, double alpha, double beta) {
  return Op("Softplus", {x * beta}) * alpha;
}

Value ThresholdedRelu(Value x, double alpha) {
  return Op("ThresholdedRelu", {x}, {{"alpha", alpha}});
}

Value ImageScaler(Value x, double scale, const std::optional<std::vector<double>>& bias) {
  if (!bias) return x * scale;
  return x * scale +
         Builder::Current().Constant(Tensor::Of(x.dtype(), {std::ssize(*bias), 1, 1}, *bias));
}

// `border` is left, top, right, bottom. `extent` is a height and a width that replace the last two.
Value ExperimentalCrop(Value x, const Dims& border, const std::optional<Dims>& extent) {
  Require(border.size() == 4 && (!extent || extent->size() == 2),
          "it needs four borders and, if any, two scales");
  x = Slice(x, 2, border[1], extent ? border[1] + (*extent)[0] : x.dim(2) - border[3]);
  return Slice(x, 3, border[0], extent ? border[0] + (*extent)[1] : x.dim(3) - border[2]);
}

Value DynamicSlice(Value x, Value starts, Value ends, Value axes) {
  return Op("Slice", {x, starts, ends, axes});
}

// `weight_shape` is that of a convolution's weight. The batch goes into the columns.
Value ImageToColumns(Value x, Value weight_shape, const std::optional<Ints>& dilations,
                     const std::optional<Ints>& pads, const std::optional<Ints>& strides) {
  if (dilations && *dilations != Ints(dilations->size(), 1))
    Refuse("ONNX has no working definition of it with dilations");
  const int64_t spatial = x.rank() - 2;
  const Value columns =
      Patches(x, Constants(From(ToDims(weight_shape), 2)), Ints(spatial, 1),
              pads.value_or(Ints(2 * spatial, 0)), strides.value_or(Ints(spatial, 1)));
  return Reshape(SwapAxes(columns, 0, 1), {columns.dim(1), columns.dim(0) * columns.dim(2)});
}

}  // namespace

void RegisterExperimental(AtenRules& rules) {
  rules.Add("experimental::Affine(Tensor X, *, float alpha=1., float beta=0.) -> Tensor",
            ExperimentalAffine);
  rules.Add("experimental::ScaledTanh(Tensor input, *, float alpha, float beta) -> Tensor",
            ScaledTanh);
  rules.Add("experimental::ParametricSoftplus(Tensor X, *, float alpha, float beta) -> Tensor",
            ParametricSoftplus);
  rules.Add("experimental::ThresholdedRelu(Tensor X, *, float alpha=1.) -> Tensor",
            ThresholdedRelu);
  rules.Add(
      "experimental::ImageScaler(Tensor input, *, float scale=1., float[]? bias=None) -> Tensor",
      ImageScaler);
  rules.Add("experimental::Crop(Tensor input, *, int[] border, int[]? scale=None) -> Tensor",
            ExperimentalCrop);
  rules.Add(
      "experimental::DynamicSlice(Tensor data, Tensor starts, Tensor ends, Tensor? axes=None) -> "
      "Tensor",
      DynamicSlice);
  rules.Add(
      "experimental::Im2Col(Tensor img, Tensor kernel_shape, *, int[]? dilations=None, int[]? "
      "pads=None, int[]? strides=None) -> Tensor",
      ImageToColumns);
}

}  // namespace opsmith

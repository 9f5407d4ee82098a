#include <algorithm>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value Convolve(std::string_view op, Value x, Value weight, Value bias, const Ints& stride,
               const Ints& dilation, int64_t groups, Attributes padding) {
  const int64_t spatial = weight.rank() - 2;
  const Dims kernel = From(weight.shape(), 2);
  if (op == "Conv" && weight.dim(1) == 0)
    Refuse("it has no input channels, for which torch gives no output channels");
  padding.append_range(Attributes{{"kernel_shape", AllConstant(kernel) ? kernel : Argument()},
                                  {"strides", PerAxis(stride, spatial)},
                                  {"dilations", PerAxis(dilation, spatial)},
                                  {"group", groups}});
  return Batched(x, spatial, [&](Value batch) { return Op(op, {batch, weight, bias}, padding); });
}

Value Conv(Value x, Value weight, Value bias, const Ints& stride, const Ints& padding,
           const Ints& dilation, int64_t groups) {
  return Convolve("Conv", x, weight, bias, stride, dilation, groups,
                  {{"pads", Twice(PerAxis(padding, weight.rank() - 2))}});
}

Value ConvWithPaddingMode(Value x, Value weight, Value bias, const Ints& stride,
                          std::string_view mode, const Ints& dilation, int64_t groups) {
  Require(mode == "same" || mode == "valid", "'{}' is not a padding mode", mode);
  const int64_t spatial = weight.rank() - 2;
  const Ints dilations = PerAxis(dilation, spatial);
  Ints pads = Twice(Ints(dilations.size(), 0));
  for (int64_t i = 0; i < spatial && mode == "same"; ++i) {
    const int64_t total = ((weight.dim(i + 2) - 1) * dilations[i]).constant();
    pads[i] = total / 2;
    pads[spatial + i] = total - pads[i];
  }
  return Convolve("Conv", x, weight, bias, stride, dilation, groups, {{"pads", pads}});
}

Value ConvTranspose(Value x, Value weight, Value bias, const Ints& stride, const Ints& padding,
                    const Ints& output_padding, int64_t groups, const Ints& dilation) {
  const int64_t spatial = weight.rank() - 2;
  const Ints pads = PerAxis(padding, spatial);
  const Ints extra = PerAxis(output_padding, spatial);
  if (std::ranges::equal(extra, PerAxis(stride, spatial), std::less())) {
    return Convolve("ConvTranspose", x, weight, bias, stride, dilation, groups,
                    {{"pads", Twice(pads)}, {"output_padding", extra}});
  }
  // ONNX Runtime misplaces the result when the output padding reaches the stride.
  Value y = Convolve("ConvTranspose", x, weight, {}, stride, dilation, groups, {});
  y = Pad(y, Joined(Dims((2 * y.rank()) - spatial, 0), ToDims(extra)));
  for (int64_t i = 0; i < spatial; ++i)
    y = Slice(y, i - spatial, pads[i], y.dim(i - spatial) - pads[i]);
  return bias ? y + AlongAxis(bias, 0, spatial + 1) : y;
}

Value Convolution(Value x, Value weight, Value bias, const Ints& stride, const Ints& padding,
                  const Ints& dilation, bool transposed, const Ints& output_padding,
                  int64_t groups) {
  return transposed
             ? ConvTranspose(x, weight, bias, stride, padding, output_padding, groups, dilation)
             : Conv(x, weight, bias, stride, padding, dilation, groups);
}

Value Im2Col(Value x, const Ints& kernel, const Ints& dilation, const Ints& padding,
             const Ints& stride) {
  return Batched(x, 2, [&](Value batch) {
    return Patches(batch, PerAxis(kernel, 2), PerAxis(dilation, 2), Twice(PerAxis(padding, 2)),
                   PerAxis(stride, 2));
  });
}

Value Col2Im(Value x, const Dims& size, const Ints& kernel, const Ints& dilation,
             const Ints& padding, const Ints& stride) {
  const Ints block = PerAxis(kernel, 2);
  return Batched(x, 1, [&](Value batch) {
    const Value image = Op("Col2Im", {Widened(batch), SizeVector(size), SizeVector(ToDims(block))},
                           {{"dilations", PerAxis(dilation, 2)},
                            {"pads", Twice(PerAxis(padding, 2))},
                            {"strides", PerAxis(stride, 2)}});
    return Cast(
        WithShape(image,
                  Joined({batch.dim(0), FloorDiv(batch.dim(1), Product(ToDims(block)))}, size)),
        x.dtype());
  });
}

}  // namespace

void RegisterConvolution(AtenRules& rules) {
  struct Row {
    int rank;
    std::string_view ones;
    std::string_view zeros;
  };
  for (const auto& [rank, ones, zeros] :
       {Row{1, "[1]", "[0]"}, Row{2, "[1, 1]", "[0, 0]"}, Row{3, "[1, 1, 1]", "[0, 0, 0]"}}) {
    const std::string head =
        Format("(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{}] stride={}", rank, ones);
    const std::string padding = Format("SymInt[{}] padding={}", rank, zeros);
    const std::string dilation = Format("SymInt[{}] dilation={}", rank, ones);
    rules.Add(rules.Keep(Format("aten::conv{}d{}, {}, {}, SymInt groups=1) -> Tensor", rank, head,
                                padding, dilation)),
              Conv);
    rules.Add(rules.Keep(Format(
                  "aten::conv{}d.padding{}, str padding=\"valid\", {}, SymInt groups=1) -> Tensor",
                  rank, head, dilation)),
              ConvWithPaddingMode);
    rules.Add(rules.Keep(Format("aten::conv_transpose{0}d{1}{2}, {3}, SymInt[{0}] "
                                "output_padding={4}, SymInt groups=1, {5}) -> Tensor",
                                rank, rank == 1 ? "" : ".input", head, padding, zeros, dilation)),
              ConvTranspose);
  }
  rules.Add(
      "aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] "
      "padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> "
      "Tensor",
      Convolution);
  rules.Add(
      "aten::_convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] "
      "padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool "
      "benchmark, bool deterministic, bool cudnn_enabled, bool allow_tf32) -> Tensor",
      Convolution);
  rules.Add(
      "aten::_convolution.deprecated(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, "
      "SymInt[] padding, SymInt[] dilation, bool transposed, int[] output_padding, SymInt groups, "
      "bool benchmark, bool deterministic, bool cudnn_enabled) -> Tensor",
      Convolution);
  rules.Add(
      "aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str "
      "padding, SymInt[] dilation, SymInt groups) -> Tensor",
      ConvWithPaddingMode);
  rules.Add(
      "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] "
      "stride) -> Tensor",
      Im2Col);
  rules.Add(
      "aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, "
      "int[2] padding, int[2] stride) -> Tensor",
      Col2Im);
}

}  // namespace opsmith

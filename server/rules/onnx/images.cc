// Steps of the operators that rearrange the elements of images.

#include "builder/geometry.h"
#include "rules/onnx/attributes.h"
#include "rules/onnx/families.h"
#include "rules/onnx/interpolation.h"

namespace opsmith {
namespace {

// Overlays the blocks along one spatial axis. `axis` of `x` runs over the elements of a block and,
// within each, over the `count` blocks. Each place of the image adds up what lands on it.
Value OverlayBlocks(Value x, int64_t axis, const Window& window, Dim count, Dim size) {
  const size_t i = axis - 2;
  const Value element = Unsqueeze(Iota(window.kernel[i]), {1});
  const Value start = Iota(size) + window.pads[i] - element * window.dilations[i];
  const Value block = start / window.strides[i];
  const Value lands =
      And(Equal(block * window.strides[i], start), IsOnAxis(Cast(block, DType::kFloat32), count));
  return Reduce("ReduceSum", GatherOrZero(x, axis, element * SizeScalar(count) + block, lands),
                {axis}, false);
}

Value Col2Im(const OnnxNode& node, Value columns, Value image_shape, Value block_shape) {
  const Dims image = ToDims(image_shape);
  const Dims block = ToDims(block_shape);
  const int64_t spatial = std::ssize(image);
  Require(columns.rank() == 3 && spatial > 0, "Col2Im needs an input of rank 3 and an image shape");
  Attributes attributes = node.attributes;
  attributes.push_back({"kernel_shape", Constants(block)});
  const Window window = ConvWindow({WithRank(columns, spatial + 2)}, std::move(attributes));
  Dims counts;
  Dims paired = {columns.dim(0), FloorDiv(columns.dim(1), Product(block))};
  Ints order = {0, 1};
  for (int64_t i = 0; i < spatial; ++i) {
    counts.push_back(Max(window.Count(i, image[i]), 0));
    paired.push_back(block[i] * counts[i]);
    order.insert(order.end(), {2 + i, 2 + spatial + i});
  }
  Value x = Reshape(Widened(columns), Joined(Joined(Before(paired, 2), block), counts));
  x = Reshape(Transpose(x, order), paired);
  for (int64_t i = 0; i < spatial; ++i) x = OverlayBlocks(x, i + 2, window, counts[i], image[i]);
  return Cast(x, columns.dtype());
}

Value CenterCropPad(const OnnxNode& node, Value x, Value shape) {
  const Ints axes = ChosenAxes(node);
  const Dims sizes = ToDims(shape);
  Require(sizes.size() == axes.size(), "CenterCropPad needs as many sizes as axes");
  Dims pads(2 * x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = Max(sizes[i], 0);
    const Dim excess = Max(x.dim(axes[i]) - size, 0);
    const Dim lack = Max(size - x.dim(axes[i]), 0);
    x = Slice(x, axes[i], FloorDiv(excess, 2), FloorDiv(excess, 2) + size);
    pads[axes[i]] = FloorDiv(lack, 2);
    pads[x.rank() + axes[i]] = CeilDiv(lack, 2);
  }
  return Pad(x, pads);
}

Value DepthToSpaceBelow11(const OnnxNode& node, Value x, std::string_view mode) {
  if (mode == "DCR") return node.Previous({x});
  const Dim block = node.attribute("blocksize").AsDim();
  Require(mode == "CRD" && x.rank() == 4 && SurelyLess(0, block),
          "DepthToSpace needs the mode DCR or CRD, an input of rank 4 and a positive blocksize");
  const Dim channels = FloorDiv(x.dim(1), block * block);
  const Value blocks = Reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)});
  return Reshape(Transpose(blocks, {0, 1, 4, 2, 5, 3}),
                 {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Value MaxUnpool(const OnnxNode& node, Value x, Value indices, Value output_shape) {
  if (output_shape) Refuse("runtimes disagree on what the indices mean beside an output_shape");
  const Window window = ConvWindow({x}, node.attributes);
  Dims shape = x.shape();
  for (size_t i = 0; i < window.rank(); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * window.strides[i] + window.kernel[i] - window.pads[i] -
                   window.pads[window.rank() + i];
  }
  const Value zeros = Expand(Like(x, 0), {Product(shape)});
  return Reshape(Op("ScatterElements", {zeros, AssumeNonNegative(Flat(indices)), Flat(x)}), shape);
}

}  // namespace

void RegisterImageSteps(OnnxSteps& steps) {
  steps.Down("Col2Im", 18, {}, Col2Im);
  steps.Down("CenterCropPad", 18, {}, CenterCropPad);
  steps.Down("DepthToSpace", 11, {"mode"}, DepthToSpaceBelow11);
  steps.Down("MaxUnpool", 9, {}, MaxUnpool);
}

}  // namespace opsmith

// Steps of the operators that read images at coordinates that depend on data.

#include <algorithm>

#include "rules/onnx/attributes.h"
#include "rules/onnx/families.h"
#include "rules/onnx/interpolation.h"

namespace opsmith {
namespace {

// Reads the images `x` at the taps of each spatial axis, with zeros outside them. The result has
// the shape of the coordinates, which have rank `rank`, and then the channels. `images` says which
// image each is in.
Value Sample(Value x, Value images, const std::vector<Taps>& axes, int64_t rank) {
  Value rows = images;
  Value inside = Scalar(DType::kBool, true);
  Value weights;
  for (int64_t axis = 2; const Taps& taps : axes) {
    const Dim size = x.dim(axis++);
    rows = rows * SizeScalar(size) + Cast(taps.positions, DType::kInt64);
    inside = And(inside, IsOnAxis(taps.positions, size));
    weights = weights ? weights * taps.weights : taps.weights;
  }
  const Value pixels =
      Reshape(MoveAxis(x, 1, -1), {x.dim(0) * Product(From(x.shape(), 2)), x.dim(1)});
  const Value samples = GatherOrZero(pixels, 0, rows, inside);
  if (!weights) return samples;
  if (!IsFloat(x.dtype())) Refuse("runtimes disagree on how to round interpolated integers");
  return Reduce("ReduceSum", samples * Unsqueeze(Cast(weights, x.dtype()), {-1}),
                AxisRange(0, weights.rank() - rank), false);
}

// Mirrors whole positions at the outer elements' centers, or else at their edges.
Value Reflect(Value positions, Dim size, bool at_centers) {
  const Value period = SizeLike(positions, at_centers ? Max(size * 2 - 2, 1) : size * 2);
  const Value phase = positions - Floor(positions / period) * period;
  return Op("Min", {phase, (at_centers ? period : period - 1) - phase});
}

Value GridSampleByGathering(const OnnxNode& node, Value x, Value grid) {
  const std::string_view mode = node.attribute("mode").AsText();
  const std::string_view padding = node.attribute("padding_mode").AsText();
  const bool aligned = IsSet(node, "align_corners");
  Require(mode == "nearest" || mode.ends_with("linear") || mode.ends_with("cubic"),
          "'{}' is not a mode of GridSample", mode);
  Require(padding == "zeros" || padding == "border" || padding == "reflection",
          "'{}' is not a padding_mode", padding);
  const int64_t spatial = x.rank() - 2;
  Require(spatial > 0 && grid.rank() == x.rank() && !SurelyDifferent(grid.dim(-1), spatial),
          "the grid does not fit the input");
  if (spatial > 4) Refuse(Code::kLimitExceeded, "before 20, GridSample takes at most 4 axes");
  std::vector<Taps> axes;
  for (int64_t i = 0; i < spatial; ++i) {
    const Dim size = x.dim(i + 2);
    const Value shifted = Select(Widened(grid), -1, spatial - 1 - i) + 1;
    const Value coordinates = aligned ? shifted / 2 * SizeLike(shifted, size - 1)
                                      : (shifted * SizeLike(shifted, size) - 1) / 2;
    Taps& taps =
        axes.emplace_back(mode == "nearest" ? Taps(Op("Round", {coordinates}))
                                            : TapsAround(coordinates, grid.rank() + i,
                                                         {.is_cubic = mode.ends_with("cubic")}));
    if (padding == "border") taps.positions = ClampToAxis(taps.positions, size);
    if (padding == "reflection") taps.positions = Reflect(taps.positions, size, aligned);
  }
  const Value images = AlongAxis(Iota(grid.dim(0)), 0, spatial + 1);
  return Cast(MoveAxis(Sample(Widened(x), images, axes, spatial + 1), -1, 1), x.dtype());
}

Value GridSampleBelow20(const OnnxNode& node, Value x, Value grid, std::string_view mode) {
  if (x.rank() != 4) return GridSampleByGathering(node, x, grid);
  return node.Previous(
      {x, grid}, {{"mode", mode == "linear" ? "bilinear" : (mode == "cubic" ? "bicubic" : mode)}});
}

Value GridSampleFrom20(const OnnxNode& node, Value x, Value grid, std::string_view mode) {
  return node.Next({x, grid}, {{"mode", mode.starts_with("bi") ? mode.substr(2) : mode}});
}

Value AffineGrid(const OnnxNode& /*node*/, Value theta, Value size, bool aligned) {
  const Dims sizes = ToDims(size);
  const Dims extents = From(sizes, 2);
  const int64_t spatial = std::ssize(extents);
  Require(theta.rank() == 3 && !SurelyDifferent(theta.dim(0), sizes.at(0)) &&
              !SurelyDifferent(theta.dim(2), spatial + 1),
          "theta does not fit the size");
  if (aligned && std::ranges::contains(extents, Dim(1)))
    Refuse("runtimes disagree on where align_corners puts the element of an axis of length 1");
  const Value matrices = Widened(theta);
  const auto column = [&](int64_t index) {
    return Unsqueeze(Select(matrices, 2, index), AxisRange(1, spatial + 1));
  };
  Value grid = column(spatial);
  for (int64_t i = 0; i < spatial; ++i) {
    const Dim length = Max(extents[i], 0);
    const Value coordinates = (Cast(Iota(length), grid.dtype()) * 2 - SizeLike(grid, length - 1)) /
                              SizeLike(grid, aligned ? Max(length - 1, 1) : length);
    grid = grid + AlongAxis(coordinates, i, spatial + 1) * column(spatial - 1 - i);
  }
  return Cast(grid, theta.dtype());
}

// Where each element of each window lies along one axis: the kernel's axes in one, then the
// result's spatial axes.
Value UndeformedPositions(const Window& window, int64_t axis, Dim count) {
  const auto rank = static_cast<int64_t>(window.rank());
  const Value taps = AlongAxis(Iota(window.kernel[axis]) * window.dilations[axis], axis, rank);
  return AlongAxis(Flat(Expand(taps, ToDims(window.kernel))), 0, rank + 1) +
         AlongAxis(Iota(count) * window.strides[axis] - window.pads[axis], axis, rank);
}

// Samples the windows, then multiplies matrices. Each offset group counts as an image of its own.
Value DeformConv(const OnnxNode& node, Value x, Value weight, Value offset, Value bias, Value mask,
                 int64_t groups, int64_t offset_groups) {
  const Window window = ConvWindow({x, weight}, node.attributes);
  const int64_t spatial = x.rank() - 2;
  Require(groups > 0 && offset_groups > 0 && offset.rank() == x.rank(),
          "DeformConv needs positive groups, and offsets of its input's rank");
  if (spatial > 4) Refuse(Code::kLimitExceeded, "before 19, DeformConv takes at most 4 axes");
  const Dims counts = From(offset.shape(), 2);
  for (int64_t i = 0; i < spatial; ++i) {
    Require(!SurelyDifferent(counts[i], window.Count(i, x.dim(i + 2))),
            "DeformConv needs an offset for each window");
  }
  const Dim batch = x.dim(0) * offset_groups;
  const Dim taps = Product(ToDims(window.kernel));
  const Value offsets = Reshape(Widened(offset), Joined({batch, taps, spatial}, counts));
  std::vector<Taps> axes;
  for (int64_t i = 0; i < spatial; ++i) {
    const Value regular = Cast(UndeformedPositions(window, i, counts[i]), offsets.dtype());
    axes.push_back(TapsAround(Select(offsets, 2, i) + regular, x.rank() + 1 + i));
  }
  const Value images =
      Reshape(Widened(x), Joined({batch, FloorDiv(x.dim(1), offset_groups)}, From(x.shape(), 2)));
  Value columns =
      MoveAxis(Sample(images, AlongAxis(Iota(batch), 0, x.rank()), axes, x.rank()), -1, 1);
  if (mask) columns = columns * Reshape(Widened(mask), Joined({batch, 1, taps}, counts));
  const Dim depth = weight.dim(1) * taps;
  const Value product =
      Op("MatMul", {Reshape(Widened(weight), {groups, FloorDiv(weight.dim(0), groups), depth}),
                    Reshape(columns, {x.dim(0), groups, depth, Product(counts)})});
  const Value y = Reshape(product, Joined({x.dim(0), weight.dim(0)}, counts));
  return Cast(bias ? y + AlongAxis(Widened(bias), 1, y.rank()) : y, x.dtype());
}

// The coordinates along `axis` (0 for rows) at which RoiAlign samples: [roi, bin, sample].
Value RoiCoordinates(const OnnxNode& node, int64_t axis, int64_t samples) {
  const Value corners = Widened(node.input(1)) * node.attribute("spatial_scale").AsDouble();
  const bool half_pixel = node.schema->version >= 16;
  const auto corner = [&](int64_t index) {
    return Unsqueeze(Select(corners, 1, index), {1, 2}) - (half_pixel ? 0.5 : 0);
  };
  const Value start = corner(1 - axis);
  Value length = corner(3 - axis) - start;
  if (!half_pixel) length = Op("Max", {length, Like(length, 1)});
  const int64_t bins = node.attribute(axis == 0 ? "output_height" : "output_width").AsInt();
  const Value bin = length / bins;
  return start + Unsqueeze(Cast(Iota(bins), bin.dtype()), {1}) * bin +
         (Cast(Iota(samples), bin.dtype()) + 0.5) * bin / samples;
}

Value RoiAlignByGathering(const OnnxNode& node, Value x, Value /*rois*/, Value images) {
  const int64_t samples = node.attribute("sampling_ratio").AsInt();
  if (samples <= 0 || node.attribute("mode").AsText() != "avg") {
    Refuse("before {}, this RoiAlign needs the mode 'avg' and a positive sampling_ratio",
           node.schema->version);
  }
  Require(x.rank() == 4, "RoiAlign needs an input of rank 4");
  constexpr int64_t kRank = 5;  // The roi, then a bin and a sample for each axis.
  std::vector<Taps> axes;
  for (const int64_t i : {0, 1}) {
    const Dim size = x.dim(i + 2);
    const Value at = Unsqueeze(RoiCoordinates(node, i, samples), i == 0 ? Ints{3, 4} : Ints{1, 2});
    const Value beyond = Or(Less(at, -1), Greater(at, SizeLike(at, size)));
    Taps& taps = axes.emplace_back(TapsAround(ClampToAxis(at, size), kRank + 1 + i));
    // A sample more than one element outside counts as 0.
    taps.positions = taps.positions - Cast(beyond, at.dtype()) * SizeLike(at, size + 1);
  }
  const Value sampled = Sample(Widened(x), AlongAxis(images, 0, kRank), axes, kRank);
  return Cast(MoveAxis(Reduce("ReduceMean", sampled, {2, 4}, false), -1, 1), x.dtype());
}

// Shifting the boxes is not enough for `half_pixel`, because version 10 also enlarges small ones.
Value RoiAlignBelow16(const OnnxNode& node, Value x, Value rois, Value images,
                      std::string_view transformation) {
  if (transformation == "output_half_pixel") return node.Previous(node.inputs);
  Require(transformation == "half_pixel", "'{}' is not a coordinate transformation",
          transformation);
  return RoiAlignByGathering(node, x, rois, images);
}

Value RoiAlignFrom16(const OnnxNode& node) {
  return node.Next(node.inputs, {{"coordinate_transformation_mode", "output_half_pixel"}});
}

}  // namespace

void RegisterSamplingSteps(OnnxSteps& steps) {
  steps.Down("GridSample", 20, {"mode"}, GridSampleBelow20);
  steps.Up("GridSample", 20, {"mode"}, GridSampleFrom20);
  steps.Down("GridSample", 16, {}, GridSampleByGathering);
  steps.Down("AffineGrid", 20, {"align_corners"}, AffineGrid);
  steps.Down("DeformConv", 19, {"group", "offset_group"}, DeformConv);
  steps.Down("RoiAlign", 16, {"coordinate_transformation_mode"}, RoiAlignBelow16);
  steps.Up("RoiAlign", 16, {}, RoiAlignFrom16);
  steps.Down("RoiAlign", 10, {}, RoiAlignByGathering);
}

}  // namespace opsmith

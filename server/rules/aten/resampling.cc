// Interpolation and sampling.

#include <algorithm>
#include <array>
#include <cmath>

#include "builder/builder.h"
#include "rules/aten/common.h"
#include "rules/onnx/interpolation.h"

namespace opsmith {
namespace {

using enum DType;

struct Kernel {
  std::string_view name;
  std::string_view mode;
  int64_t rank;
  bool is_centered = true;
  bool antialiases = false;

  // Whether an axis that keeps its length is copied, whatever its factor.
  bool copies() const { return mode == "linear" || antialiases; }
};

constexpr Kernel kKernels[] = {{"upsample_nearest1d", "nearest", 1, false},
                               {"upsample_nearest2d", "nearest", 2, false},
                               {"upsample_nearest3d", "nearest", 3, false},
                               {"_upsample_nearest_exact1d", "nearest", 1},
                               {"_upsample_nearest_exact2d", "nearest", 2},
                               {"_upsample_nearest_exact3d", "nearest", 3},
                               {"upsample_linear1d", "linear", 1},
                               {"upsample_bilinear2d", "linear", 2},
                               {"upsample_trilinear3d", "linear", 3},
                               {"upsample_bicubic2d", "cubic", 2},
                               {"_upsample_bilinear2d_aa", "linear", 2, true, true},
                               {"_upsample_bicubic2d_aa", "cubic", 2, true, true}};

constexpr int64_t kSmallImage = 128;

// A factor of 0 is none.
struct Stretch {
  Dim from;
  Dim to;
  double factor = 0;
  bool may_keep_length = false;  // Under a factor that would move its elements.
};

// How far apart the results lie in the input, in torch's own arithmetic.
Value StepOf(const Stretch& stretch, bool aligns_corners, DType dtype) {
  const auto real = [&](Dim size) { return Cast(SizeScalar(size), dtype); };
  if (aligns_corners)
    return real(Min(stretch.to - 1, 1) * (stretch.from - 1)) / real(Max(stretch.to - 1, 1));
  return stretch.factor > 0 ? Scalar(dtype, 1 / stretch.factor)
                            : real(stretch.from) / real(stretch.to);
}

// For small images, torch's `nearest` ignores a factor under which an axis stays or doubles.
Value NearestStep(const Stretch& stretch, Dim height_and_width) {
  const Value from = SizeScalar(stretch.from);
  const Value to = SizeScalar(stretch.to);
  return Where(And(Less(SizeScalar(height_and_width), kSmallImage + 1),
                   Or(Equal(to, from), Equal(to, from * 2))),
               StepOf({stretch.from, stretch.to}, false, kFloat32),
               StepOf(stretch, false, kFloat32));
}

// Torch's kernel for all but small images rounds at other places.
Value NearestPositions(const Kernel& kernel, const Stretch& stretch, const Dims& shape,
                       DType dtype) {
  const Value index = Cast(Iota(stretch.to), kFloat32);
  const Dim height_and_width = kernel.rank == 2 ? shape[2] + shape[3] : kSmallImage + 1;
  const Value step = kernel.rank == 2 && !kernel.is_centered && stretch.factor > 0
                         ? NearestStep(stretch, height_and_width)
                         : StepOf(stretch, false, kFloat32);
  const Value plain = (kernel.is_centered ? index + 0.5 : index) * step;
  if (!kernel.is_centered && dtype == kFloat32) return Floor(plain);
  const Value wide_step = Cast(StepOf(stretch, false, dtype), kFloat64);
  const Value wide_index = Cast(index, kFloat64);
  const Value fine = kernel.is_centered
                         ? Cast(Cast(wide_step * (wide_index + 0.5) - 0.5, dtype), kFloat64) + 0.5
                         : wide_step * wide_index;
  return Floor(
      Where(Less(SizeScalar(height_and_width), kSmallImage + 1), plain, Cast(fine, kFloat32)));
}

Value Take(Value x, int64_t axis, Value positions) {
  return Gather(x, axis, AssumeNonNegative(Cast(ClampToAxis(positions, x.dim(axis)), kInt64)));
}

Value ResampleAxis(const Kernel& kernel, Value x, int64_t axis, const Stretch& stretch,
                   bool aligns_corners) {
  const DType dtype = x.dtype();
  const Value step = StepOf(stretch, aligns_corners, dtype);
  const Value index = Cast(Iota(stretch.to), dtype);
  Filter filter = {.is_cubic = kernel.mode == "cubic"};
  if (kernel.antialiases) {
    if (!FixedNumber(step))
      Refuse("with align_corners or an uneven factor, antialiasing needs fixed sizes");
    filter = {filter.is_cubic, -0.5, 1 / std::max(FixedNumber(step).value_or(1), 1.0)};
  }
  Value centers = aligns_corners && !kernel.antialiases ? index * step : (index + 0.5) * step - 0.5;
  if (kernel.copies() && stretch.may_keep_length)
    centers = Where(Equal(SizeScalar(stretch.from), SizeScalar(stretch.to)), index, centers);
  auto [positions, weights] = TapsAround(centers, 2, filter);
  if (kernel.antialiases) {
    weights = weights * Cast(IsOnAxis(positions, stretch.from), dtype);
    weights = weights / Reduce("ReduceSum", weights, {0}, true);
  }
  return Reduce("ReduceSum",
                Take(x, axis, positions) * Unsqueeze(weights, AxisRange(2, x.rank() + 1 - axis)),
                {axis}, false);
}

// Torch multiplies by the ratio's reciprocal, and in float32 41 * (1 / 41) is below 1.
bool StepsFallShort(const Stretch& stretch, double ratio) {
  return stretch.from != 1 && static_cast<float>(ratio) * static_cast<float>(1 / ratio) < 1;
}

// Runtimes round positions in their own way, so Resize serves where that cannot matter.
Value Resample(const Kernel& kernel, Value self, const std::vector<Stretch>& stretches,
               bool aligns_corners) {
  Require(self.rank() == kernel.rank + 2 && std::ssize(stretches) == kernel.rank,
          "it needs {} spatial axes", kernel.rank);
  const bool is_nearest = kernel.mode == "nearest";
  if (!is_nearest && !IsFloat(self.dtype()))
    Refuse("torch interpolates integers in fixed point; cast to a float first");
  Dims shape = Before(self.shape(), 2);
  std::vector<double> factors = {1, 1};
  bool is_whole = true;
  bool follows_sizes = true;
  for (const Stretch& stretch : stretches) {
    const auto& [from, to, factor, may_keep_length] = stretch;
    const Dim ratio = FloorDiv(to, Max(from, 1));
    const bool divides = ratio.is_constant() && from * ratio == to;
    shape.push_back(to);
    factors.push_back(divides ? static_cast<double>(ratio.constant()) : 0);
    const bool fits =
        factor == 0 || (from.is_constant() ? static_cast<double>(from.constant()) * factor ==
                                                 static_cast<double>(to.constant())
                                           : factor == factors.back());
    is_whole &= divides && fits && (kernel.is_centered || !StepsFallShort(stretch, factors.back()));
    follows_sizes &= fits || aligns_corners;
  }
  if (shape == self.shape() && (follows_sizes || kernel.copies())) return self;
  const bool is_fixed = AllConstant(From(self.shape(), 2)) && AllConstant(From(shape, 2));
  Value x = is_nearest ? self : Widened(self);
  if (is_nearest ? !is_whole
                 : !follows_sizes || x.dtype() == kFloat64 ||
                       (kernel.antialiases && (is_fixed || aligns_corners))) {
    for (int64_t axis = 2; const Stretch& stretch : stretches) {
      if (is_nearest) {
        x = Take(
            x, axis,
            NearestPositions(kernel, stretch, shape, x.dtype() == kFloat64 ? kFloat64 : kFloat32));
      } else if (stretch.from != stretch.to || !kernel.copies()) {
        x = ResampleAxis(kernel, x, axis, stretch, aligns_corners);
      }
      ++axis;
    }
    return Cast(x, self.dtype());
  }
  Attributes how = {{"mode", kernel.mode},
                    {"coordinate_transformation_mode", is_nearest       ? "asymmetric"
                                                       : aligns_corners ? "align_corners"
                                                                        : "half_pixel"}};
  if (is_nearest) how.push_back({"nearest_mode", "floor"});
  if (kernel.antialiases)
    how.append_range(Attributes{{"antialias", 1}, {"exclude_outside", 1}, {"cubic_coeff_a", -0.5}});
  const Value scales =
      is_whole ? Builder::Current().Constant(Tensor::Of(kFloat32, {self.rank()}, factors))
               : Value();
  return Cast(
      WithShape(Op("Resize", {x, {}, scales, is_whole ? Value() : SizeVector(shape)}, how), shape),
      self.dtype());
}

Dim Scaled(Dim size, double factor) {
  Require(factor > 0 && factor <= kMaxResults, "its scale factor is out of range");
  if (factor == std::floor(factor)) return size * static_cast<int64_t>(factor);
  return ToDim(AssumeNonNegative(Cast(Cast(SizeScalar(size), kFloat64) * factor, kInt64)));
}

// Either list may be None, and so may each factor.
Value Interpolate(const Kernel& kernel, Value x, Operand sizes, bool aligns_corners,
                  Operand factors) {
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < kernel.rank; ++i) {
    const auto item = [&](Operand list) {
      return list.is_none() || i >= std::ssize(list.AsList()) ? Argument() : list.AsList()[i];
    };
    const double factor = item(factors).is_none() ? 0 : item(factors).AsDouble();
    // From 1.5 up, only a lone element keeps its length.
    const bool may_keep_length = sizes.is_none() ? factor > 1 && factor < 1.5 : factor > 0;
    stretches.push_back({x.dim(2 + i),
                         sizes.is_none() ? Scaled(x.dim(2 + i), factor) : item(sizes).AsDim(),
                         factor, may_keep_length});
  }
  return Resample(kernel, x, stretches, aligns_corners);
}

// One function for each number of trailing arguments: align_corners, if any, and then the factors.
template <typename... Rest>
void AddPerAxis(AtenRules& rules, const Kernel& kernel, std::string_view schema) {
  rules.Add(schema, [&kernel](Value x, Operand sizes, Rest... rest) {
    Argument::List factors = {rest...};
    const bool aligns_corners = kernel.mode != "nearest" && factors.front().AsBool();
    if (kernel.mode != "nearest") factors.erase(factors.begin());
    return Interpolate(kernel, x, sizes, aligns_corners, factors);
  });
}

void RegisterKernel(AtenRules& rules, const Kernel& kernel) {
  const bool is_nearest = kernel.mode == "nearest";
  const std::string_view corners = is_nearest ? "" : ", bool align_corners";
  const std::string_view vector = rules.Keep(Format(
      "aten::{}.vec(Tensor input, SymInt[]? output_size{}, float[]? scale_factors) -> Tensor",
      kernel.name, corners));
  if (is_nearest) {
    rules.Add(vector, [&kernel](Value x, Operand sizes, Operand factors) {
      return Interpolate(kernel, x, sizes, false, factors);
    });
  } else {
    rules.Add(vector, [&kernel](Value x, Operand sizes, bool aligns, Operand factors) {
      return Interpolate(kernel, x, sizes, aligns, factors);
    });
  }
  constexpr std::string_view kFactors[] = {
      "float? scales=None", "float? scales_h=None, float? scales_w=None",
      "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  constexpr std::array kAdders = {&AddPerAxis<Operand>, &AddPerAxis<Operand, Operand>,
                                  &AddPerAxis<Operand, Operand, Operand>,
                                  &AddPerAxis<Operand, Operand, Operand, Operand>};
  kAdders.at(kernel.rank - (is_nearest ? 1 : 0))(
      rules, kernel,
      rules.Keep(Format("aten::{}(Tensor self, SymInt[{}] output_size{}, {}) -> Tensor",
                        kernel.name, kernel.rank, corners, kFactors[kernel.rank - 1])));
}

Value GridSampler(Value input, Value grid, int64_t mode, int64_t padding, bool align_corners) {
  return Cast(Op("GridSample", {Widened(input), Widened(grid)},
                 {{"mode", Pick(mode, {"linear", "nearest", "cubic"})},
                  {"padding_mode", Pick(padding, {"zeros", "border", "reflection"})},
                  {"align_corners", align_corners}}),
              input.dtype());
}

// Torch puts a lone element in the middle, which ONNX does only without align_corners. So where an
// axis may have one, the matrices stretch that grid to the corners.
Value AffineGrid(Value theta, const Dims& size, bool align_corners) {
  const Dims extents = From(size, 2);
  if (align_corners &&
      !std::ranges::all_of(extents, [](Dim each) { return SurelyLess(1, each); })) {
    Dims lengths(extents.rbegin(), extents.rend());
    lengths.push_back(1);  // The translation stays.
    Dims gaps;
    for (const Dim length : lengths) gaps.push_back(Max(length - 1, 1));
    const Value matrices = Widened(theta);
    const auto real = [&](const Dims& sizes) { return Cast(SizeVector(sizes), matrices.dtype()); };
    return Cast(AffineGrid(matrices * (real(lengths) / real(gaps)), size, false), theta.dtype());
  }
  return WithShape(Op("AffineGrid", {theta, SizeVector(size)}, {{"align_corners", align_corners}}),
                   Joined(Joined({theta.dim(0)}, extents), {std::ssize(extents)}));
}

}  // namespace

void RegisterResampling(AtenRules& rules) {
  for (const Kernel& kernel : kKernels) RegisterKernel(rules, kernel);
  rules.Add(
      "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
      "bool align_corners) -> Tensor",
      GridSampler);
  rules.Add(
      "aten::grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
      "bool align_corners) -> Tensor",
      GridSampler);
  rules.Add(
      "aten::grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
      "bool align_corners) -> Tensor",
      GridSampler);
  rules.Add(
      "aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
      AffineGrid);
}

}  // namespace opsmith

// Operators that put copies of elements together in a new order.

#include <algorithm>
#include <ranges>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value RepeatAxes(Value self, const Dims& repeats) {
  return repeats.empty() ? self
                         : Op("Tile", {WithRank(self, std::ssize(repeats)), SizeVector(repeats)});
}

Value Tile(Value self, const Dims& repeats) {
  return RepeatAxes(
      self, Joined(Dims(std::max<int64_t>(self.rank() - std::ssize(repeats), 0), 1), repeats));
}

Value Crop(Value x, const Dims& pads) {
  for (int64_t i = 0; i < std::ssize(pads); i += 2) {
    const int64_t axis = x.rank() - 1 - (i / 2);
    x = Slice(x, axis, -Min(pads[i], 0), x.dim(axis) + Min(pads[i + 1], 0));
  }
  return x;
}

// Torch lists the pads from the last axis back, and crops where they are negative.
Value PadAxes(Value self, const Dims& pads, Value fill, std::string_view mode) {
  const int64_t rank = self.rank();
  Require(pads.size() % 2 == 0 && std::ssize(pads) <= 2 * rank, "{} pads do not fit rank {}",
          pads.size(), rank);
  Dims growth(2 * rank, 0);
  for (int64_t i = 0; i < std::ssize(pads); ++i)
    growth[(i % 2 * rank) + rank - 1 - (i / 2)] = Max(pads[i], 0);
  if (mode == "wrap" && std::ranges::any_of(pads, [](Dim pad) { return !SurelyLessEqual(0, pad); }))
    return Pad(Crop(self, pads), growth, {}, mode);  // It wraps around what is left.
  for (int64_t i = 0; i < 2 * rank && mode == "reflect"; ++i) {
    Require(growth[i] == 0 || !SurelyLessEqual(self.dim(i % rank), growth[i]),
            "a reflection must be shorter than its axis");
  }
  return Crop(Pad(self, growth, fill, mode), pads);
}

Value ConstantPad(Value self, const Dims& pads, Operand fill) {
  return PadAxes(self, pads, ToTensor(fill, self.dtype()), "constant");
}

Value CatAfter(Values parts, int64_t axis, Value (*prepare)(Value)) {
  for (Value& part : parts) part = prepare(part);
  return Cat(parts, axis);
}

Value HStack(const Values& parts) {
  return CatAfter(parts, !parts.empty() && parts[0].rank() > 1 ? 1 : 0, AtLeast1D);
}

Value VStack(const Values& parts) {
  return CatAfter(parts, 0, [](Value x) { return WithRank(x, 2); });
}

Value DStack(const Values& parts) {
  return CatAfter(parts, 2, [](Value x) { return AtLeast(x, 3); });
}

Value ColumnStack(const Values& parts) {
  return CatAfter(parts, 1, [](Value x) { return x.rank() < 2 ? Reshape(x, {x.size(), 1}) : x; });
}

Value BlockDiagonal(Values blocks) {
  Dim width = 0;
  for (Value& block : blocks) width = width + (block = WithRank(block, 2)).dim(1);
  for (Dim start = 0; Value& block : blocks) {
    const Dim end = start + block.dim(1);
    block = ConstantPad(block, {std::exchange(start, end), width - end}, 0);
  }
  return Cat(blocks, 0);
}

Value CartesianProduct(const Values& vectors) {
  Values columns = MeshGrid(vectors, "ij");
  for (Value& column : columns) column = Flat(column);
  return columns.size() == 1 ? columns.front() : Stack(columns, 1);
}

Value Combinations(Value self, int64_t count, bool repeats) {
  Require(count >= 0 && std::cmp_less_equal(count, kMaxRank), "it cannot pick {} elements", count);
  if (count == 0) return Full({0}, 0, self.dtype());
  const Values grid = MeshGrid(Values(count, Iota(self.size())), "ij");
  Value rises = Full(grid[0].shape(), true, DType::kBool);
  for (int64_t i = 1; i < count; ++i)
    rises = And(rises, Op(repeats ? "LessOrEqual" : "Less", {grid[i - 1], grid[i]}));
  return Gather(self, 0, SwapAxes(Op("NonZero", {rises}), 0, 1));
}

Value Rotate(Value self, int64_t turns, const Ints& axes) {
  Require(axes.size() == 2, "it needs two axes");
  turns &= 3;
  if (turns % 2 == 0) return turns == 0 ? self : Flip(self, axes);
  return SwapAxes(Flip(self, {axes[turns == 1 ? 1 : 0]}), axes[0], axes[1]);
}

Value PixelShuffle(Value self, int64_t factor) {
  Require(factor > 0, "its factor must be positive");
  const Dims shape = {FloorDiv(self.dim(-3), Dim(factor) * factor), self.dim(-2) * factor,
                      self.dim(-1) * factor};
  const Dims batch = Before(self.shape(), -3);
  const Value images = Reshape(self, Joined({Product(batch)}, From(self.shape(), -3)));
  if (!IsFloat(self.dtype())) {  // ONNX Runtime's DepthToSpace takes few integers.
    const Value blocks =
        Reshape(images, {Product(batch) * shape[0], factor, factor, self.dim(-2), self.dim(-1)});
    return Reshape(Transpose(blocks, {0, 3, 1, 4, 2}), Joined(batch, shape));
  }
  const Value result = Op("DepthToSpace", {images}, {{"blocksize", factor}, {"mode", "CRD"}});
  return Reshape(WithShape(result, Joined({Product(batch)}, shape)), Joined(batch, shape));
}

Value PixelUnshuffle(Value self, int64_t factor) {
  const Dim height = FloorDiv(self.dim(-2), factor);
  const Dim width = FloorDiv(self.dim(-1), factor);
  const Value blocks =
      Reshape(self, {Product(Before(self.shape(), -2)), height, factor, width, factor});
  return Reshape(Transpose(blocks, {0, 2, 4, 1, 3}),
                 Joined(Before(self.shape(), -3), {self.dim(-3) * factor * factor, height, width}));
}

Value ChannelShuffle(Value self, Dim groups) {
  const Value grouped = Reshape(
      self, Joined({self.dim(0), groups, FloorDiv(self.dim(1), groups)}, From(self.shape(), 2)));
  return Reshape(SwapAxes(grouped, 1, 2), self.shape());
}

Value DiagonalEmbed(Value self, int64_t offset, int64_t row, int64_t column) {
  const Ints axes = NormalizeAxes({row, column}, self.rank() + 1);
  const Dim size = self.dim(-1) + Max(offset, -Dim(offset));
  const Value columns =
      Unsqueeze(ConstantPad(self, {Max(offset, 0), Max(-Dim(offset), 0)}, 0), {self.rank() - 1});
  const Value planes = Where(Equal(Unsqueeze(Iota(size), {1}) + offset, Iota(size)), columns, 0);
  const Value ordered = axes[0] < axes[1] ? planes : SwapAxes(planes, -2, -1);
  return MoveAxis(MoveAxis(ordered, -2, std::ranges::min(axes)), -1, std::ranges::max(axes));
}

Value Diag(Value self, int64_t offset) {
  return self.rank() == 1 ? DiagonalEmbed(self, offset, 0, 1)
                          : Diagonal(self, offset, Axis(0), Axis(1));
}

}  // namespace

Value Cat(Values parts, int64_t axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  DType dtype = DType::kUnknown;
  for (const Value part : parts) dtype = PromoteTypes(dtype, part.dtype());
  for (Value& part : parts) part = Cast(part, dtype);
  const Value first = parts.front();
  absl::erase_if(parts, [](Value part) {
    return part.shape() == Dims{0};
  });  // Torch lets these join any rank.
  return parts.empty() ? first : Concat(parts, axis);
}

Value Stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = Unsqueeze(part, {NormalizeAxis(axis, part.rank() + 1)});
  return Cat(parts, axis);
}

Value Flip(Value self, const Ints& axes) {
  for (const int64_t axis : AxesOf(self, axes))
    self = WithShape(Slice(self, axis, -1, -kEnd, -1), self.shape());
  return self;
}

Value Roll(Value self, const Dims& shifts, const Ints& axes) {
  if (self.size() == 0 || self.rank() == 0) return self;
  if (axes.empty()) return Reshape(Roll(Flat(self), shifts, {0}), self.shape());
  Require(shifts.size() == axes.size(), "it needs a shift for each axis");
  for (const auto [shift, axis] : std::views::zip(shifts, axes)) {
    const Dim cut = Mod(-shift, Max(self.dim(axis), 1));
    self = WithShape(Concat({Slice(self, axis, cut, kEnd), Slice(self, axis, 0, cut)}, axis),
                     self.shape());
  }
  return self;
}

Value PadInMode(Value self, const Dims& pads, std::string_view mode, Operand fill) {
  if (mode == "constant") return ConstantPad(self, pads, fill);
  if (mode == "reflect") return PadAxes(self, pads, {}, "reflect");
  Require(mode == "replicate" || mode == "circular", "'{}' is not a padding mode", mode);
  // ONNX Runtime cannot wrap an empty batch, whose result is empty in any mode.
  if (mode == "circular" && self.rank() > 0 && self.dim(0) == 0) return ConstantPad(self, pads, 0);
  return PadAxes(self, pads, {}, mode == "circular" ? "wrap" : "edge");
}

void RegisterJoining(AtenRules& rules) {
  rules.Add("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", Cat);

  rules.Add("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", Stack);
  rules.Add("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor", RepeatAxes);
  rules.Add("aten::tile(Tensor self, SymInt[] dims) -> Tensor", Tile);
  rules.Add("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", Roll);
  rules.Add("aten::flip(Tensor self, int[] dims) -> Tensor", Flip);
  rules.Add(
      "aten::pad(Tensor self, SymInt[] pad, str mode=\"constant\", float? value=None) -> Tensor",
      PadInMode);
  rules.Add("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor",
            ConstantPad);
  for (const int rank : {1, 2, 3}) {
    for (const auto& [name, mode] :
         {std::pair("reflection", "reflect"), std::pair("replication", "edge")}) {
      rules.Add(rules.Keep(Format("aten::{}_pad{}d(Tensor self, SymInt[{}] padding) -> Tensor",
                                  name, rank, 2 * rank)),
                [mode](Value self, const Dims& pads) { return PadAxes(self, pads, {}, mode); });
    }
  }
  rules.Add("aten::hstack(Tensor[] tensors) -> Tensor", HStack);
  rules.Add("aten::vstack(Tensor[] tensors) -> Tensor", VStack);
  rules.Add("aten::dstack(Tensor[] tensors) -> Tensor", DStack);
  rules.Add("aten::column_stack(Tensor[] tensors) -> Tensor", ColumnStack);
  rules.Add("aten::block_diag(Tensor[] tensors) -> Tensor", BlockDiagonal);
  rules.Add("aten::cartesian_prod(Tensor[] tensors) -> Tensor", CartesianProduct,
            kMaybeViewIfAlone);
  rules.Add("aten::combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor",
            Combinations);
  rules.Add("aten::fliplr(Tensor self) -> Tensor", +[](Value self) { return Flip(self, {1}); });
  rules.Add("aten::flipud(Tensor self) -> Tensor", +[](Value self) { return Flip(self, {0}); });
  rules.Add("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", Rotate);
  rules.Add("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", PixelShuffle);
  rules.Add("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", PixelUnshuffle);
  rules.Add("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", ChannelShuffle);
  rules.Add("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
            DiagonalEmbed);
  rules.Add("aten::diag(Tensor self, int diagonal=0) -> Tensor", Diag);
  rules.Add(
      "aten::diagflat(Tensor self, int offset=0) -> Tensor",
      +[](Value self, int64_t offset) { return Diag(Flat(self), offset); });
}

}  // namespace opsmith

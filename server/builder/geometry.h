// Size arithmetic that inference, folding, rules and steps must agree on.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace opsmith {

// NumPy's broadcasting. Refuses shapes that surely clash.
Dims Broadcast(const Dims& a, const Dims& b, Symbols& symbols);

// `shape` with a new symbol for each dynamic size.
Dims Anonymized(Dims shape, Symbols& symbols);

// `shape` with its -1, if any, replaced so that it holds as many elements as `source`.
Dims ResolveReshape(const Dims& source, Dims shape);

// Transpose's `perm`, checked, with its default filled in.
Ints Permutation(const Call& call);

// The elements start, start + step, ... of one axis. `start` and `count` are within the axis, and
// absent when the sign of a bound is unknown.
struct AxisSlice {
  int64_t axis = 0;
  int64_t step = 1;
  std::optional<Dim> start;
  std::optional<Dim> count;
};

// What a Slice selects, or nothing when its axes or steps depend on data.
std::optional<std::vector<AxisSlice>> ResolveSlice(const Call& call);

// The attribute `axis`, counted from the front of the first operand.
int64_t AxisOf(const Call& call);

// The attribute `axes`, counted from the front. All axes if it is missing or empty.
Ints ChosenAxes(const Call& call);

// The sliding window of Conv or a pooling operator, with each default filled in.
struct Window {
  explicit Window(const Call& call);

  size_t rank() const { return kernel.size(); }
  int64_t Extent(size_t axis) const;
  // How many windows fit along a spatial axis of length `size`.
  Dim Count(size_t axis, Dim size) const;
  // Whether the axis is known to be shorter than one window by less than a stride. ONNX's formula
  // then gives no window, but its shape inference and ONNX Runtime round toward one.
  bool IsClipped(size_t axis, Dim size) const;
  // The end padding with which rounding down gives the windows that `ceil_mode` does.
  int64_t EndPadWithoutCeil(size_t axis) const;

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;  // Every beginning, then every end.
  bool pads_to_same = false;
  bool ceil_mode = false;
};

}  // namespace opsmith

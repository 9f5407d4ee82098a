// Reading a tensor between its elements. Coordinates and positions are floats, which every opset
// can compare.
#pragma once

#include "builder/ops.h"
#include "registry/onnx_steps.h"

namespace opsmith {

struct Filter {
  bool is_cubic = false;
  double cubic_coefficient = -0.75;
  double scale = 1;  // Below 1, the filter is wider by the inverse.
};

// The whole positions that a filter reads, and how much each counts.
struct Taps {
  Value positions;
  Value weights;
};

// The taps lie along a new first axis, in tensors of rank `rank`.
Taps TapsAround(Value coordinates, int64_t rank, const Filter& filter = {});

// The nearest coordinates from 0 to `size` - 1.
Value ClampToAxis(Value coordinates, Dim size);
// False for NaN.
Value IsOnAxis(Value positions, Dim size);
// Takes `indices` along `axis` where `valid` holds, and gives zeros elsewhere.
Value GatherOrZero(Value x, int64_t axis, Value indices, Value valid);

// The resampling that a Resize or an Upsample of any version does, with one Gather for each axis.
Value ResizeByGathering(const OnnxNode& node);

// Null for an empty operand, which is how Resize-11 omits one.
Value UnlessEmpty(Value operand);

}  // namespace opsmith

// Arithmetic that the aten rules and the ONNX steps share.
#pragma once

#include <cstdint>
#include <limits>

#include "builder/ops.h"

namespace opsmith {

// By multiplying, which keeps every digit of an integer. `exponent` is at least 1.
inline Value PositivePower(Value x, int64_t exponent) {
  if (exponent == 1) return x;
  const Value root = PositivePower(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

inline double LargestFloat(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? 0x1.ffcp15 : 0x1.fep127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

inline double Epsilon(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? 0x1p-10 : 0x1p-7;
  return dtype == DType::kFloat32 ? 0x1p-23 : 0x1p-52;
}

// From 11, Clip takes a missing bound as the dtype's finite extreme on the side of `sign`.
inline Value BoundOrExtreme(Value bound, Value x, int sign) {
  if (bound) return bound.type().shape ? Reshape(bound, {}) : bound;
  return !IsFloat(x.dtype()) ? bound : Like(x, sign * LargestFloat(x.dtype()));
}

inline Value ClipByExtrema(Value x, Value low, Value high) {
  if (low) x = Op("Max", {x, low});
  return high ? Op("Min", {x, high}) : x;
}

}  // namespace opsmith

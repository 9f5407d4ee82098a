// Arithmetic that several families share.
#pragma once

#include <cstdint>

#include "builder/ops.h"

namespace opsmith {

// By multiplying, which keeps every digit of an integer. `exponent` is at least 1.
inline Value PositivePower(Value x, int64_t exponent) {
  if (exponent == 1) return x;
  const Value root = PositivePower(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

}  // namespace opsmith

#pragma once

#include <cstdint>
#include <optional>

#include "builder/builder.h"

namespace opsmith {

// A constant of this size costs a file no more than a few nodes do.
inline constexpr int64_t kAlwaysFoldedBytes = 2048;

// The position of `index`, which may count from the end. Refuses one that is out of range.
int64_t CheckedIndex(int64_t index, int64_t size);
// A Gather that is not is left as it is, since it may be on a path that is never taken.
bool AreInRange(std::span<const int64_t> indices, int64_t size);

// The results of a call on constants, if it is one that folds and they take at most `max_bytes`.
// Operators that only move or cast elements give recipes, and read no weights.
std::optional<Values> Fold(const Call& call, const OutputFacts& facts, int64_t max_bytes);

// The part of `Fold` that computes: elementwise operators and Range.
std::optional<Tensor> Evaluate(const Call& call, DType dtype, const Ints& shape);

}  // namespace opsmith

// What narrowing to float16 and to int32 share. A narrowed node gives its result cast back up, so
// that the rest of the graph stays valid, and the next narrowed node looks through that cast.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "builder/builder.h"

namespace opsmith {

// Of a node that is not blocked.
std::string OperatorName(const Node& node);
// Whether each element of the results is one of the operands'.
bool OnlyMoves(const Call& call);
// Whether the operand `index` only limits the result from above, or from below.
bool IsBound(const Call& call, size_t index, bool upper);

// Whether `x` is a cast from a dtype all of whose values `narrow` holds.
bool IsCastFrom(Value x, DType narrow);
// A constant stays a recipe.
Value Narrowed(Value x, DType narrow);
// A constant with its finite elements clamped. `T` is int64_t or double.
template <typename T>
Value Saturated(Value constant, DType narrow, T lowest, T highest);

// Emits `call`, which is `old` with some operands narrowed, and casts its results back up.
Values EmitNarrowed(const Node& old, Call call, const OutputFacts& facts, DType narrow);

// As in "a, b, c and 2 more".
std::string SomeOf(const std::set<std::string>& names);

}  // namespace opsmith

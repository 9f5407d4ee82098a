#pragma once

#include <optional>
#include <vector>

#include "builder/builder.h"
#include "ir/graph.h"

namespace opsmith {

// What is known of a call's results. Refuses operands that cannot go together.
OutputFacts Infer(const Call& call, Symbols& symbols);

// The parts of `Infer`, one to a file.

// Symbolic shapes, for the operators where libonnx would lose them. One shape serves all results.
std::vector<Dims> InferShapes(const Call& call, Symbols& symbols);
OutputFacts InferWithLibonnx(const Call& call, Symbols& symbols);
// For If, Loop and Scan.
OutputFacts InferFromBlocks(const Call& call, Symbols& symbols);
std::optional<Dims> InferContents(const Call& call);
bool InferNonNegative(const Call& call);
bool IsNonNegative(Value value);

}  // namespace opsmith

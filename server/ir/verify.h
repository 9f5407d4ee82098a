#pragma once

#include "ir/graph.h"

namespace opsmith {

// Checks the contract of a legalized graph, and throws std::logic_error on a breach:
// no source node is left, and each value is typed, and defined before use in an enclosing block.
// Each node must also be in the version that `opset` has.
void Verify(const Graph& graph, int opset);

}  // namespace opsmith

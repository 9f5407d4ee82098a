#pragma once

#include "ir/graph.h"

namespace opsmith {

// The rewrites that need to know every use of a value: operators on weights that leave the file no
// larger, BatchNormalization and Pad into Conv, division by a root, and chains of moves.
Graph Simplify(Graph graph, Arena& arena);

}  // namespace opsmith

// Finds the user's own code in the debug records of a TorchScript archive.
#pragma once

#include <vector>

#include "formats/archive.h"
#include "ir/graph.h"
#include "ir/script.h"

namespace opsmith {

// Gives each of the script's call sites that a diagnostic names its source line: that of the
// innermost caller outside torch itself.
void LocateCallSites(const Script& script, const std::vector<Diagnostic>& diagnostics,
                     Archive& archive, Arena& arena);

}  // namespace opsmith

#pragma once

#include <string_view>
#include <vector>

#include "ir/value.h"

namespace opsmith {

// A label for each axis. A letter is labelled by its code. The axes of an ellipsis count up to -1,
// so they line up as broadcasting has them, and sort before the letters.
struct EinsumLabels {
  std::vector<Ints> inputs;
  Ints output;
};

// Refuses an equation that does not fit the operands' ranks.
EinsumLabels ParseEinsum(std::string_view equation, const Ints& ranks);
EinsumLabels ParseEinsum(std::string_view equation, const Values& operands);

}  // namespace opsmith

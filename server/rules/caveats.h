#pragma once

#include <string_view>

#include "ir/graph.h"

namespace opsmith {

// What the rule of a PyTorch operator refuses, for people. Empty if that is nothing in particular.
std::string_view CaveatsOf(const Target& target);

}  // namespace opsmith

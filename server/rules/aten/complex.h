// Complex tensors by their parts.
#pragma once

#include "rules/aten/common.h"

namespace opsmith {

Complex FromParts(Value real, Value imaginary);
// These take a tensor, real or complex.
Value RealPart(Operand z);
Value ImaginaryPart(Operand z);

// Lets the operators that move or add elements take complex tensors.
void ExtendLinearRules(AtenRules& rules);

}  // namespace opsmith

#pragma once

#include "formats/pickle.h"

namespace opsmith {

// Refuses a pickle that does not have the form that torch writes.
void CheckPickle(bool holds);
const Object& Item(const Object& tuple, size_t index);
[[noreturn]] void RefuseOwnState(std::string_view type);
[[noreturn]] void RefuseQuantized();
// What calling `global` on the tuple `arguments` would give. Refuses any global that is not known.
Object* ApplyGlobal(const Object& global, const Object& arguments, const PickleContext& context);

}  // namespace opsmith

#pragma once

#include <string>
#include <string_view>

namespace opsmith {

void RequireIntactModel(bool intact);

// Whether `file` is framed as a model is. Protobuf lets the fields come in any order.
bool HasFieldsOfModel(std::string_view file);

// A serialized ModelProto without its large tensors' elements. Each of those becomes external data
// with no location, whose offset and length are in `file` itself.
std::string WithoutLargeTensors(std::string_view file);

}  // namespace opsmith

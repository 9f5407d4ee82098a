#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "onnx/onnx_pb.h"

namespace opsmith {

using Imports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

bool IsDefaultDomain(std::string_view domain);

// The version at which the nodes of `domain` are read, if it is imported.
std::optional<int64_t> ImportedVersion(const Imports& imports, std::string_view domain);

}  // namespace opsmith

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "onnx/onnx_pb.h"

namespace opsmith {

using Imports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

bool IsDefaultDomain(std::string_view domain);

// The version at which each imported domain's nodes are read. The default domain is "".
using Versions = absl::flat_hash_map<std::string, int64_t>;
Versions ImportedVersions(const Imports& imports);

}  // namespace opsmith

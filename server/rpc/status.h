// The engine's statuses on the wire.
#pragma once

#include <grpcpp/support/status.h>

#include <chrono>
#include <cstddef>

#include "absl/status/status.h"

namespace opsmith {

// The name that health checks know the service by.
inline constexpr char kConverterService[] = "opsmith.v1.Converter";

// The diagnostics go in the details, as far as they fit in `max_diagnostics_bytes`.
grpc::Status ToGrpc(const absl::Status& status, size_t max_diagnostics_bytes);
absl::Status FromGrpc(const grpc::Status& status);

// How long the server asks its caller to wait first, or 0.
std::chrono::milliseconds RetryDelayOf(const absl::Status& status);

}  // namespace opsmith

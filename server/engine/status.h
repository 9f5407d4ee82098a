// Where exceptions end: diagnostics as the public messages, and failures as statuses.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/diagnostic.h"
#include "opsmith/v1/conversion.pb.h"

namespace opsmith {

// With these, diagnostics stay within the 4 MiB that gRPC's clients take by default.
inline constexpr size_t kMaxFailureBytes = size_t{3} << 20;
inline constexpr size_t kMaxWarningBytes = size_t{512} << 10;
inline constexpr size_t kMaxBlockerBytes = size_t{128} << 10;  // For each opset of an inspection.

// The key of the payload that a failure carries its `v1::Diagnostics` in.
inline constexpr std::string_view kDiagnosticsUrl = "type.googleapis.com/opsmith.v1.Diagnostics";

// Merges those that repeat at one source line. All text becomes printable.
v1::Diagnostics ToProto(std::span<const Diagnostic> diagnostics);
// Drops the entries past `max_bytes`, and adds them to `omitted`.
void Shorten(v1::Diagnostics& all, size_t max_bytes);
// For a field that has no `omitted`: a last entry counts those that do not fit.
v1::Diagnostics ToList(std::span<const Diagnostic> diagnostics, size_t max_bytes);
absl::Status Failure(std::span<const Diagnostic> diagnostics);
absl::Status Failure(Code code, std::string message);
// Empty for a status that did not come from `Failure`.
v1::Diagnostics DiagnosticsOf(const absl::Status& status);
// Whether the same call may succeed later.
bool IsRetryable(const absl::Status& status);

// Runs `body`, and turns what it throws into a failure.
absl::Status Guarded(absl::FunctionRef<absl::Status()> body);

}  // namespace opsmith

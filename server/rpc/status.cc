#include "rpc/status.h"

#include <google/protobuf/util/time_util.h>

#include <string>

#include "absl/strings/cord.h"
#include "engine/status.h"
#include "google/rpc/status.pb.h"

namespace opsmith {

using google::protobuf::util::TimeUtil;

grpc::Status ToGrpc(const absl::Status& status, size_t max_diagnostics_bytes) {
  constexpr int kRetryDelayMs = 250;
  if (status.ok()) return grpc::Status::OK;
  v1::Diagnostics kept = DiagnosticsOf(status);
  Shorten(kept, max_diagnostics_bytes);

  google::rpc::Status details;
  details.set_code(status.raw_code());
  details.set_message(status.message());
  const auto attach = [&](const google::protobuf::Message& detail) {
    static_cast<void>(details.add_details()->PackFrom(detail));
  };
  attach(kept);
  if (IsRetryable(status)) {
    google::rpc::RetryInfo retry;
    *retry.mutable_retry_delay() = TimeUtil::MillisecondsToDuration(kRetryDelayMs);
    attach(retry);
  }
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message()),
          details.SerializeAsString()};
}

absl::Status FromGrpc(const grpc::Status& status) {
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  google::rpc::Status details;
  if (!details.ParseFromString(status.error_details())) return result;
  for (const google::protobuf::Any& detail : details.details())
    result.SetPayload(detail.type_url(), absl::Cord(detail.value()));
  return result;
}

std::chrono::milliseconds RetryDelayOf(const absl::Status& status) {
  google::rpc::RetryInfo retry;
  const auto payload = status.GetPayload("type.googleapis.com/google.rpc.RetryInfo");
  if (!payload || !retry.ParseFromString(*payload) ||
      !TimeUtil::IsDurationValid(retry.retry_delay()))
    return {};
  return std::chrono::milliseconds(TimeUtil::DurationToMilliseconds(retry.retry_delay()));
}

}  // namespace opsmith

// Gets a call through to a server: credentials, balancing and retries.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "opsmith/remote_settings.h"

namespace opsmith {

// Thread-safe.
class Replicas {
 public:
  // One try of a call. It must be safe to repeat.
  using Try =
      absl::FunctionRef<absl::Status(const std::shared_ptr<grpc::Channel>&, grpc::ClientContext&)>;

  // Refuses settings that are wrong, or that would expose the token.
  explicit Replicas(RemoteSettings settings);

  const std::string& address() const { return settings_.address; }

  // Tries until a replica gives an answer, the time is up, or all stay out of reach.
  absl::Status Call(Try call) const;
  // Tries each replica at most once, and waits less long by default.
  absl::Status Probe(Try call) const;

 private:
  using Clock = std::chrono::system_clock;

  absl::Status Run(Try call, double default_seconds, bool is_probe) const;
  absl::Status TryOn(const std::string& address, Try call, const std::string& id,
                     Clock::time_point deadline) const;
  absl::Status Explain(const absl::Status& status) const;

  RemoteSettings settings_;
  std::vector<std::string> addresses_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::string token_;
};

}  // namespace opsmith

#include "client/remote/replicas.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <thread>
#include <utility>

#include "absl/log/globals.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "engine/status.h"
#include "rpc/access.h"
#include "rpc/request_id.h"
#include "rpc/status.h"

namespace opsmith {
namespace {

using Seconds = std::chrono::duration<double>;

bool UsesTls(const RemoteSettings& settings) {
  return settings.tls || !settings.tls_ca.empty() || !settings.tls_cert.empty() ||
         !settings.tls_key.empty() || !settings.tls_server_name.empty();
}

std::shared_ptr<grpc::ChannelCredentials> Credentials(const RemoteSettings& settings) {
  if (!UsesTls(settings)) return grpc::InsecureChannelCredentials();
  // gRPC would print each failed handshake, whose reason is in the status too.
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  if (settings.tls_cert.empty() != settings.tls_key.empty())
    Refuse(Code::kInvalidOption, "a client certificate needs both --tls-cert and --tls-key");
  grpc::SslCredentialsOptions options;
  if (!settings.tls_ca.empty()) options.pem_root_certs = ReadCertificates(settings.tls_ca);
  if (!settings.tls_cert.empty()) {
    const Identity identity = ReadIdentity(settings.tls_cert, settings.tls_key);
    options.pem_private_key = identity.key;
    options.pem_cert_chain = identity.certificates;
  }
  return grpc::SslCredentials(options);
}

grpc::ChannelArguments ArgumentsFor(const RemoteSettings& settings, const std::string& address) {
  constexpr int kConnectMs = 10'000;
  constexpr int kPingMs = 30'000;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Each try has a connection of its own, to a random one of the name's addresses.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetServiceConfigJSON(
      R"({"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]})");
  // These find a host that has gone without a word.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Or http_proxy would take the call, and its token, off the machine.
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!settings.tls_server_name.empty())
    arguments.SetSslTargetNameOverride(settings.tls_server_name);
  return arguments;
}

bool IsFromOpsmith(const absl::Status& status) {
  return !DiagnosticsOf(status).diagnostics().empty();
}

// Proxies and gRPC itself give a broken connection many codes, INTERNAL among them.
bool IsFinal(const absl::Status& status) {
  if (IsFromOpsmith(status)) return !IsRetryable(status);
  return status.ok() || absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
}

struct Patience {
  int lost_rounds;
  Seconds longest_pause;
};

// After its buffers were full, gRPC drops connections until they have come steadily for some
// seconds.
Patience PatienceAfter(const absl::Status& status) {
  const std::string_view reason = status.message();
  const bool was_dropped = !IsFromOpsmith(status) &&
                           (absl::IsResourceExhausted(status) || reason.contains("Socket closed") ||
                            reason.contains("Connection reset") || reason.contains("Broken pipe"));
  return was_dropped ? Patience{42, Seconds(0.2)} : Patience{6, Seconds(5)};
}

}  // namespace

Replicas::Replicas(RemoteSettings settings)
    : settings_(std::move(settings)), credentials_(Credentials(settings_)) {
  if (!(settings_.timeout_seconds.value_or(1) > 0))
    Refuse(Code::kInvalidOption, "--timeout must be over 0 seconds; leave it out for the default");
  // In gRPC's own lists, as in ipv4:A,B, the scheme holds for each address.
  const std::string_view all = settings_.address;
  const std::string_view scheme =
      all.starts_with("ipv4:") || all.starts_with("ipv6:") ? all.substr(0, all.find(':') + 1) : "";
  for (const std::string_view address :
       absl::StrSplit(all.substr(scheme.size()), ',', absl::SkipWhitespace())) {
    addresses_.push_back(std::string(scheme).append(absl::StripAsciiWhitespace(address)));
    if (HasBadPort(address))
      Refuse(Code::kInvalidOption, "{} has no such port; give one up to 65535", address);
    if (address.contains("http://") || address.contains("https://")) {
      Refuse(Code::kInvalidOption, "{} is a URL; give the server as HOST:PORT, with --tls for TLS",
             address);
    }
  }
  if (addresses_.empty()) Refuse(Code::kInvalidOption, "no server is named; give it as HOST:PORT");
  if (settings_.token_file.empty()) return;
  if (!UsesTls(settings_) && !std::ranges::all_of(addresses_, IsLoopback)) {
    Refuse(Code::kInvalidOption,
           "the token would go to {} in clear text; give --tls, or --tls-ca for a private CA",
           settings_.address);
  }
  token_ = ReadTokens(settings_.token_file).front();
}

absl::Status Replicas::Call(Try call) const {
  constexpr double kDefaultSeconds = 600;
  return Run(call, kDefaultSeconds, /*is_probe=*/false);
}

absl::Status Replicas::Probe(Try call) const {
  constexpr double kDefaultSeconds = 10;
  return Run(call, kDefaultSeconds, /*is_probe=*/true);
}

absl::Status Replicas::Run(Try call, double default_seconds, bool is_probe) const {
  constexpr double kLongestSeconds = 1e9;  // The clock overflows soon after.
  constexpr std::chrono::milliseconds kClockSlack(100);
  const double seconds =
      std::min(settings_.timeout_seconds.value_or(default_seconds), kLongestSeconds);
  const auto deadline =
      Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
  const std::string id = NewRequestId();
  std::random_device random;
  std::vector<std::string> addresses = addresses_;
  Seconds backoff(0.05);
  for (int lost_rounds = 0;; backoff *= 2) {
    absl::Status outcome;     // BUSY if any replica was, since that one will have room later.
    bool is_opsmith = false;  // Whether any address may be.
    std::ranges::shuffle(addresses, random);
    for (int64_t left = std::ssize(addresses); const std::string& address : addresses) {
      // A silent replica must leave a probe time for the others.
      const int64_t shares = is_probe ? left-- : 1;
      const Clock::time_point now = Clock::now();
      absl::Status status = TryOn(address, call, id, now + ((deadline - now) / shares));
      // A proxy may have a shorter deadline of its own.
      if (absl::IsDeadlineExceeded(status) && Clock::now() + kClockSlack >= deadline) {
        return absl::DeadlineExceededError(
            Format("no answer from opsmith at {} in {} s; retry, or raise --timeout",
                   settings_.address, seconds));
      }
      if (IsFinal(status)) return Explain(status);
      is_opsmith |= !absl::IsUnimplemented(status);
      if (!IsFromOpsmith(outcome)) outcome = std::move(status);
    }
    lost_rounds = IsFromOpsmith(outcome) ? 0 : lost_rounds + 1;
    const Patience patience = PatienceAfter(outcome);
    backoff = std::min(backoff, patience.longest_pause);
    const Seconds wait = std::max<Seconds>(backoff, RetryDelayOf(outcome)) *
                         std::uniform_real_distribution(1.0, 1.5)(random);
    if (is_probe || !is_opsmith || lost_rounds >= patience.lost_rounds ||
        wait >= deadline - Clock::now())
      return Explain(outcome);
    std::this_thread::sleep_for(wait);
  }
}

absl::Status Replicas::TryOn(const std::string& address, Try call, const std::string& id,
                             Clock::time_point deadline) const {
  grpc::ClientContext context;
  context.set_deadline(deadline);
  context.AddMetadata(kRequestIdHeader, id);
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  absl::Status status = call(
      grpc::CreateCustomChannel(address, credentials_, ArgumentsFor(settings_, address)), context);
  if (!absl::IsResourceExhausted(status) || IsFromOpsmith(status) ||
      !status.message().contains("larger than max"))
    return status;
  return Failure(
      Code::kLimitExceeded,
      Format("a message is too large for the server ({}); raise its --memory", status.message()));
}

absl::Status Replicas::Explain(const absl::Status& status) const {
  if (status.ok() || IsFromOpsmith(status)) return status;
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
    return Failure(Code::kUnauthenticated,
                   Format("{} turned the call away ({}); check --token-file", settings_.address,
                          status.message()));
  }
  return absl::UnavailableError(Format(
      "no answer from opsmith at {} ({}); check that opsmith-server runs there {}, and retry",
      settings_.address, status.message(),
      UsesTls(settings_) ? "and that the certificates match" : "without TLS"));
}

}  // namespace opsmith

#include "service/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <malloc.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "rpc/status.h"
#include "service/converter_service.h"

namespace opsmith {
namespace {

using std::chrono::seconds;

void RefuseOpenAccess(const ServerSettings& settings) {
  for (const std::string& address : {settings.listen, settings.health_listen}) {
    // gRPC would take 443.
    if (!address.empty() && !IsSocketPath(address) &&
        (!address.contains(':') || !absl::ascii_isdigit(address.back())))
      Refuse(Code::kInvalidOption, "{} has no port; give it as HOST:PORT", address);
  }
  const bool knows_callers = !settings.token_file.empty() || !settings.tls_client_ca.empty();
  if (IsLoopback(settings.listen) || settings.insecure ||
      (!settings.tls_cert.empty() && knows_callers))
    return;
  Refuse(Code::kInvalidOption,
         "{} is beyond loopback, so the server needs --tls-cert and --tls-key, and --token-file or "
         "--tls-client-ca; if the network or a proxy protects it, give --insecure",
         settings.listen);
}

std::shared_ptr<grpc::ServerCredentials> Credentials(const ServerSettings& settings) {
  if (settings.tls_cert.empty() && settings.tls_key.empty() && settings.tls_client_ca.empty())
    return grpc::InsecureServerCredentials();
  if (settings.tls_cert.empty() || settings.tls_key.empty())
    Refuse(Code::kInvalidOption, "TLS needs both --tls-cert and --tls-key");
  const Identity identity = ReadIdentity(settings.tls_cert, settings.tls_key);
  grpc::SslServerCredentialsOptions options(GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_key_cert_pairs.push_back({identity.key, identity.certificates});
  if (!settings.tls_client_ca.empty()) {
    options.pem_root_certs = ReadCertificates(settings.tls_client_ca);
    options.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(options);
}

// gRPC buffers a message before the service sees it, so the budget cannot count it until then.
void LimitBuffers(grpc::ServerBuilder& builder, int64_t quota_bytes, int64_t message_bytes) {
  constexpr int kMostReflectionThreads = 16;
  builder
      .SetResourceQuota(
          grpc::ResourceQuota().Resize(quota_bytes).SetMaxThreads(kMostReflectionThreads))
      .SetMaxReceiveMessageSize(static_cast<int>(std::min(message_bytes, kMaxMessageBytes)));
  // It would inflate a message whole before it checked the size.
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
}

void TuneConnections(grpc::ServerBuilder& builder) {
  constexpr int kShortestPingMs = 10'000;
  constexpr int kOldestConnectionMs = 300'000;
  // Clients then look the name up again, and find new replicas. Running calls go on.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kOldestConnectionMs)
      .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kShortestPingMs);
}

// Linking its library gives reflection to every server.
class WithoutReflection final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments*) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    plugins->clear();
  }
};

std::string WithPort(const std::string& address, int port) {
  return address.ends_with(":0") ? Format("{}{}", address.substr(0, address.size() - 1), port)
                                 : address;
}

[[noreturn]] void RefuseAddress(std::string_view flag, std::string_view address) {
  Refuse(Code::kFileError, "cannot listen on {}; give {} a free HOST:PORT", address, flag);
}

// gRPC would unlink a socket that another server listens on. It decodes escapes in the path.
bool IsFree(std::string_view address) {
  if (!absl::ConsumePrefix(&address, "unix:")) return !HasBadPort(address);
  if (address.contains('%'))
    Refuse(Code::kInvalidOption, "gRPC reads the % in {} as an escape; name the socket without one",
           address);
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool answers = connect(probe, reinterpret_cast<const sockaddr*>(&name), sizeof(name)) == 0;
  close(probe);
  return !answers;
}

struct Listener {
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

Listener Start(grpc::ServerBuilder& builder, std::string_view flag, const std::string& address,
               std::shared_ptr<grpc::ServerCredentials> credentials) {
  if (!IsFree(address)) RefuseAddress(flag, address);
  int port = 0;
  std::unique_ptr<grpc::Server> server =
      builder.AddListeningPort(address, std::move(credentials), &port)
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
          .BuildAndStart();
  if (server == nullptr) RefuseAddress(flag, address);
  server->GetHealthCheckService()->SetServingStatus(kConverterService, true);
  return {std::move(server), WithPort(address, port)};
}

void ExposeMetrics(Metrics& metrics, const std::string& address) {
  try {
    Log(LogLevel::kInfo, "metrics", {{"address", WithPort(address, metrics.Expose(address))}});
  } catch (const std::exception&) {
    RefuseAddress("--metrics-listen", address);
  }
}

// Calls are still taken meanwhile, so balancers have time to see NOT_SERVING and look elsewhere.
void Drain(Calls& calls, std::optional<int> fixed_seconds) {
  constexpr int kDefaultSeconds = 5;
  const auto end =
      std::chrono::steady_clock::now() + seconds(fixed_seconds.value_or(kDefaultSeconds));
  while (std::chrono::steady_clock::now() < end &&
         (fixed_seconds || calls.CurrentLoad().open_calls > 0))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace

void Serve(const ServerSettings& settings) {
  // Blocked before any thread starts, so that only `sigwait` sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  RefuseOpenAccess(settings);
  std::shared_ptr<grpc::ServerCredentials> credentials = Credentials(settings);
  Calls calls(settings.threads, settings.queue_length, settings.memory_bytes,
              TokenChecker(settings.token_file.empty() ? std::vector<std::string>()
                                                       : ReadTokens(settings.token_file)));
  if (!settings.metrics_listen.empty()) ExposeMetrics(calls.metrics(), settings.metrics_listen);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  const std::unique_ptr<grpc::Service> service = NewConverterService(calls);
  grpc::ServerBuilder builder;
  LimitBuffers(builder, settings.memory_bytes / 2, settings.memory_bytes / 4);
  TuneConnections(builder);
  grpc::CallbackGenericService no_methods;  // gRPC starts no server that has only health.
  std::vector<Listener> listeners;
  listeners.push_back(
      Start(builder.RegisterService(service.get()), "--listen", settings.listen, credentials));
  if (!settings.health_listen.empty()) {
    constexpr int64_t kQuotaBytes = 16 << 20;
    constexpr int64_t kMessageBytes = 4096;
    grpc::ServerBuilder probes;
    probes.SetOption(std::make_unique<WithoutReflection>())
        .RegisterCallbackGenericService(&no_methods);
    LimitBuffers(probes, kQuotaBytes, kMessageBytes);
    listeners.push_back(Start(probes, "--health-listen", settings.health_listen,
                              grpc::InsecureServerCredentials()));
    Log(LogLevel::kInfo, "health", {{"address", listeners.back().address}});
  }
  Log(LogLevel::kInfo,
      Format("listening on {} with {} threads", listeners[0].address, settings.threads),
      {{"queue", int64_t{settings.queue_length}}, {"memory", settings.memory_bytes}});

  // It goes on until the last call has ended.
  const std::jthread housekeeper([&](const std::stop_token& stop) {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any pause;
    while (!pause.wait_for(lock, stop, seconds(1), [&] { return stop.stop_requested(); })) {
      calls.CancelStalled(seconds(settings.idle_seconds));
      malloc_trim(0);  // Or each thread would keep the memory of its largest call.
    }
  });
  int received = 0;
  sigwait(&stop_signals, &received);

  for (const Listener& listener : listeners) listener.server->GetHealthCheckService()->Shutdown();
  Log(LogLevel::kInfo, "stopping");
  Drain(calls, settings.drain_seconds);
  const auto deadline = std::chrono::system_clock::now() + seconds(settings.grace_seconds);
  for (const Listener& listener : listeners) listener.server->Shutdown(deadline);
}

}  // namespace opsmith

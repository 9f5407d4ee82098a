#include <utf8_validity.h>

#include <optional>
#include <utility>

#include "base/refusal.h"
#include "base/text.h"
#include "client/converter.h"
#include "client/remote/replicas.h"
#include "client/stream_client.h"
#include "engine/status.h"
#include "formats/recipes.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "opsmith/v1/converter.grpc.pb.h"
#include "rpc/status.h"

namespace opsmith {
namespace {

using Channel = std::shared_ptr<grpc::Channel>;

absl::StatusOr<Replicas> ReplicasAt(const RemoteSettings& settings) {
  absl::StatusOr<Replicas> replicas;
  const absl::Status status = Guarded([&] {
    replicas.emplace(settings);
    return absl::OkStatus();
  });
  return status.ok() ? replicas : status;
}

struct StreamResult {
  v1::StreamSummary summary;
  Conversion conversion;
};

absl::Status TryStream(const Channel& channel, grpc::ClientContext& context, const Outline& outline,
                       const v1::StreamHeader& header, const OnProgress& on_progress,
                       StreamResult& result) {
  const auto stream = v1::Converter::Stub(channel).ConvertStream(&context);
  const auto send = [&](const v1::ConvertStreamRequest& request) { return stream->Write(request); };
  StreamClient client(outline, send, on_progress);
  std::optional<grpc::Status> end;
  const absl::Status fault = Guarded([&] {
    client.Start(header);
    for (v1::ConvertStreamResponse response; stream->Read(&response);)
      client.Take(std::exchange(response, {}));
    end = stream->Finish();
    if (!end->ok()) return absl::OkStatus();
    client.RequireWhole();
    result = {client.summary(), client.TakeConversion()};
    return absl::OkStatus();
  });
  if (fault.ok()) return client.WithFailure(FromGrpc(*end));
  context.TryCancel();
  return Failure(Code::kInternal,
                 Format("the server's answer is malformed ({}); check that it runs "
                        "the same release of opsmith",
                        fault.message()));
}

class RemoteConverter final : public Converter {
 public:
  explicit RemoteConverter(const RemoteSettings& settings) : replicas_(ReplicasAt(settings)) {}

  absl::StatusOr<std::vector<v1::OperatorInfo>> ListOperators(std::string_view name,
                                                              int opset) override {
    if (!replicas_.ok()) return replicas_.status();
    v1::ListOperatorsRequest request;
    request.set_name(Printable(name));
    request.set_opset(opset);
    v1::ListOperatorsResponse response;
    absl::Status status =
        replicas_->Call([&](const Channel& channel, grpc::ClientContext& context) {
          return FromGrpc(v1::Converter::Stub(channel).ListOperators(&context, request, &response));
        });
    if (!status.ok()) return status;
    return std::vector(response.operators().begin(), response.operators().end());
  }

  absl::Status CheckHealth() override {
    namespace health = grpc::health::v1;
    if (!replicas_.ok()) return replicas_.status();
    health::HealthCheckRequest request;
    request.set_service(kConverterService);
    bool is_stopping = false;
    absl::Status status =
        replicas_->Probe([&](const Channel& channel, grpc::ClientContext& context) {
          health::HealthCheckResponse response;
          absl::Status answer =
              FromGrpc(health::Health::Stub(channel).Check(&context, request, &response));
          if (!answer.ok() || response.status() == health::HealthCheckResponse::SERVING)
            return answer;
          is_stopping = true;
          return absl::UnavailableError("");
        });
    if (status.ok() || !is_stopping) return status;
    return absl::UnavailableError(
        Format("the server at {} is NOT_SERVING; retry, or use another", replicas_->address()));
  }

 private:
  absl::StatusOr<v1::Inspection> Inspect(const SourceFile& file, const v1::ConvertOptions& options,
                                         PendingChecks& checks) override {
    const auto result = Stream(file, options, {}, checks, IgnoreProgress, /*inspects=*/true);
    if (!result.ok()) return result.status();
    return result->summary.inspection();
  }

  absl::StatusOr<Conversion> Convert(const SourceFile& file, const v1::ConvertOptions& options,
                                     const EngineSettings& settings, PendingChecks& checks,
                                     const OnProgress& on_progress) override {
    auto result = Stream(file, options, settings, checks, on_progress, /*inspects=*/false);
    if (!result.ok()) return result.status();
    return std::move(result->conversion);
  }

  absl::StatusOr<StreamResult> Stream(const SourceFile& file, const v1::ConvertOptions& options,
                                      const EngineSettings& settings, PendingChecks& checks,
                                      const OnProgress& on_progress, bool inspects) {
    if (!replicas_.ok()) return replicas_.status();
    v1::StreamHeader header;
    header.set_inspect(inspects);
    *header.mutable_options() = options;
    constexpr int kTrailerBytes = 1024;  // Proxies allow little, and the stream brings the rest.
    header.mutable_options()->set_max_diagnostics_bytes(kTrailerBytes);
    if (utf8_range::IsStructurallyValid(settings.external_data_name))  // Or ONNX could not hold it.
      header.set_external_data_name(settings.external_data_name);
    const Outline outline = OutlineOf(file);
    std::vector<std::string> names = outline.locations;
    if (options.external_data() == v1::EXTERNAL_DATA_ALWAYS)
      names.push_back(settings.external_data_name);
    for (const std::string& name : names) {
      if (!utf8_range::IsStructurallyValid(name))
        return Failure(
            Code::kFileError,
            Format("the file name {} is not UTF-8, which a server needs; rename it", name));
    }
    StreamResult result;
    absl::Status status =
        replicas_->Call([&](const Channel& channel, grpc::ClientContext& context) {
          return TryStream(channel, context, outline, header, on_progress, result);
        });
    if (!status.ok()) return status;
    for (const v1::CrcCheck& check : result.summary.crc_checks())
      checks.push_back({check.entry(), FromFileRange(check.range(), outline.files), check.crc()});
    return result;
  }

  absl::StatusOr<Replicas> replicas_;
};

}  // namespace

Converter* OpsmithConnect(const RemoteSettings& settings) { return new RemoteConverter(settings); }

}  // namespace opsmith

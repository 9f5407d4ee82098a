#include "service/converter_service.h"

#include <utility>

#include "base/limits.h"
#include "engine/engine.h"
#include "engine/status.h"
#include "engine/stream_session.h"
#include "opsmith/v1/converter.grpc.pb.h"

namespace opsmith {
namespace {

using grpc::ByteBuffer;
using Context = grpc::CallbackServerContext;

absl::Status NoModel() {
  return Failure(Code::kInvalidOption, "the request has no model; set its `file` or its `graph`");
}

// What the messages of a unary call leave out, so that it is not copied into and out of them.
struct Payload {
  std::string_view file;
  Conversion conversion;
};

absl::Status Answer(const v1::InspectRequest& request, v1::InspectResponse& response,
                    Payload& payload) {
  if (request.source_case() == v1::InspectRequest::SOURCE_NOT_SET) return NoModel();
  absl::StatusOr<v1::Inspection> inspection =
      request.has_graph() ? Inspect(request.graph(), request.options())
                          : Inspect(SourceFile{payload.file}, request.options());
  if (inspection.ok()) response.mutable_inspection()->Swap(&*inspection);
  return inspection.status();
}

absl::Status Answer(const v1::ConvertRequest& request, v1::ConvertResponse& response,
                    Payload& payload) {
  if (request.source_case() == v1::ConvertRequest::SOURCE_NOT_SET) return NoModel();
  const EngineSettings settings = {.max_model_bytes = kMaxUnaryModelBytes};
  absl::StatusOr<Conversion> conversion =
      request.has_graph() ? Convert(request.graph(), request.options(), settings)
                          : Convert(SourceFile{payload.file}, request.options(), settings);
  if (!conversion.ok()) return conversion.status();

  response.mutable_warnings()->Swap(conversion->warnings.mutable_diagnostics());
  *response.mutable_statistics() = conversion->statistics;
  payload.conversion = *std::move(conversion);
  return absl::OkStatus();
}

absl::Status Answer(const v1::ListOperatorsRequest& request, v1::ListOperatorsResponse& response,
                    Payload& /*payload*/) {
  const auto operators =
      ListOperators(request.name(), request.has_opset() ? request.opset() : kDefaultOpset);
  if (operators.ok()) response.mutable_operators()->Add(operators->begin(), operators->end());
  return operators.status();
}

template <typename Request, typename Response>
class UnaryReactor final : public grpc::ServerUnaryReactor {
 public:
  UnaryReactor(Calls& calls, Context& context, std::string_view method, const ByteBuffer& request,
               ByteBuffer& response)
      : call_(calls, context, method) {
    absl::Status status = call_.Admit();
    if (status.ok()) status = call_.controls().memory.Grow(static_cast<int64_t>(request.Length()));
    if (status.ok()) {
      status = call_.Submit([&, this] { return Run(request, response); },
                            std::bind_front(&UnaryReactor::End, this));
    }
    if (!status.ok()) End(status);
  }

  void OnCancel() override { call_.Cancel(); }
  void OnDone() override { delete this; }

 private:
  absl::Status Run(const ByteBuffer& request_bytes, ByteBuffer& response_bytes) {
    const absl::StatusOr<grpc::Slice> whole = call_.Gather(request_bytes);
    if (!whole.ok()) return whole.status();
    // The original fills gRPC's buffers, which all connections share.
    call_.controls().memory.Shrink(static_cast<int64_t>(request_bytes.Length()));
    const_cast<ByteBuffer&>(request_bytes).Clear();
    Payload payload;
    constexpr bool kHasFile = requires { request_.file(); };
    absl::Status status = call_.Parse(*whole, request_, kHasFile ? &payload.file : nullptr);
    Response response;
    if (status.ok())
      status =
          Supervise([&] { return Answer(request_, response, payload); }, call_.controls()).status;
    const SplicedFile& model = payload.conversion.model;
    if (status.ok())
      status = call_.controls().memory.Grow(model.size() +
                                            static_cast<int64_t>(response.ByteSizeLong()));
    if (!status.ok()) return status;
    return Guarded([&] {
      response_bytes = call_.Serialize(response, model);
      return absl::OkStatus();
    });
  }

  void End(const absl::Status& status) {
    if constexpr (requires { request_.options(); }) {
      Finish(call_.Conclude(status, request_.options()));
    } else {
      Finish(call_.Conclude(status, {}));
    }
  }

  OpenCall call_;
  Request request_;
};

// One read, write or job is under way at a time, and each starts the next, so nothing is locked.
// Only a job takes a thread of the pool, and no job waits for the client.
class StreamReactor final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer> {
 public:
  StreamReactor(Calls& calls, Context& context)
      : call_(calls, context, "ConvertStream"), session_(call_.controls()) {
    AfterReceiving(call_.Admit());
  }

  void OnReadDone(bool ok) override { AfterReceiving(ok ? Receive() : session_.ReceiveEnd()); }
  void OnWriteDone(bool ok) override { Send(ok ? absl::OkStatus() : absl::CancelledError()); }
  void OnCancel() override { call_.Cancel(); }
  void OnDone() override { delete this; }

 private:
  absl::Status Receive() {
    Reservation& memory = call_.controls().memory;
    const int64_t before = memory.bytes();
    const absl::StatusOr<grpc::Slice> whole = call_.Gather(message_);
    message_.Clear();
    if (!whole.ok()) return whole.status();
    v1::ConvertStreamRequest request;
    absl::Status status = call_.Parse(*whole, request);
    const int64_t for_request = memory.bytes() - before;
    if (status.ok()) status = session_.Receive(request);
    memory.Shrink(for_request);
    return status;
  }

  void AfterReceiving(const absl::Status& status) {
    if (!status.ok()) return End(status);
    if (session_.IsReceiving()) {
      call_.Enter(Stage::kReceive);
      message_.Clear();
      return StartRead(&message_);
    }
    const absl::Status submitted =
        call_.Submit([this] { return Guarded([this] { return session_.Convert(); }); },
                     std::bind_front(&StreamReactor::AfterConverting, this));
    if (!submitted.ok()) End(submitted);
  }

  void AfterConverting(const absl::Status& status) {
    if (status.ok()) return Send(status);
    v1::ConvertStreamResponse response;
    *response.mutable_failure() = DiagnosticsOf(status);
    message_ = call_.Serialize(response);
    StartWriteAndFinish(&message_, {}, Conclude(status));
  }

  void Send(absl::Status status) {
    if (!status.ok()) return End(status);
    message_.Clear();
    status = Guarded([this] {
      if (const auto response = session_.NextResponse()) message_ = call_.Serialize(*response);
      return absl::OkStatus();
    });
    if (message_.Valid()) return StartWrite(&message_);
    session_.IsReceiving() ? AfterReceiving(status) : End(status);
  }

  grpc::Status Conclude(const absl::Status& status) {
    const v1::StreamHeader& header = session_.header();
    return call_.Conclude(status, header.options(),
                          {{"size", header.size()}, {"rounds", int64_t{session_.attempts()}}});
  }

  void End(const absl::Status& status) { Finish(Conclude(status)); }

  OpenCall call_;
  StreamSession session_;
  ByteBuffer message_;
};

// Requests come as bytes, so that none is parsed before its caller and its memory are checked.
using RawService = v1::Converter::WithRawCallbackMethod_Convert<
    v1::Converter::WithRawCallbackMethod_ConvertStream<v1::Converter::WithRawCallbackMethod_Inspect<
        v1::Converter::WithRawCallbackMethod_ListOperators<v1::Converter::Service>>>>;

class ConverterService final : public RawService {
 public:
  explicit ConverterService(Calls& calls) : calls_(calls) {}

 private:
  grpc::ServerUnaryReactor* Convert(Context* context, const ByteBuffer* request,
                                    ByteBuffer* response) override {
    return new UnaryReactor<v1::ConvertRequest, v1::ConvertResponse>(calls_, *context, "Convert",
                                                                     *request, *response);
  }

  grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>* ConvertStream(Context* context) override {
    return new StreamReactor(calls_, *context);
  }

  grpc::ServerUnaryReactor* Inspect(Context* context, const ByteBuffer* request,
                                    ByteBuffer* response) override {
    return new UnaryReactor<v1::InspectRequest, v1::InspectResponse>(calls_, *context, "Inspect",
                                                                     *request, *response);
  }

  grpc::ServerUnaryReactor* ListOperators(Context* context, const ByteBuffer* request,
                                          ByteBuffer* response) override {
    return new UnaryReactor<v1::ListOperatorsRequest, v1::ListOperatorsResponse>(
        calls_, *context, "ListOperators", *request, *response);
  }

  Calls& calls_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewConverterService(Calls& calls) {
  return std::make_unique<ConverterService>(calls);
}

}  // namespace opsmith

#include "service/call.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/refusal.h"
#include "engine/status.h"
#include "formats/wire_format.h"
#include "opsmith/v1/converter.pb.h"
#include "rpc/request_id.h"
#include "rpc/status.h"

namespace opsmith {
namespace {

std::string_view Header(const grpc::CallbackServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

// To fault in a large block page by page takes longer than to fill it.
grpc::Slice NewSlice(size_t size) {
  constexpr size_t kLargeBytes = 32 << 20;  // From here on, malloc maps each block by itself.
  constexpr size_t kHugePageBytes = 2 << 20;
  grpc::Slice slice(size);
  void* start = const_cast<uint8_t*>(slice.begin());
  if (size >= kLargeBytes && std::align(kHugePageBytes, 1, start, size) != nullptr)
    madvise(start, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return slice;
}

char* DataOf(const grpc::Slice& slice) {
  return reinterpret_cast<char*>(const_cast<uint8_t*>(slice.begin()));
}

bool ParseWithoutFile(std::string_view bytes, google::protobuf::Message& request,
                      std::string_view& file) {
  constexpr int kFile = v1::ConvertRequest::kFileFieldNumber;
  static_assert(v1::InspectRequest::kFileFieldNumber == kFile);
  WireField last;
  const bool is_intact = ForEachField(bytes, [&](const WireField& field) {
    if (field.number == kFile && field.is_delimited) last = field;
  });
  if (!is_intact || last.whole.empty()) return ParseMessage(bytes, request);
  file = last.content;
  const size_t start = last.whole.data() - bytes.data();
  Checkpoint(std::ssize(bytes) - std::ssize(file));
  return ParseMessage(absl::StrCat(bytes.substr(0, start), FieldHeader(kFile, 0),
                                   bytes.substr(start + last.whole.size())),
                      request);
}

}  // namespace

Calls::Calls(int threads, int queue_length, int64_t memory_bytes, TokenChecker tokens)
    : tokens_(std::move(tokens)),
      budget_(memory_bytes),
      metrics_([this] { return CurrentLoad(); }),
      pool_(threads, queue_length) {}

Load Calls::CurrentLoad() {
  const std::scoped_lock lock(mutex_);
  return {std::ssize(open_), queue_depth_, budget_.used(), budget_.total()};
}

void Calls::CancelStalled(std::chrono::seconds patience) {
  constexpr std::chrono::seconds kPatienceInShortage(5);
  if (budget_.TakeShortage()) patience = std::min(patience, kPatienceInShortage);
  const OpenCall::Clock::time_point cutoff = OpenCall::Clock::now() - patience;
  const std::scoped_lock lock(mutex_);
  for (OpenCall* call : open_) {
    if (call->waiting_since_.load() < cutoff && !call->has_stalled_.exchange(true))
      call->context_.TryCancel();
  }
}

OpenCall::OpenCall(Calls& calls, grpc::CallbackServerContext& context, std::string_view method)
    : calls_(calls),
      context_(context),
      method_(method),
      id_(Header(context, kRequestIdHeader)),
      controls_(calls.budget_) {
  if (!IsRequestId(id_)) id_ = NewRequestId();
  context.AddTrailingMetadata(kRequestIdHeader, id_);
  controls_.on_stage = [this](Stage stage) { Enter(stage); };
  const std::scoped_lock lock(calls_.mutex_);
  calls_.open_.insert(this);
}

OpenCall::~OpenCall() {
  EndStage(Clock::now());
  const std::scoped_lock lock(calls_.mutex_);
  calls_.open_.erase(this);
}

absl::Status OpenCall::Admit() {
  constexpr int64_t kBytesPerCall = 64 << 10;
  if (const std::string_view header = Header(context_, "authorization");
      !calls_.tokens_.Accepts(header)) {
    return Failure(Code::kUnauthenticated,
                   header.empty() ? "the server wants a token; give the CLI --token-file, or send "
                                    "`authorization: Bearer TOKEN`"
                                  : "the server does not know this token; use one from its "
                                    "--token-file");
  }
  return controls_.memory.Grow(kBytesPerCall);
}

absl::Status OpenCall::Submit(std::function<absl::Status()> work,
                              std::function<void(const absl::Status&)> then) {
  Enter(Stage::kQueue);
  std::atomic<int64_t>& depth = calls_.queue_depth_;
  ++depth;
  const auto job = [this, &depth, work = std::move(work)] {
    --depth;
    outcome_ = work();
  };
  // Once the pool has the work, the call may end at any moment.
  if (calls_.pool_.TrySubmit(job,
                             [this, then = std::move(then)] { then(std::exchange(outcome_, {})); }))
    return absl::OkStatus();
  --depth;
  return Failure(Code::kBusy, "the server's queue is full; retry in a moment");
}

absl::StatusOr<grpc::Slice> OpenCall::Gather(const grpc::ByteBuffer& bytes) {
  const auto size = static_cast<int64_t>(bytes.Length());
  received_bytes_ += size;
  if (absl::Status status = controls_.memory.Grow(size); !status.ok()) return status;
  std::vector<grpc::Slice> parts;
  if (!bytes.Dump(&parts).ok()) return Failure(Code::kInvalidOption, "the call has no request");
  if (parts.size() == 1) return parts.front();
  grpc::Slice whole = NewSlice(size);
  for (char* next = DataOf(whole); const grpc::Slice& part : parts)
    next = std::copy_n(DataOf(part), part.size(), next);
  return whole;
}

absl::Status OpenCall::Parse(const grpc::Slice& bytes, google::protobuf::Message& request,
                             std::string_view* file) {
  const auto parse = [&] {
    const std::string_view text(DataOf(bytes), bytes.size());
    if (!(file == nullptr ? ParseMessage(text, request) : ParseWithoutFile(text, request, *file))) {
      Refuse(Code::kInvalidOption, "the request is not a valid {}; see proto/opsmith/v1",
             request.GetTypeName());
    }
    return absl::OkStatus();
  };
  return Supervise(parse, controls_).status;
}

grpc::ByteBuffer OpenCall::Serialize(const google::protobuf::Message& response,
                                     const SplicedFile& model) {
  constexpr size_t kSlowestBytesPerSecond = 256 << 10;
  const std::string header =
      model.size() == 0 ? "" : FieldHeader(v1::ConvertResponse::kModelFieldNumber, model.size());
  const size_t size = header.size() + model.size() + response.ByteSizeLong();
  grpc::Slice slice = NewSlice(size);
  char* next = std::ranges::copy(header, DataOf(slice)).out;
  model.CopyTo(next);
  std::ignore =
      response.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(next + model.size()));
  sent_bytes_ += static_cast<int64_t>(size);
  Enter(Stage::kSend);
  waiting_since_ = Clock::now() + std::chrono::seconds(size / kSlowestBytesPerSecond);
  return {&slice, 1};
}

void OpenCall::EndStage(Clock::time_point now) {
  const std::chrono::duration<double> elapsed = now - std::exchange(stage_start_, now);
  calls_.metrics_.Observe(stage_, elapsed.count());
}

void OpenCall::Enter(Stage stage) {
  const Clock::time_point now = Clock::now();
  if (stage != stage_) EndStage(now);
  stage_ = stage;
  const bool waits_for_client = stage == Stage::kReceive || stage == Stage::kSend;
  waiting_since_ = waits_for_client ? now : Clock::time_point::max();
}

grpc::Status OpenCall::Conclude(absl::Status status, const v1::ConvertOptions& options,
                                const std::vector<LogField>& details) {
  // With the message, this stays below the 8 KiB of metadata that every gRPC client accepts.
  constexpr size_t kDefaultDiagnosticsBytes = 4096;
  if (!status.ok()) Enter(Stage::kSend);
  if (!status.ok() && (controls_.is_cancelled || has_stalled_ || context_.IsCancelled())) {
    status = context_.deadline() <= std::chrono::system_clock::now()
                 ? absl::DeadlineExceededError("the deadline passed")
                 : absl::CancelledError();
  }
  const std::string outcome = absl::StatusCodeToString(status.code());
  const v1::Diagnostics diagnostics = DiagnosticsOf(status);
  calls_.metrics_.CountCall(method_, outcome, received_bytes_, sent_bytes_);
  calls_.metrics_.CountRefusals(diagnostics);

  std::vector<LogField> fields = {{"id", id_}, {"peer", peer_}, {"status", outcome}};
  // Messages quote the model, so the log gets only their code.
  if (!diagnostics.diagnostics().empty())
    fields.push_back({"code", diagnostics.diagnostics(0).code()});
  if (has_stalled_) fields.push_back({"cause", "stalled"});
  if (options.has_opset()) fields.push_back({"opset", int64_t{options.opset()}});
  fields.append_range(details);
  const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start_;
  fields.insert(fields.end(), {{"received", received_bytes_},
                               {"sent", sent_bytes_},
                               {"ms", std::round(elapsed.count() * 10) / 10}});
  Log(absl::IsInternal(status) ? LogLevel::kError : LogLevel::kInfo, method_, fields);

  const size_t asked = options.max_diagnostics_bytes();
  return ToGrpc(status, asked == 0 ? kDefaultDiagnosticsBytes : asked);
}

}  // namespace opsmith

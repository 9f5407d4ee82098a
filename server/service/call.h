// What every call goes through: admission, the queue, the log and the metrics.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "engine/attempt.h"
#include "engine/worker_pool.h"
#include "formats/spliced_file.h"
#include "rpc/access.h"
#include "service/log.h"
#include "service/metrics.h"

namespace opsmith {

class OpenCall;

// What the calls of one server share.
class Calls {
 public:
  Calls(int threads, int queue_length, int64_t memory_bytes, TokenChecker tokens);

  // Cancels those that have waited this long for their client to send or take a message. While
  // memory is short, it waits only a few seconds.
  void CancelStalled(std::chrono::seconds patience);
  Load CurrentLoad();
  Metrics& metrics() { return metrics_; }

 private:
  friend class OpenCall;

  TokenChecker tokens_;
  MemoryBudget budget_;
  std::atomic<int64_t> queue_depth_ = 0;
  std::mutex mutex_;
  absl::flat_hash_set<OpenCall*> open_;  // Under `mutex_`.
  Metrics metrics_;
  WorkerPool pool_;
};

// It lives until gRPC is done with the call. One thread at a time may use it, but any may `Cancel`.
class OpenCall {
 public:
  OpenCall(Calls& calls, grpc::CallbackServerContext& context, std::string_view method);
  OpenCall(const OpenCall&) = delete;
  OpenCall& operator=(const OpenCall&) = delete;
  ~OpenCall();

  // Checks the caller's token, and that there is memory for one more call.
  absl::Status Admit();
  // Runs `work` on a thread of the pool, unless the queue is full, and gives `then` its outcome.
  absl::Status Submit(std::function<absl::Status()> work,
                      std::function<void(const absl::Status&)> then);
  // Also counts as a sign of life from the client.
  void Enter(Stage stage);
  void Cancel() { controls_.is_cancelled = true; }
  // Copies a request into one piece, which the budget is charged for.
  absl::StatusOr<grpc::Slice> Gather(const grpc::ByteBuffer& bytes);
  // Parses a request within the budget. With `file`, the field of that name is left empty, and
  // `file` gets its place in `bytes`.
  absl::Status Parse(const grpc::Slice& bytes, google::protobuf::Message& request,
                     std::string_view* file = nullptr);
  // Makes `response` ready to send, and starts the wait for the client to take it. `model` is
  // written as the field of that name.
  grpc::ByteBuffer Serialize(const google::protobuf::Message& response,
                             const SplicedFile& model = {});
  // Logs and counts the call, and gives the status to finish it with.
  grpc::Status Conclude(absl::Status status, const v1::ConvertOptions& options,
                        const std::vector<LogField>& details = {});

  CallControls& controls() { return controls_; }

 private:
  friend class Calls;
  using Clock = std::chrono::steady_clock;

  void EndStage(Clock::time_point now);

  Calls& calls_;
  grpc::CallbackServerContext& context_;
  const std::string peer_ = context_.peer();  // gRPC forgets it once the call is cancelled.
  std::string_view method_;
  std::string id_;
  CallControls controls_;
  absl::Status outcome_;  // Of the last work.
  int64_t received_bytes_ = 0;
  int64_t sent_bytes_ = 0;
  Clock::time_point start_ = Clock::now();
  Stage stage_ = Stage::kReceive;
  Clock::time_point stage_start_ = start_;
  std::atomic<Clock::time_point> waiting_since_ = start_;  // The end of time while it is at work.
  std::atomic<bool> has_stalled_ = false;
};

}  // namespace opsmith

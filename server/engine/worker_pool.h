#pragma once

#include <atomic>
#include <functional>
#include <memory>

namespace asio {
class thread_pool;  // NOLINT(*-identifier-naming)
}

namespace opsmith {

// A fixed number of threads with a bounded queue. Its destructor waits for the jobs that it took.
class WorkerPool {
 public:
  WorkerPool(int threads, int queue_length);
  ~WorkerPool();

  // False, with the job not run, when every thread is busy and the queue is full.
  // `then` follows the job once its place is free, so that whoever it answers finds room.
  [[nodiscard]] bool TrySubmit(std::function<void()> job, std::function<void()> then = [] {});

 private:
  std::atomic<int> free_places_;
  std::unique_ptr<asio::thread_pool> threads_;
};

}  // namespace opsmith

#include "engine/worker_pool.h"

#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <utility>

namespace opsmith {

WorkerPool::WorkerPool(int threads, int queue_length)
    : free_places_(threads + queue_length),
      threads_(std::make_unique<asio::thread_pool>(threads)) {}

WorkerPool::~WorkerPool() { threads_->join(); }

bool WorkerPool::TrySubmit(std::function<void()> job, std::function<void()> then) {
  int places = free_places_;
  while (places > 0 && !free_places_.compare_exchange_weak(places, places - 1)) {
  }
  if (places == 0) return false;
  asio::post(*threads_, [this, job = std::move(job), then = std::move(then)] {
    job();
    ++free_places_;
    then();
  });
  return true;
}

}  // namespace opsmith

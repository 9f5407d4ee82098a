// How a server or a client watches the conversion on one of its threads. Without a supervisor, each
// function here does nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opsmith {

class Tensor;

enum class Stage : uint8_t { kReceive, kQueue, kRead, kTranslate, kWrite, kSend };

// An entry of an archive, which is damaged unless its bytes have this CRC-32.
struct CrcCheck {
  std::string entry;
  std::string_view bytes;
  uint32_t crc = 0;
  bool is_parsed = false;  // Else it holds weights.
};

// Supervises the thread that makes it, for as long as it lives.
class Supervisor {
 public:
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  virtual ~Supervisor();

  virtual void OnStage(Stage /*stage*/) {}
  virtual void OnCheckpoint(int64_t /*bytes_to_allocate*/) {}
  virtual void OnRead(std::string_view /*bytes*/) {}
  virtual bool TakesCrcCheck(const CrcCheck& check) = 0;
  virtual std::optional<float> AskMagnitude(const Tensor& /*tensor*/) { return std::nullopt; }
};

void NoteStage(Stage stage);

// What this thread has taken with `new`, less what it has deleted. Only opsmith-server counts it.
extern constinit thread_local int64_t thread_heap_bytes;

// Where a supervisor stops work that is cancelled or short of memory, by throwing what is no
// std::exception. It belongs in each long loop, and before each large allocation.
void Checkpoint(int64_t bytes_to_allocate = 0);

// Comes before any look at a source's bytes. Those that are still with the client read as zeros;
// the supervisor then drops the result, fetches them and converts again.
void NoteRead(std::string_view bytes);

// True if the client will make the check, as it must where some of the bytes are still with it.
bool DefersCrcCheck(const CrcCheck& check);

// Empty unless `tensor` is with a client that can measure it. Until that has answered it is 0, and
// the result is dropped as after `NoteRead`.
std::optional<float> MagnitudeFromClient(const Tensor& tensor);

}  // namespace opsmith

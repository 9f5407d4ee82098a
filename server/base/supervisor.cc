#include "base/supervisor.h"

namespace opsmith {
namespace {

thread_local Supervisor* current = nullptr;

}  // namespace

constinit thread_local int64_t thread_heap_bytes = 0;

Supervisor::Supervisor() { current = this; }

Supervisor::~Supervisor() { current = nullptr; }

void NoteStage(Stage stage) {
  if (current != nullptr) current->OnStage(stage);
}

void Checkpoint(int64_t bytes_to_allocate) {
  if (current != nullptr) current->OnCheckpoint(bytes_to_allocate);
}

void NoteRead(std::string_view bytes) {
  if (current != nullptr) current->OnRead(bytes);
}

bool DefersCrcCheck(const CrcCheck& check) {
  return current != nullptr && current->TakesCrcCheck(check);
}

std::optional<float> MagnitudeFromClient(const Tensor& tensor) {
  return current == nullptr ? std::nullopt : current->AskMagnitude(tensor);
}

}  // namespace opsmith

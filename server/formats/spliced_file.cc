#include "formats/spliced_file.h"

#include <utility>

#include "base/parallel.h"
#include "base/supervisor.h"

namespace opsmith {

void SplicedFile::Append(std::string bytes) {
  const Ints shape = {std::ssize(bytes)};
  Append(Tensor(Bytes::Own(std::move(bytes)), DType::kUInt8, shape));
}

void SplicedFile::Append(const Tensor& recipe) {
  Checkpoint((1 + (recipe.byte_size() >> 20)) * int64_t{sizeof(Piece)});  // One for each MiB.
  for (Tensor& chunk : recipe.Chunks()) {
    const int64_t offset = std::exchange(size_, size_ + chunk.byte_size());
    pieces_.push_back({offset, std::move(chunk)});
  }
}

void SplicedFile::Write(int threads,
                        absl::FunctionRef<void(int64_t, std::string_view)> write) const {
  ParallelFor(pieces_.size(), threads, [&](size_t i) {
    const auto& [offset, recipe] = pieces_[i];
    if (const std::optional<std::string_view> bytes = recipe.InPlace())
      return write(offset, *bytes);
    thread_local std::string buffer;
    if (std::ssize(buffer) < recipe.byte_size()) buffer.resize(recipe.byte_size());
    recipe.CopyTo(buffer.data());
    write(offset, std::string_view(buffer).substr(0, recipe.byte_size()));
  });
}

void SplicedFile::CopyTo(char* destination) const {
  for (const auto& [offset, recipe] : pieces_) recipe.CopyTo(destination + offset);
}

std::string SplicedFile::ToString() const {
  std::string file;
  file.resize_and_overwrite(size_, [](char*, size_t size) { return size; });
  CopyTo(file.data());
  return file;
}

}  // namespace opsmith

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/tensor.h"

namespace opsmith {

// A file as a list of literal bytes and weight recipes, none of which has been run yet.
class SplicedFile {
 public:
  struct Piece {
    int64_t offset;
    Tensor recipe;
  };

  const std::vector<Piece>& pieces() const { return pieces_; }
  int64_t size() const { return size_; }

  void Append(std::string bytes);
  void Append(const Tensor& recipe);

  // Hands each part of the file to `write`, from up to `threads` threads. One keeps their order.
  void Write(int threads,
             absl::FunctionRef<void(int64_t offset, std::string_view bytes)> write) const;
  // Runs the recipes into `size()` bytes.
  void CopyTo(char* destination) const;
  std::string ToString() const;

 private:
  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

}  // namespace opsmith

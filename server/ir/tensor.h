#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dim.h"
#include "ir/dtype.h"

namespace opsmith {

// Memory that `owner` keeps alive or, without one, that outlives the conversion.
struct Bytes {
  static Bytes Own(std::string bytes);

  std::string_view view;
  std::shared_ptr<const void> owner;
};

// A constant as a recipe: strided elements of some bytes, then perhaps a cast and a scale for each
// index of the first axis. Deriving one tensor from another moves no elements.
class Tensor {
 public:
  // Refuses a layout that reaches outside `storage`. `strides` and `offset` count elements.
  Tensor(Bytes storage, DType dtype, Ints shape, Ints strides, int64_t offset);
  Tensor(Bytes storage, DType dtype, const Ints& shape);

  // `T` is int64_t or double, here and in `Read`.
  template <typename T>
  static Tensor Of(DType dtype, const Ints& shape, const std::vector<T>& elements);

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t size() const;
  int64_t byte_size() const { return size() * ByteSize(dtype_); }
  const char* storage() const { return storage_.view.data(); }
  DType stored_dtype() const { return stored_dtype_; }
  const Ints& strides() const { return strides_; }
  std::span<const float> factors() const { return factors_ ? *factors_ : std::span<const float>(); }
  // The part of the storage from the lowest element to the highest.
  std::string_view Extent() const;

  // Each is empty where the result cannot be said as a recipe; after `Packed` it always can.
  std::optional<Tensor> Reshaped(const Ints& shape) const;
  std::optional<Tensor> Transposed(const Ints& permutation) const;
  std::optional<Tensor> Expanded(const Ints& shape) const;
  std::optional<Tensor> Converted(DType dtype) const;
  std::optional<Tensor> Scaled(std::vector<float> factors) const;
  Tensor Sliced(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const;

  // Whether the storage already holds the result's bytes in order.
  bool IsPacked() const;
  // Those bytes, if so.
  std::optional<std::string_view> InPlace() const;
  // Runs the recipe into `byte_size()` bytes.
  void CopyTo(char* destination) const;
  Tensor Packed() const;
  template <typename T>
  std::vector<T> Read() const;
  // Consecutive parts that are each cheap to run in one buffer.
  std::vector<Tensor> Chunks() const;

  // Equal keys mean equal tensors. Short literals go by content, all else by recipe.
  std::string Key() const;

 private:
  bool IsContiguous() const;
  const char* first() const { return storage() + (offset_ * ByteSize(stored_dtype_)); }

  Bytes storage_;
  DType stored_dtype_;
  DType dtype_;
  Ints shape_;
  Ints strides_;
  int64_t offset_;
  std::shared_ptr<const std::vector<float>> factors_;
};

}  // namespace opsmith

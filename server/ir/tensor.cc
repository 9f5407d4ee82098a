#include "ir/tensor.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "ir/elements.h"
#include "ir/polynomial.h"

namespace opsmith {
namespace {

template <typename T>
void ConvertThrough(const Tensor& stored, DType dtype, char* destination) {
  StoreElements<T>(stored.Read<T>(), dtype, destination);
}

Ints ContiguousStrides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t i = std::ssize(shape) - 1; i > 0; --i)
    strides[i - 1] = CheckedProduct(strides[i], shape[i]);
  return strides;
}

Ints WithoutOnes(const Ints& values, const Ints& shape) {
  Ints kept;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) kept.push_back(values[i]);
  }
  return kept;
}

}  // namespace

Bytes Bytes::Own(std::string bytes) {
  Checkpoint();
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

Tensor::Tensor(Bytes storage, DType dtype, Ints shape, Ints strides, int64_t offset)
    : storage_(std::move(storage)),
      stored_dtype_(dtype),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      offset_(offset) {
  Require(shape_.size() == strides_.size(), "a tensor has {} sizes but {} strides", shape_.size(),
          strides_.size());
  if (shape_.size() > kMaxRank) Refuse(Code::kLimitExceeded, "a tensor has over {} axes", kMaxRank);
  int64_t last = offset;
  int64_t bytes = ByteSize(dtype);
  for (size_t i = 0; i < shape_.size(); ++i) {
    Require(shape_[i] >= 0 && strides_[i] >= 0, "a tensor has a negative size or stride");
    last = CheckedSum(last, CheckedProduct(shape_[i] - 1, strides_[i]));
    bytes = CheckedProduct(bytes, std::max<int64_t>(shape_[i], 1));
  }
  if (bytes > kMaxTensorBytes)
    Refuse(Code::kLimitExceeded, "a tensor has over {} bytes", kMaxTensorBytes);
  if (size() == 0) offset_ = 0;
  Require(size() == 0 || (offset >= 0 && last < std::ssize(storage_.view) / ByteSize(dtype)),
          "a tensor reaches outside its {} bytes of storage", storage_.view.size());
}

Tensor::Tensor(Bytes storage, DType dtype, const Ints& shape)
    : Tensor(std::move(storage), dtype, shape, ContiguousStrides(shape), 0) {}

template <typename T>
Tensor Tensor::Of(DType dtype, const Ints& shape, const std::vector<T>& elements) {
  std::string bytes(elements.size() * ByteSize(dtype), '\0');
  StoreElements<T>(elements, dtype, bytes.data());
  return {Bytes::Own(std::move(bytes)), dtype, shape};
}

int64_t Tensor::size() const {
  return std::ranges::fold_left(shape_, int64_t{1}, std::multiplies());
}

bool Tensor::IsContiguous() const {
  return size() == 0 ||
         WithoutOnes(strides_, shape_) == WithoutOnes(ContiguousStrides(shape_), shape_);
}

std::optional<Tensor> Tensor::Reshaped(const Ints& shape) const {
  Require(Product(ToDims(shape)) == size(), "{} elements do not fill the shape {}", size(),
          ToString(ToDims(shape)));
  if (factors_) return std::nullopt;
  Tensor result = *this;
  result.shape_ = shape;
  result.strides_ = ContiguousStrides(shape);
  if (IsContiguous()) return result;
  if (WithoutOnes(shape, shape) != WithoutOnes(shape_, shape_)) return std::nullopt;
  const Ints strides = WithoutOnes(strides_, shape_);
  for (size_t i = 0, next = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) result.strides_[i] = strides[next++];
  }
  return result;
}

std::optional<Tensor> Tensor::Transposed(const Ints& permutation) const {
  if (factors_) return std::nullopt;
  Tensor result = *this;
  for (size_t i = 0; i < shape_.size(); ++i) {
    result.shape_[i] = shape_.at(permutation.at(i));
    result.strides_[i] = strides_.at(permutation.at(i));
  }
  return result;
}

std::optional<Tensor> Tensor::Expanded(const Ints& shape) const {
  if (factors_) return std::nullopt;
  Tensor result = *this;
  result.shape_ = shape;
  result.strides_.assign(shape.size(), 0);
  for (size_t back = 1; back <= shape_.size(); ++back) {
    const int64_t size = shape_[shape_.size() - back];
    if (size == 1) continue;
    Expect(size == shape.at(shape.size() - back), "a constant does not broadcast");
    result.strides_[shape.size() - back] = strides_[shape_.size() - back];
  }
  return result;
}

std::optional<Tensor> Tensor::Converted(DType dtype) const {
  // A scale is applied in float32, and widening a half to that loses nothing.
  const bool halves = dtype_ == DType::kFloat32 && dtype == DType::kFloat16 &&
                      (stored_dtype_ == dtype_ || IsHalf(stored_dtype_));
  if (!halves && (factors_ || dtype_ != stored_dtype_)) return std::nullopt;
  Tensor result = *this;
  result.dtype_ = dtype;
  return result;
}

std::optional<Tensor> Tensor::Scaled(std::vector<float> factors) const {
  if (factors_ || dtype_ != DType::kFloat32) return std::nullopt;
  Expect(shape_.at(0) == std::ssize(factors), "a scale does not match its tensor");
  Tensor result = *this;
  result.factors_ = std::make_shared<const std::vector<float>>(std::move(factors));
  return result;
}

Tensor Tensor::Sliced(int64_t axis, int64_t start, int64_t count, int64_t step) const {
  if (count <= 1) step = 1;
  if (count == 0) start = 0;
  const auto [low, high] = std::minmax({start, start + ((count - 1) * step)});
  Expect(count == 0 || (low >= 0 && high < shape_.at(axis)), "a slice leaves its tensor");
  Tensor result = *this;
  result.shape_[axis] = count;
  result.offset_ += start * strides_[axis];
  result.strides_[axis] *= step;
  if (factors_ && axis == 0) {
    std::vector<float> factors(count);
    for (int64_t i = 0; i < count; ++i) factors[i] = (*factors_)[start + (i * step)];
    result.factors_ = std::make_shared<const std::vector<float>>(std::move(factors));
  }
  return result;
}

std::string_view Tensor::Extent() const {
  if (size() == 0) return {};
  int64_t below = 0;
  int64_t above = 0;
  for (size_t i = 0; i < shape_.size(); ++i)
    (strides_[i] < 0 ? below : above) += (shape_[i] - 1) * strides_[i];
  const int64_t element_bytes = ByteSize(stored_dtype_);
  return {first() + (below * element_bytes), first() + ((above + 1) * element_bytes)};
}

bool Tensor::IsPacked() const { return !factors_ && dtype_ == stored_dtype_ && IsContiguous(); }

std::optional<std::string_view> Tensor::InPlace() const {
  if (!IsPacked()) return std::nullopt;
  const std::string_view bytes(first(), byte_size());
  NoteRead(bytes);
  return bytes;
}

void Tensor::CopyTo(char* destination) const {
  if (size() == 0) return;
  if (dtype_ == DType::kFloat16 && (factors_ || stored_dtype_ == DType::kFloat32)) {
    Tensor floats = *this;
    floats.dtype_ = DType::kFloat32;
    const auto buffer = std::make_unique_for_overwrite<char[]>(floats.byte_size());
    floats.CopyTo(buffer.get());
    HalveFloats(buffer.get(), size(), destination);
    return;
  }
  if (dtype_ == stored_dtype_) {
    NoteRead(Extent());
    GatherStrided(first(), shape_, strides_, ByteSize(dtype_), destination);
  } else {
    Tensor stored = *this;
    stored.dtype_ = stored_dtype_;
    stored.factors_ = nullptr;
    const bool real =
        IsFloat(stored_dtype_) || (stored_dtype_ == DType::kUInt64 && IsFloat(dtype_));
    (real ? ConvertThrough<double> : ConvertThrough<int64_t>)(stored, dtype_, destination);
  }
  if (factors_) ScaleRows(destination, size() / shape_[0], *factors_);
}

Tensor Tensor::Packed() const {
  if (IsPacked()) return *this;
  Checkpoint(byte_size());
  std::string bytes(byte_size(), '\0');
  CopyTo(bytes.data());
  return {Bytes::Own(std::move(bytes)), dtype_, shape_};
}

template <typename T>
std::vector<T> Tensor::Read() const {
  Checkpoint(size() * int64_t{sizeof(T)});
  std::vector<T> elements(size());
  LoadElements<T>(Packed().InPlace().value().data(), dtype_, elements);
  return elements;
}

std::vector<Tensor> Tensor::Chunks() const {
  constexpr int64_t kChunkBytes = int64_t{1} << 20;  // Stays in cache until it is written.
  constexpr int64_t kCacheLineElements = 16;
  if (byte_size() <= kChunkBytes) return {*this};
  const int64_t axis =
      std::ranges::find_if(shape_, [](int64_t size) { return size > 1; }) - shape_.begin();
  const int64_t row_bytes = byte_size() / shape_[axis];
  const bool splits_rows = row_bytes > kChunkBytes;
  // Fewer rows of a transposed tensor would use only a part of each cache line that they read.
  const int64_t fewest = strides_[axis] == 1 ? kCacheLineElements : 1;
  const int64_t rows =
      splits_rows ? 1 : std::max(fewest, kChunkBytes / row_bytes / fewest * fewest);
  std::vector<Tensor> chunks;
  for (int64_t row = 0; row < shape_[axis]; row += rows) {
    const Tensor part = Sliced(axis, row, std::min(rows, shape_[axis] - row));
    chunks.append_range(splits_rows ? part.Chunks() : std::vector{part});
  }
  return chunks;
}

std::string Tensor::Key() const {
  constexpr int64_t kLongestLiteral = 1024;
  const bool by_content = storage_.owner && byte_size() <= kLongestLiteral;
  std::string key = {static_cast<char>(by_content), static_cast<char>(dtype_),
                     static_cast<char>(shape_.size())};
  const auto append = [&key](const auto& number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  std::ranges::for_each(shape_, append);
  if (by_content) return key.append(Packed().first(), byte_size());
  std::ranges::for_each(strides_, append);
  append(stored_dtype_);
  append(reinterpret_cast<uintptr_t>(first()));
  append(reinterpret_cast<uintptr_t>(factors_.get()));
  return key;
}

template Tensor Tensor::Of(DType, const Ints&, const std::vector<int64_t>&);
template Tensor Tensor::Of(DType, const Ints&, const std::vector<double>&);
template std::vector<int64_t> Tensor::Read() const;
template std::vector<double> Tensor::Read() const;

}  // namespace opsmith

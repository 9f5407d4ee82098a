#include "ir/elements.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/refusal.h"

namespace opsmith {
namespace {

template <typename Visitor>
void VisitElementType(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat16:
      return visit(_Float16{});
    case DType::kBFloat16:
      return visit(__bf16{});
    case DType::kBool:
      return visit(bool{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kUInt16:
      return visit(uint16_t{});
    case DType::kUInt32:
      return visit(uint32_t{});
    case DType::kUInt64:
      return visit(uint64_t{});
    case DType::kUnknown:
      Refuse("the dtype of an input is not declared, or is a string or sub-byte one");
  }
}

template <typename T>
T Load(const char* source, int64_t index) {
  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> element;
  std::memcpy(&element, source + (index * int64_t{sizeof(T)}), sizeof(T));
  return static_cast<T>(element);
}

template <typename T>
void Store(T element, char* destination, int64_t index) {
  std::memcpy(destination + (index * sizeof(T)), &element, sizeof(T));
}

template <typename To, typename From>
To Convert(From element) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    // C++ and ONNX leave the result undefined outside the range, so any fixed one will do.
    const auto wide = static_cast<double>(element);
    if (std::is_same_v<To, uint64_t> && wide >= 0 && wide < 0x1p64) return static_cast<To>(wide);
    return static_cast<To>(std::abs(wide) < 0x1p63 ? static_cast<int64_t>(wide) : INT64_MIN);
  } else {
    return static_cast<To>(element);
  }
}

// Four columns of the source, each of four adjacent elements, become four rows.
template <typename T>
void TransposeSquare(const char* source, int64_t column_stride, char* destination,
                     int64_t columns) {
  using Four [[gnu::vector_size(4 * sizeof(T))]] = T;
  constexpr int64_t kBytes = sizeof(T);
  Four in[4];
  for (int64_t i = 0; i < 4; ++i)
    std::memcpy(&in[i], source + (i * column_stride * kBytes), sizeof(Four));
  const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
  const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
  const Four high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
  const Four high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
  const Four out[] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                      __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                      __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                      __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  for (int64_t i = 0; i < 4; ++i)
    std::memcpy(destination + (i * columns * kBytes), &out[i], sizeof(Four));
}

// Goes tile by tile, so that a transposed source is read from cache.
template <typename T>
void GatherMatrix(const char* source, int64_t rows, int64_t columns, int64_t row_stride,
                  int64_t column_stride, char* destination) {
  constexpr int64_t kTile = 16;
  constexpr int64_t kBytes = sizeof(T);
  for (int64_t left = 0; left < columns; left += kTile) {
    const int64_t right = std::min(left + kTile, columns);
    int64_t row = 0;
    for (; row_stride == 1 && right == left + kTile && row + 4 <= rows; row += 4) {
      for (int64_t column = left; column < right; column += 4) {
        TransposeSquare<T>(source + ((row + (column * column_stride)) * kBytes), column_stride,
                           destination + (((row * columns) + column) * kBytes), columns);
      }
    }
    for (; row < rows; ++row) {
      for (int64_t column = left; column < right; ++column) {
        Store(Load<T>(source, (row * row_stride) + (column * column_stride)), destination,
              (row * columns) + column);
      }
    }
  }
}

template <typename T>
char* Gather(const char* source, std::span<const int64_t> shape, std::span<const int64_t> strides,
             char* destination) {
  if (shape.size() == 2) {
    GatherMatrix<T>(source, shape[0], shape[1], strides[0], strides[1], destination);
    return destination + (shape[0] * shape[1] * sizeof(T));
  }
  for (int64_t i = 0; i < shape[0]; ++i) {
    destination = Gather<T>(source + (i * strides[0] * int64_t{sizeof(T)}), shape.subspan(1),
                            strides.subspan(1), destination);
  }
  return destination;
}

#ifdef __x86_64__
// Without F16C, each element is a call into the compiler's library. Returns how many it did.
[[gnu::target("avx,f16c")]] int64_t HalveVectors(const char* source, int64_t count,
                                                 char* destination) {
  constexpr int64_t kLanes = 8;
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    const __m256 floats =
        _mm256_loadu_ps(reinterpret_cast<const float*>(source + (done * sizeof(float))));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(destination + (done * sizeof(_Float16))),
                     _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }
  return done;
}
#endif

}  // namespace

void GatherStrided(const char* source, const Ints& shape, const Ints& strides,
                   int64_t element_bytes, char* destination) {
  Ints sizes;
  Ints steps;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0) return;
    if (shape[i] == 1) continue;
    if (!sizes.empty() && steps.back() == strides[i] * shape[i]) {
      sizes.back() *= shape[i];
      steps.back() = strides[i];
    } else {
      sizes.push_back(shape[i]);
      steps.push_back(strides[i]);
    }
  }
  if (sizes.size() == 1 && steps[0] == 1) {
    std::memcpy(destination, source, sizes[0] * element_bytes);
    return;
  }
  while (sizes.size() < 2) {
    sizes.insert(sizes.begin(), 1);
    steps.insert(steps.begin(), 0);
  }
  if (element_bytes == 1) Gather<uint8_t>(source, sizes, steps, destination);
  if (element_bytes == 2) Gather<uint16_t>(source, sizes, steps, destination);
  if (element_bytes == 4) Gather<uint32_t>(source, sizes, steps, destination);
  if (element_bytes == 8) Gather<uint64_t>(source, sizes, steps, destination);
}

template <typename T>
void LoadElements(const char* source, DType dtype, std::span<T> elements) {
  VisitElementType(dtype, [&]<typename Stored>(Stored) {
    for (int64_t i = 0; i < std::ssize(elements); ++i)
      elements[i] = Convert<T>(Load<Stored>(source, i));
  });
}

template <typename T>
void StoreElements(std::span<const T> elements, DType dtype, char* destination) {
  VisitElementType(dtype, [&]<typename Stored>(Stored) {
    for (int64_t i = 0; i < std::ssize(elements); ++i)
      Store(Convert<Stored>(elements[i]), destination, i);
  });
}

void HalveFloats(const char* source, int64_t count, char* destination) {
  int64_t i = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("f16c")) i = HalveVectors(source, count, destination);
#endif
  for (; i < count; ++i) Store(static_cast<_Float16>(Load<float>(source, i)), destination, i);
}

void ScaleRows(char* rows, int64_t row_size, std::span<const float> factors) {
  for (const float factor : factors) {
    for (int64_t i = 0; i < row_size; ++i) Store(Load<float>(rows, i) * factor, rows, i);
    rows += row_size * sizeof(float);
  }
}

template void LoadElements(const char*, DType, std::span<int64_t>);
template void LoadElements(const char*, DType, std::span<double>);
template void StoreElements(std::span<const int64_t>, DType, char*);
template void StoreElements(std::span<const double>, DType, char*);

}  // namespace opsmith

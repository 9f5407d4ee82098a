// Tensors on the wire, as recipes over files that both sides know.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/byte_ranges.h"
#include "ir/tensor.h"
#include "opsmith/v1/stream.pb.h"

namespace opsmith {

// A stream's files, by their numbers.
using StreamFiles = std::span<const std::string_view>;

v1::FileRange ToFileRange(size_t file, ByteRange range);

// Empty if `bytes` lie in none of the files.
std::optional<v1::FileRange> ToFileRange(std::string_view bytes, StreamFiles files);
std::optional<v1::Recipe> ToRecipe(const Tensor& tensor, StreamFiles files);

// These refuse what is malformed or reaches outside the files.
std::string_view FromFileRange(const v1::FileRange& range, StreamFiles files);
Tensor FromRecipe(const v1::Recipe& recipe, StreamFiles files);

}  // namespace opsmith

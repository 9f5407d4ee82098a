#include "formats/recipes.h"

#include <cstdlib>

#include "base/byte_ranges.h"
#include "base/limits.h"
#include "base/refusal.h"

namespace opsmith {

v1::FileRange ToFileRange(size_t file, ByteRange range) {
  v1::FileRange proto;
  proto.set_file(file);
  proto.set_offset(range.offset);
  proto.set_length(range.length);
  return proto;
}

std::optional<v1::FileRange> ToFileRange(std::string_view bytes, StreamFiles files) {
  for (size_t i = 0; i < files.size() && !bytes.empty(); ++i) {
    if (const std::optional<ByteRange> found = RangeWithin(files[i], bytes))
      return ToFileRange(i, *found);
  }
  return std::nullopt;
}

std::optional<v1::Recipe> ToRecipe(const Tensor& tensor, StreamFiles files) {
  const std::optional<v1::FileRange> source = ToFileRange(tensor.Extent(), files);
  if (!source) return std::nullopt;
  v1::Recipe recipe;
  *recipe.mutable_source() = *source;
  recipe.set_stored_dtype(static_cast<int>(tensor.stored_dtype()));
  recipe.set_dtype(static_cast<int>(tensor.dtype()));
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    recipe.add_shape(tensor.shape()[axis]);
    recipe.add_strides(tensor.shape()[axis] > 1 ? tensor.strides()[axis] : 0);
  }
  recipe.mutable_factors()->Add(tensor.factors().begin(), tensor.factors().end());
  return recipe;
}

std::string_view FromFileRange(const v1::FileRange& range, StreamFiles files) {
  Require(range.file() < files.size() &&
              ByteRange{range.offset(), range.length()}.FitsIn(std::ssize(files[range.file()])),
          "a range lies outside the model's files");
  return files[range.file()].substr(range.offset(), range.length());
}

Tensor FromRecipe(const v1::Recipe& recipe, StreamFiles files) {
  const Ints shape(recipe.shape().begin(), recipe.shape().end());
  Ints steps;
  for (const int64_t stride : recipe.strides()) {
    Require(stride >= -kMaxTensorBytes && stride <= kMaxTensorBytes, "a stride is too long");
    steps.push_back(std::abs(stride));
  }
  Tensor tensor({.view = FromFileRange(recipe.source(), files)},
                DTypeFromOnnx(recipe.stored_dtype()), shape, steps, 0);
  Require(tensor.size() > 0, "a recipe is empty");
  for (int axis = 0; axis < recipe.strides_size(); ++axis) {
    if (recipe.strides(axis) < 0) tensor = tensor.Sliced(axis, shape[axis] - 1, shape[axis], -1);
  }
  if (!recipe.factors().empty()) {
    Require(!shape.empty() && shape[0] == recipe.factors_size(),
            "a recipe's factors do not match its tensor");
    tensor = tensor.Converted(DType::kFloat32)
                 .value()
                 .Scaled({recipe.factors().begin(), recipe.factors().end()})
                 .value();
  }
  const DType dtype = DTypeFromOnnx(recipe.dtype());
  const std::optional<Tensor> result = tensor.dtype() == dtype ? tensor : tensor.Converted(dtype);
  Require(result.has_value(), "a recipe's result cannot have its dtype");
  return *result;
}

}  // namespace opsmith

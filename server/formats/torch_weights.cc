#include "formats/torch_weights.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

std::string Subject(std::string_view name) {
  return name.empty() ? "a weight" : Format("the weight '{}'", name);
}

Tensor AsRecipe(SavedTensor saved, std::string_view name) {
  const auto* complex = saved.dtype.If<ComplexDType>();
  if (complex == nullptr && !saved.dtype.Is<DType>())
    Refuse("{} is quantized or an 8-bit float, which is not supported", Subject(name));
  if (saved.storage.view.empty() && !std::ranges::contains(saved.shape, 0))
    RefuseWeightWithoutData(name);
  try {
    if (complex == nullptr)
      return {saved.storage, saved.dtype.AsDType(), saved.shape, saved.strides, saved.offset};
    for (int64_t& stride : saved.strides) stride = CheckedProduct(stride, 2);
    saved.shape.push_back(2);
    saved.strides.push_back(1);
    return {saved.storage, complex->part, saved.shape, saved.strides,
            CheckedProduct(saved.offset, 2)};
  } catch (const Refusal& refusal) {
    if (refusal.code() == Code::kLimitExceeded) throw;
    Refuse(Code::kDamagedFile, "{} is damaged: {}; move the model to the CPU and save it again",
           Subject(name), refusal.what());
  }
}

}  // namespace

void RefuseWeightWithoutData(std::string_view name) {
  Refuse(Code::kDamagedFile,
         "{} has no data, as happens with meta or fake tensors; load real weights and export again",
         Subject(name));
}

Value TorchWeights::Add(SavedTensor saved, std::string_view name) {
  const bool is_complex = saved.dtype.is_complex();
  Tensor tensor = AsRecipe(std::move(saved), name);
  Value& value = by_key_[absl::StrCat(reinterpret_cast<uintptr_t>(tensor.storage()),
                                      is_complex ? "c" : "r", tensor.Key())];
  if (value && tensor.size() > 0) return value;  // Torch saves all empty weights as one.
  value = values_.emplace_back(arena_.NewConstant(std::move(tensor), name));
  value->is_complex = is_complex;
  return value;
}

}  // namespace opsmith

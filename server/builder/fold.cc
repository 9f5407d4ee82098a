#include "builder/fold.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/refusal.h"
#include "builder/geometry.h"
#include "builder/shortcuts.h"

namespace opsmith {
namespace {

std::optional<Tensor> Sliced(const Call& call, Tensor x) {
  const auto slices = ResolveSlice(call);
  if (!slices) return std::nullopt;
  for (const AxisSlice& slice : *slices) {
    if (!slice.count) return std::nullopt;
    x = x.Sliced(slice.axis, slice.start.value().constant(), slice.count.value().constant(),
                 slice.step);
  }
  return x;
}

std::optional<Tensor> AsRecipe(const Call& call, const Tensor& x, DType dtype, const Ints& shape) {
  if (OnlyReshapes(call)) return x.Reshaped(shape);
  if (call.Is("Transpose")) return x.Transposed(Permutation(call));
  if (call.Is("Expand")) return x.Expanded(shape);
  if (call.Is("Cast")) return x.Converted(dtype);
  if (call.Is("Slice")) return Sliced(call, x);
  if (call.Is("Gather") && call.input(1).size() == 1) {
    const int64_t index = call.input(1).constant()->Read<int64_t>().front();
    return x.Sliced(AxisOf(call), CheckedIndex(index, x.shape()[AxisOf(call)]), 1).Reshaped(shape);
  }
  return std::nullopt;
}

// Interleaves `parts`, which agree on the axes before `axis`.
Tensor Joined(const std::vector<Tensor>& parts, int64_t axis, DType dtype, const Ints& shape) {
  const int64_t rows = Product(ToDims(std::span(shape).first(axis))).constant();
  std::vector<Tensor> packed;
  for (const Tensor& part : parts) packed.push_back(part.Packed());
  std::string bytes;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& part : packed) {
      const int64_t row_bytes = part.byte_size() / rows;
      bytes += part.InPlace().value().substr(row * row_bytes, row_bytes);
    }
  }
  return {Bytes::Own(std::move(bytes)), dtype, shape};
}

std::optional<Tensor> Computed(const Call& call, DType dtype, const Ints& shape) {
  const Tensor& x = *call.input(0).constant();
  std::vector<Tensor> parts;
  if (call.Is("Concat")) {
    for (const Value part : call.inputs) parts.push_back(*part.constant());
    return Joined(parts, AxisOf(call), dtype, shape);
  }
  if (call.Is("Gather") && call.input(1).constant()->size() <= kAlwaysFoldedBytes) {
    for (const int64_t index : call.input(1).constant()->Read<int64_t>()) {
      parts.push_back(x.Sliced(AxisOf(call), CheckedIndex(index, x.shape()[AxisOf(call)]), 1));
    }
    return Joined(parts, AxisOf(call), dtype, shape);
  }
  if (call.Is("ConstantOfShape")) {
    const Argument& fill = call.attribute("value");
    const Tensor element =
        fill.is_none() ? Tensor::Of<double>(dtype, {}, {0}) : *fill.AsValue().constant();
    return element.Reshaped({}).value().Expanded(shape);
  }
  if (std::optional<Tensor> result = Evaluate(call, dtype, shape)) return result;
  return x.IsPacked() ? std::nullopt : AsRecipe(call, x.Packed(), dtype, shape);
}

std::optional<int64_t> ResultBytes(const OutputFacts& facts) {
  double bytes = 0;
  for (const Facts& result : facts) {
    if (result.type.dtype == DType::kUnknown || !result.type.shape ||
        !AllConstant(*result.type.shape))
      return std::nullopt;
    auto product = static_cast<double>(ByteSize(result.type.dtype));
    for (const int64_t size : Constants(*result.type.shape))
      product *= static_cast<double>(std::max<int64_t>(size, 1));
    bytes += product;
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

}  // namespace

bool AreInRange(std::span<const int64_t> indices, int64_t size) {
  return std::ranges::all_of(indices,
                             [&](int64_t index) { return index >= -size && index < size; });
}

int64_t CheckedIndex(int64_t index, int64_t size) {
  Require(AreInRange({&index, 1}, size), "index {} is out of range for size {}", index, size);
  return index < 0 ? index + size : index;
}

std::optional<Values> Fold(const Call& call, const OutputFacts& facts, int64_t max_bytes) {
  int64_t elements = 0;
  for (const Value input : call.inputs) {
    if (input && input.constant() == nullptr) return std::nullopt;
    if (input) elements += input.constant()->size();
  }
  const std::optional<int64_t> bytes = ResultBytes(facts);
  if (!call.input(0) || !bytes || *bytes > max_bytes) return std::nullopt;

  const Tensor& x = *call.input(0).constant();
  if (call.Is("Gather") && call.input(1).constant()->size() <= kAlwaysFoldedBytes &&
      !AreInRange(call.input(1).constant()->Read<int64_t>(), x.shape()[AxisOf(call)]))
    return std::nullopt;
  const std::string_view name = call.input(0)->name;
  Values results;
  if (call.Is("Split")) {
    for (int64_t start = 0; const Facts& part : facts) {
      const int64_t count = part.type.shape.value()[AxisOf(call)].constant();
      results.push_back(Builder::Current().Constant(
          x.Sliced(AxisOf(call), std::exchange(start, start + count), count), name));
    }
    return results;
  }
  const DType dtype = facts.front().type.dtype;
  const Ints shape = Constants(facts.front().type.shape.value());
  std::optional<Tensor> result = AsRecipe(call, x, dtype, shape);
  if (!result && std::max(elements, *bytes / ByteSize(dtype)) <= kMaxComputedElements)
    result = Computed(call, dtype, shape);
  if (!result) return std::nullopt;
  return Values{Builder::Current().Constant(*std::move(result), name)};
}

}  // namespace opsmith

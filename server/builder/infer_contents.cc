// Follows the elements of shape tensors, and the signs of indices, through the graph.

#include <algorithm>
#include <ranges>

#include "base/refusal.h"
#include "builder/fold.h"
#include "builder/geometry.h"
#include "builder/infer.h"

namespace opsmith {
namespace {

Dims OfShape(const Call& call) {
  const Dims& shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t given = call.attribute(name).is_none() ? fallback : call.attribute(name).AsInt();
    return shape.begin() + std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  return {bound("start", 0), std::max(bound("start", 0), bound("end", rank))};
}

std::optional<Dims> OfGather(const Dims& data, const Dims& indices) {
  if (!AllConstant(indices) || !AreInRange(Constants(indices), std::ssize(data)))
    return std::nullopt;
  Dims picked;
  for (const int64_t index : Constants(indices))
    picked.push_back(data[CheckedIndex(index, std::ssize(data))]);
  return picked;
}

std::optional<Dims> OfSlice(const Call& call, const Dims& data) {
  const auto slices = ResolveSlice(call);
  if (!slices || slices->size() != 1) return std::nullopt;
  const auto& [axis, step, start, count] = slices->front();
  if (!start || !count || !start->is_constant() || !count->is_constant()) return std::nullopt;
  Dims picked;
  for (int64_t i = 0; i < count->constant(); ++i)
    picked.push_back(data[start->constant() + (i * step)]);
  return picked;
}

std::optional<Dim> Combine(const Call& call, Dim a, Dim b) {
  if (call.Is("Add")) return a + b;
  if (call.Is("Sub")) return a - b;
  if (call.Is("Mul")) return a * b;
  if (call.Is("Min")) return Min(a, b);
  if (call.Is("Max")) return Max(a, b);
  const bool signs_agree = SurelyLessEqual(0, a) && SurelyLessEqual(0, b);
  if (b == 0) return std::nullopt;
  if (call.Is("Div") && signs_agree) return FloorDiv(a, b);
  if (call.Is("Mod") && (signs_agree || !call.attribute("fmod").AsBool())) return Mod(a, b);
  return std::nullopt;
}

std::optional<Dims> OfArithmetic(const Call& call, const Dims& a, const Dims& b) {
  // Sizes do not overflow; other integers may wrap around, which folding imitates.
  if (AllConstant(a) && AllConstant(b)) return std::nullopt;
  Dims result(a.size() == 1 ? b.size() : a.size());
  for (size_t i = 0; i < result.size(); ++i) {
    const std::optional<Dim> element = Combine(call, a[i % a.size()], b[i % b.size()]);
    if (!element) return std::nullopt;
    result[i] = *element;
  }
  return result;
}

}  // namespace

std::optional<Dims> InferContents(const Call& call) {
  if (call.inputs.empty() || !call.input(0) || !call.input(0).type().shape) return std::nullopt;
  if (call.schema->attribute("broadcast") != nullptr) return std::nullopt;
  if (call.Is("Shape")) return OfShape(call);
  if (call.Is("Size")) return Dims{call.input(0).size()};
  const std::optional<Dims>& first = call.input(0).contents();
  if (!first) return std::nullopt;
  if (call.IsAnyOf("Cast Identity Reshape Squeeze Unsqueeze")) return first;
  if (call.Is("Slice")) return OfSlice(call, *first);
  if (call.Is("Concat")) {
    Dims joined;
    for (const Value part : call.inputs) {
      const std::optional<Dims>& contents = part.contents();
      if (!contents) return std::nullopt;
      joined.insert(joined.end(), contents->begin(), contents->end());
    }
    return joined;
  }
  if (call.inputs.size() != 2) return std::nullopt;
  const std::optional<Dims>& second = call.input(1).contents();
  if (!second) return std::nullopt;
  if (call.Is("Gather")) return OfGather(*first, *second);
  if (call.IsAnyOf("Add Sub Mul Div Mod Min Max")) return OfArithmetic(call, *first, *second);
  return std::nullopt;
}

bool IsNonNegative(Value value) {
  const std::optional<Dims>& contents = value.contents();
  return value->facts.non_negative || value.dtype() == DType::kBool ||
         (contents &&
          std::ranges::all_of(*contents, [](Dim dim) { return SurelyLessEqual(0, dim); }));
}

bool InferNonNegative(const Call& call) {
  if (call.IsAnyOf("ArgMax ArgMin NonZero Shape Size")) return true;
  if (call.Is("Range")) return IsNonNegative(call.input(0)) && IsNonNegative(call.input(2));
  if (call.Is("Cast"))
    return IsNonNegative(call.input(0)) && FindDType(call.attribute("to").AsInt()) == DType::kInt64;
  if (call.IsAnyOf(
          "Expand Flatten Gather GatherElements Reshape Slice Squeeze Tile Transpose Unsqueeze")) {
    return IsNonNegative(call.input(0));
  }
  return call.IsAnyOf("Add Concat Div Max Min Mul") && call.input(0).dtype() == DType::kInt64 &&
         std::ranges::all_of(call.inputs, IsNonNegative);
}

}  // namespace opsmith

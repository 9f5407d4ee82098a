#include "rules/aten/common.h"

namespace opsmith {
namespace {

using enum DType;

Value Embedding(Value weight, Value indices, Dim /*padding_idx*/, bool /*scale_grad_by_freq*/,
                bool /*sparse*/) {
  RequireIndices(indices);
  return Gather(weight, 0, AssumeNonNegative(indices));
}

Value RenormRows(Value weight, Value given, double limit, double order) {
  const Value indices = Flat(Cast(given, kInt64));
  return ScatterRows(weight, 0, indices, Renorm(Gather(weight, 0, indices), order, Axis(0), limit),
                     "none");
}

// Padding, and whatever follows the last offset, go to a spare bag.
Values EmbeddingBag(Value weight, Value indices, Value offsets, bool /*scale_grad_by_freq*/,
                    int64_t mode, bool /*sparse*/, Value scales, bool has_last_offset,
                    Dim padding) {
  const std::string_view reduction = Pick(mode, {"add", "add", "max"});
  const Dim bags = offsets.dim(0) - (has_last_offset ? 1 : 0);
  const Value ids = Cast(Flat(indices), kInt64);
  Value bag = SearchSorted(Cast(offsets, kInt64), Iota(ids.dim(0)), true) - 1;
  if (padding != -1) bag = Where(Equal(ids, SizeScalar(padding)), SizeScalar(bags), bag);
  Value rows = Widened(Embedding(weight, ids, 0, false, false));
  if (scales) rows = rows * Unsqueeze(Widened(Flat(scales)), {1});
  const auto gather = [&](Value terms, double start, std::string_view how) {
    return Slice(ScatterRows(Full({bags + 1, terms.dim(1)}, start, terms.dtype()), 0,
                             AssumeNonNegative(bag), terms, how),
                 0, 0, bags);
  };
  Value result = gather(rows, reduction == "max" ? -kInfinity : 0, reduction);
  const Value sizes = gather(Full({ids.dim(0), 1}, 1, rows.dtype()), 0, "add");
  if (mode != 0) result = Where(Greater(sizes, 0), mode == 1 ? result / sizes : result, 0);
  return {Cast(result, weight.dtype()), Auxiliary(), Auxiliary(), Auxiliary()};
}

}  // namespace

void RegisterEmbedding(AtenRules& rules) {
  rules.Add(
      "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool "
      "scale_grad_by_freq=False, bool sparse=False) -> Tensor",
      Embedding);
  rules.Add(
      "aten::embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> "
      "Tensor",
      RenormRows);
  rules.Add(
      "aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool "
      "scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
      "bool include_last_offset=False) -> (Tensor, Tensor, Tensor, Tensor)",
      [](Value weight, Value indices, Value offsets, bool, int64_t mode, bool, Value scales,
         bool has_last_offset) {
        return EmbeddingBag(weight, indices, offsets, false, mode, false, scales, has_last_offset,
                            -1);
      });
  rules.Add(
      "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool "
      "scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool "
      "include_last_offset, int? padding_idx) -> (Tensor, Tensor, Tensor, Tensor)",
      [](Value weight, Value indices, Value offsets, bool, int64_t mode, bool, Value scales,
         bool has_last_offset, std::optional<int64_t> padding) {
        // Here -1 is the last row. In the forms with an underscore it is none.
        const Dim row = padding < 0 ? weight.dim(0) + padding.value_or(0) : *padding;
        return EmbeddingBag(weight, indices, offsets, false, mode, false, scales, has_last_offset,
                            padding ? row : -1);
      });
  rules.Add(
      "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool "
      "scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
      "bool include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
      EmbeddingBag);
  rules.Add(
      "aten::_embedding_bag_forward_only(Tensor weight, Tensor indices, Tensor offsets, bool "
      "scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
      "bool include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
      EmbeddingBag);
}

}  // namespace opsmith

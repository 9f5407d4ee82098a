// Steps of attention and of rotary position embeddings.

#include <cmath>

#include "builder/ops.h"
#include "rules/numbers.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// From [batch, sequence, hidden] to [batch, sequence, heads, size].
Value SplitHeads(Value x, std::optional<int64_t> heads) {
  Require(x.rank() == 3, "it needs inputs that are all of rank 3 or all of rank 4");
  Require(heads > 0 && !SurelyDifferent(Mod(x.dim(2), *heads), 0),
          "an input of rank 3 needs a number of heads that divides its last axis");
  return Reshape(x, {x.dim(0), x.dim(1), *heads, FloorDiv(x.dim(2), *heads)});
}

Value MergeHeads(Value x) { return Reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)}); }

Value HeadsFirst(Value x, std::optional<int64_t> heads) {
  return x.rank() == 4 ? x : SwapAxes(SplitHeads(x, heads), 1, 2);
}

// Each key or value head serves a run of query heads.
Value ForEachQueryHead(Value x, Dim heads) {
  if (x.dim(1) == heads) return x;
  Require(x.dim(1) != 0 && !SurelyDifferent(Mod(heads, x.dim(1)), 0),
          "the query heads must be a multiple of the key and value heads");
  const Value apart = Unsqueeze(x, {2});
  return Reshape(Expand(apart, Replaced(apart.shape(), 2, FloorDiv(heads, x.dim(1)))),
                 Replaced(x.shape(), 1, heads));
}

// What a mask adds to the scores.
Value Bias(Value mask, DType dtype, double hidden = -kInfinity) {
  if (mask.dtype() != DType::kBool) return Cast(mask, dtype);
  return Where(mask, Scalar(dtype, 0), Scalar(dtype, hidden));
}

// Also hides what is not `visible`. The mask, which may be missing, stays boolean if it is.
Value Restricted(Value mask, Value visible, DType dtype) {
  if (!mask) return visible;
  return mask.dtype() == DType::kBool ? And(mask, visible)
                                      : Bias(mask, dtype) + Bias(visible, dtype);
}

// Both factors take a root of the scale, which keeps half-precision scores in range.
Value ScaledProducts(Value query, Value key, std::optional<double> scale) {
  const Dim size = query.dim(3);
  if (!scale && size.is_constant()) scale = 1 / std::sqrt(static_cast<double>(size.constant()));
  const Value root = scale ? Like(query, std::sqrt(std::abs(*scale)))
                           : Cast(Op("Pow", {Cast(SizeScalar(size), DType::kFloat64),
                                             Scalar(DType::kFloat64, -0.25)}),
                                  query.dtype());
  return Op("MatMul", {query * (scale && *scale < 0 ? -root : root), SwapAxes(key, 2, 3) * root});
}

Results Attention(const OnnxNode& /*node*/, Value q, Value k, Value v, Value mask, Value past_key,
                  Value past_value, std::optional<int64_t> q_heads, std::optional<int64_t> kv_heads,
                  std::optional<double> scale, double softcap, bool is_causal,
                  std::optional<int64_t> softmax_precision, int64_t stage) {
  Require(!past_key == !past_value, "past_key and past_value go together");
  Require(stage >= 0 && stage <= 3, "{} is not a qk_matmul_output_mode", stage);
  const DType dtype = q.dtype();
  const Value query = HeadsFirst(q, q_heads);
  Value key = HeadsFirst(k, kv_heads);
  Value value = HeadsFirst(v, kv_heads);
  if (past_key) {
    key = Concat({past_key, key}, 2);
    value = Concat({past_value, value}, 2);
  }

  const Value products = ScaledProducts(query, ForEachQueryHead(key, query.dim(1)), scale);
  const Value capped = softcap > 0 ? Op("Tanh", {products / softcap}) * softcap : products;
  if (is_causal) {
    const Value first_hidden = Iota(query.dim(2)) + SizeScalar(past_key ? past_key.dim(2) + 1 : 1);
    mask = Restricted(mask, Less(Iota(key.dim(2)), Unsqueeze(first_hidden, {1})), dtype);
  }
  // As in ONNX Runtime, a query whose boolean mask hides every key gets the mean value. A NaN
  // there, as for a padded token, would reach the other tokens in the next layer.
  const Value masked = mask ? capped + Bias(mask, dtype, -LargestFloat(dtype)) : capped;
  const Value weights =
      Op("Softmax", {Cast(masked, softmax_precision ? DTypeFromOnnx(*softmax_precision) : dtype)});
  const Value y = Cast(
      Op("MatMul", {Cast(weights, value.dtype()), ForEachQueryHead(value, query.dim(1))}), dtype);
  const Value shown = mask ? capped + Bias(mask, dtype) : capped;
  const Values stages = {products, capped, shown, Cast(weights, dtype)};
  return {q.rank() == 4 ? y : MergeHeads(SwapAxes(y, 1, 2)), key, value, stages[stage]};
}

// The sequence is the last axis but one at either rank.
Dim KeyCount(Value key, Value past_key) { return key.dim(-2) + (past_key ? past_key.dim(-2) : 0); }

// From 24, the keys beyond a short mask are hidden, and so are those beyond each sample's length.
Results AttentionBelow24(const OnnxNode& node, Value q, Value k, Value v, Value mask,
                         Value past_key, Value past_value, Value lengths) {
  const Dim keys = KeyCount(k, past_key);
  if (mask && mask.rank() > 0 && mask.dim(-1) != keys) {
    const Dims missing = Replaced(mask.shape(), -1, Max(keys - mask.dim(-1), 0));
    const bool is_boolean = mask.dtype() == DType::kBool;
    if (!is_boolean) mask = Cast(mask, q.dtype());
    mask = Concat({mask, Expand(Like(mask, is_boolean ? 0 : -kInfinity), missing)}, -1);
  }
  if (lengths) {
    // ONNX Runtime does not broadcast a mask over the queries.
    const Value unpadded =
        Expand(Less(Iota(keys), AlongAxis(lengths, 0, 4)), {lengths.dim(0), 1, q.dim(-2), keys});
    mask = Restricted(mask, unpadded, q.dtype());
  }
  return node.Previous({q, k, v, mask, past_key, past_value});
}

// Before 24, a mask of one column is broadcast rather than padded.
Results AttentionFrom24(const OnnxNode& node, Value q, Value k, Value v, Value mask, Value past_key,
                        Value past_value) {
  const Dim keys = KeyCount(k, past_key);
  if (mask && mask.rank() > 0 && mask.dim(-1) != keys && !SurelyDifferent(mask.dim(-1), 1))
    mask = Expand(mask, Replaced(mask.shape(), -1, keys));
  return node.Next({q, k, v, mask, past_key, past_value});
}

Value RotaryEmbedding(const OnnxNode& /*node*/, Value input, Value cos, Value sin, Value positions,
                      bool interleaved, std::optional<int64_t> heads, int64_t rotated_size) {
  const Value x = input.rank() == 4 ? input : SplitHeads(input, heads);
  const Dim width = rotated_size == 0 ? x.dim(3) : rotated_size;
  const Dim half = FloorDiv(width, 2);
  Require(rotated_size >= 0 && !SurelyLess(x.dim(3), width) && !SurelyDifferent(half * 2, width),
          "it cannot rotate {} of {} elements in pairs", ToString(width), ToString(x.dim(3)));
  for (Value* table : {&cos, &sin}) {
    if (positions) *table = Gather(*table, 0, positions);
    Require(table->rank() == 3 && !SurelyDifferent(table->dim(2), half),
            "its caches need one angle for each position and pair");
    *table = Unsqueeze(*table, {input.rank() == 4 ? 1 : 2});
  }
  const Value a = interleaved ? Slice(x, 3, 0, width, 2) : Slice(x, 3, 0, half);
  const Value b = interleaved ? Slice(x, 3, 1, width, 2) : Slice(x, 3, half, width);
  const Value real = cos * a - sin * b;
  const Value imaginary = sin * a + cos * b;
  Value y = interleaved ? Reshape(Concat({Unsqueeze(real, {4}), Unsqueeze(imaginary, {4})}, 4),
                                  Replaced(x.shape(), 3, width))
                        : Concat({real, imaginary}, 3);
  if (width != x.dim(3)) y = Concat({y, Slice(x, 3, width, kEnd)}, 3);
  return Reshape(y, input.shape());
}

}  // namespace

void RegisterAttentionSteps(OnnxSteps& steps) {
  steps.Down("Attention", 23,
             {"q_num_heads", "kv_num_heads", "scale", "softcap", "is_causal", "softmax_precision",
              "qk_matmul_output_mode"},
             Attention);
  steps.Down("Attention", 24, {}, AttentionBelow24);
  steps.Up("Attention", 24, {}, AttentionFrom24);
  steps.Down("RotaryEmbedding", 23, {"interleaved", "num_heads", "rotary_embedding_dim"},
             RotaryEmbedding);
}

}  // namespace opsmith

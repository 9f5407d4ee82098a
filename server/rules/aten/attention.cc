#include "rules/aten/common.h"

namespace opsmith {
namespace {

// Each of the fewer key or value heads serves a run of query heads.
Value RepeatHeads(Value x, Dim heads) {
  if (x.dim(-3) == heads) return x;
  const Value apart = Unsqueeze(x, {x.rank() - 2});
  return Reshape(Expand(apart, Replaced(apart.shape(), -3, FloorDiv(heads, x.dim(-3)))),
                 Replaced(x.shape(), -3, heads));
}

// A query that sees no key gives zeros, not NaN. Deciding that on the mask lets layers share the
// work. `attend` takes what to add to scores of `dtype`.
Value WithMask(Value mask, DType dtype, absl::FunctionRef<Value(Value)> attend) {
  const Value hidden = Scalar(dtype, -kInfinity);
  const Value zero = Scalar(dtype, 0);
  Value bias = mask.dtype() == DType::kBool ? Where(mask, zero, hidden) : Cast(mask, dtype);
  const Value highest = Reduce("ReduceMax", AtLeast1D(bias), {-1}, true);
  const Value blind = Equal(highest, hidden);
  // Torch adds in float32, where a row's scores survive a bias that swamps them in half precision.
  if (IsHalf(dtype) && mask.dtype() != DType::kBool)
    bias = bias - Where(Less(highest, -1 / Epsilon(DType::kFloat32)), zero, highest);
  const Value result = attend(Where(blind, zero, bias));
  return result * Cast(Not(blind), result.dtype());
}

Value Attention(Value query, Value key, Value value, Value mask, double dropout, bool is_causal,
                std::optional<double> scale, bool grouped) {
  if (dropout != 0) RefuseTraining();
  if (grouped) {
    key = RepeatHeads(key, query.dim(-3));
    value = RepeatHeads(value, query.dim(-3));
  }
  const DType dtype = query.dtype();
  const Value factor =
      scale ? Like(query, *scale)
            : Cast(Op("Reciprocal",
                      {Sqrt(ToTensor(query.dim(-1), PromoteTypes(dtype, DType::kFloat32)))}),
                   dtype);
  // Scaling first keeps half-precision scores in range.
  Value scores = Op("MatMul", {query * factor, SwapAxes(key, -1, -2)});
  // In half precision, a float32 mask's lowest numbers would become minus infinity.
  if (mask) scores = Cast(scores, PromoteTypes(dtype, mask.dtype()));
  if (is_causal) {
    const Value is_later = Less(Unsqueeze(Iota(query.dim(-2)), {1}), Iota(key.dim(-2)));
    if (!mask) scores = scores + Where(is_later, Like(scores, -kInfinity), Like(scores, 0));
    if (mask)
      mask = mask.dtype() == DType::kBool ? And(mask, Not(is_later))
                                          : Where(is_later, -kInfinity, mask);
  }
  const auto attend = [&](Value bias) {
    return Op("MatMul", {Cast(Op("Softmax", {bias ? scores + bias : scores}), dtype), value});
  };
  return mask ? WithMask(mask, scores.dtype(), attend) : attend({});
}

// ONNX's operator takes four axes, none of them empty or broadcast.
bool FitsOneNode(Value query, Value key, Value value, Value mask, bool grouped) {
  const auto is_plain = [&](Value x) {
    return x.rank() == 4 && x.dim(0) == query.dim(0) && SurelyLess(0, x.size());
  };
  return is_plain(query) && is_plain(key) && is_plain(value) && key.dim(1) == value.dim(1) &&
         (grouped || key.dim(1) == query.dim(1)) &&
         (query.dtype() == DType::kFloat32 || query.dtype() == DType::kFloat16) &&
         (!mask ||
          (mask.rank() <= 4 && PromoteTypes(query.dtype(), mask.dtype()) == query.dtype()));
}

// Decomposing that node gives more nodes than `Attention` does, so only opsets that have it use it.
Value FusedAttention(Value query, Value key, Value value, Value mask, double dropout,
                     bool is_causal, std::optional<double> scale, bool grouped) {
  // The operator takes the scale's root, and runtimes read 0 as the default.
  if (dropout != 0 || (is_causal && mask) || !(static_cast<float>(scale.value_or(1)) > 0) ||
      !FitsOneNode(query, key, value, mask, grouped))
    return Attention(query, key, value, mask, dropout, is_causal, scale, grouped);
  const auto attend = [&](Value bias) {
    // ONNX Runtime broadcasts a mask over neither the queries nor the keys.
    if (bias)
      bias = Expand(bias, Joined(Before(bias.shape(), std::max<int64_t>(bias.rank() - 2, 0)),
                                 {query.dim(2), key.dim(2)}));
    const Value result =
        Op("Attention", {query, key, value, bias},
           {{"is_causal", is_causal}, {"scale", scale ? Argument(*scale) : Argument()}});
    return WithShape(result, Replaced(query.shape(), -1, value.dim(-1)));
  };
  return mask ? WithMask(mask, query.dtype(), attend) : attend({});
}

// The output and the weights. A true or non-zero element of the mask hides a key.
Values MultiHead(Value query, Value key, Value value, Dim width, Dim heads, Value qkv_weight,
                 Value qkv_bias, Value out_weight, Value out_bias, Value mask,
                 bool /*needs_weights*/, bool averages, std::optional<int64_t> mask_type) {
  const Dim size = FloorDiv(width, heads);
  const auto project = [&](Value x, int64_t part) {
    const auto own = [&](Value all) { return Slice(all, 0, width * part, width * (part + 1)); };
    return SwapAxes(
        Reshape(Linear(x, own(qkv_weight), own(qkv_bias)), {x.dim(0), x.dim(1), heads, size}), 1,
        2);
  };
  Value scores =
      MatMul(project(query, 0) / Sqrt(SizeLike(query, size)), SwapAxes(project(key, 1), -1, -2));
  if (mask)
    scores = Where(
        Cast(mask_type == 1 && mask.rank() == 2 ? Unsqueeze(mask, {1, 2}) : mask, DType::kBool),
        -kInfinity, scores);
  const Value weights = Op("Softmax", {scores});
  const Value mixed = Reshape(SwapAxes(MatMul(weights, project(value, 2)), 1, 2), query.shape());
  return {Linear(mixed, out_weight, out_bias),
          averages ? Reduce("ReduceMean", weights, {1}, false) : weights};
}

Value EncoderLayer(Value x, Dim width, Dim heads, Value qkv_weight, Value qkv_bias,
                   Value out_weight, Value out_bias, bool uses_gelu, bool norms_first,
                   double epsilon, Value gain_1, Value shift_1, Value gain_2, Value shift_2,
                   Value up_weight, Value up_bias, Value down_weight, Value down_bias, Value mask,
                   std::optional<int64_t> mask_type) {
  const auto residual = [&](Value gain, Value shift, const auto& block) {
    const auto norm = [&](Value each) { return LayerNorm(each, {width}, gain, shift, epsilon); };
    x = norms_first ? x + block(norm(x)) : norm(x + block(x));
  };
  residual(gain_1, shift_1, [&](Value y) {
    return MultiHead(y, y, y, width, heads, qkv_weight, qkv_bias, out_weight, out_bias, mask, false,
                     false, mask_type)[0];
  });
  residual(gain_2, shift_2, [&](Value y) {
    return Linear(Op(uses_gelu ? "Gelu" : "Relu", {Linear(y, up_weight, up_bias)}), down_weight,
                  down_bias);
  });
  return x;
}

Values CpuAttention(Value query, Value key, Value value, double dropout, bool is_causal, Value mask,
                    std::optional<double> scale) {
  return {Attention(query, key, value, mask, dropout, is_causal, scale, true), Auxiliary()};
}

}  // namespace

void RegisterAttention(AtenRules& rules) {
  constexpr int kFirstOpsetWithAttention = 23;
  constexpr std::string_view kSchema =
      "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? "
      "attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, bool "
      "enable_gqa=False) -> Tensor";
  rules.Add(kSchema, Attention);
  rules.Add(kSchema, FusedAttention, {.since = kFirstOpsetWithAttention});
  rules.Add(
      "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, "
      "float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> "
      "(Tensor output, Tensor logsumexp)",
      CpuAttention);
  rules.Add(
      "aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, "
      "int num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, "
      "Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, int? "
      "mask_type=None) -> (Tensor, Tensor)",
      MultiHead);
  rules.Add(
      "aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor "
      "qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool "
      "norm_first, float eps, Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, "
      "Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, Tensor "
      "ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
      EncoderLayer);
}

}  // namespace opsmith

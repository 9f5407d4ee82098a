// Norms and distances.

#include <cmath>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value VectorNorm(Value self, double order, OptionalAxes given, bool keep,
                 OptionalDType dtype = {}) {
  const DType result = dtype.value_or(self.dtype());
  const Value x = Widened(Cast(self, result));
  const Ints axes = ReducedAxes(x, given);
  const Value size = Abs(x);
  if (order == 0)
    return Cast(Reduce("ReduceSum", Cast(Not(Equal(x, 0)), x.dtype()), axes, keep), result);
  if (axes.empty()) return Cast(size, result);
  if (std::isinf(order))
    return Cast(Extreme(order > 0 ? "ReduceMax" : "ReduceMin", size, axes, keep), result);
  if (order == 1 || order == 2)
    return Cast(Reduce(order == 1 ? "ReduceL1" : "ReduceL2", x, axes, keep), result);
  return Cast(Pow(Reduce("ReduceSum", Pow(size, order), axes, keep), 1 / order), result);
}

Value MatrixNorm(Value self, Operand order, const Ints& given, bool keep, OptionalDType dtype) {
  Require(given.size() == 2, "it needs two axes");
  if (order == Argument("fro")) return VectorNorm(self, 2, given, keep, dtype);
  const double magnitude = std::abs(FixedNumber(order).value_or(2));
  if (magnitude != 1 && magnitude != kInfinity)
    Refuse("this norm needs singular values, which ONNX cannot compute; use 'fro', 1 or inf");
  const Ints axes = NormalizeAxes(given, self.rank());
  const Value sums = VectorNorm(self, 1, Ints{axes[magnitude == 1 ? 0 : 1]}, true, dtype);
  if (self.size() == 0) return Sum(sums, axes, keep);
  return Extreme(order.AsDouble() > 0 ? "ReduceMax" : "ReduceMin", sums, axes, keep);
}

Value LinalgNorm(Value x, Operand order, OptionalAxes axes, bool keep, OptionalDType dtype) {
  if (order.is_none()) return VectorNorm(x, 2, axes, keep, dtype);
  if ((axes ? std::ssize(*axes) : x.rank()) == 2)
    return MatrixNorm(x, order, axes.value_or(Ints{0, 1}), keep, dtype);
  return VectorNorm(x, order.AsDouble(), axes, keep, dtype);
}

Value Norm(Value x, std::optional<double> order, OptionalAxes axes, bool keep,
           OptionalDType dtype) {
  return VectorNorm(x, order.value_or(2), axes, keep, dtype);
}

Value Distance(Value a, Value b, double order) {
  const auto [x, y] = Promote(a, b);
  return VectorNorm(x - y, order, std::nullopt, false);
}

Value CosineSimilarity(Value a, Value b, int64_t axis, double epsilon) {
  return InFloat(a, b, [&](Value x, Value y) {
    const Dims shape = BroadcastShape({x, y});
    const auto unit = [&](Value each) {
      each = Expand(each, shape);
      return each / Clamp(VectorNorm(each, 2, Ints{axis}, true), epsilon, {});
    };
    return Sum(unit(x) * unit(y), Ints{axis}, false);
  });
}

// Torch takes larger Euclidean cases as a product, and so does this, which also saves memory.
Value CrossDistances(Value a, Value b, double order, std::optional<int64_t> mode) {
  constexpr int64_t kMostDirect = 25;
  if (a.dim(-1) == 0) return MatMul(a, SwapAxes(b, -1, -2));
  const bool is_large = SurelyLess(kMostDirect, a.dim(-2)) || SurelyLess(kMostDirect, b.dim(-2));
  if (order != 2 || mode == 2 || (mode != 1 && !is_large))
    return VectorNorm(Unsqueeze(a, {a.rank() - 1}) - Unsqueeze(b, {b.rank() - 2}), order, Ints{-1},
                      false);
  const auto squares = [](Value x) { return Sum(x * x, Ints{-1}, true); };
  return Sqrt(
      Op("Relu", {squares(a) + SwapAxes(squares(b), -1, -2) - MatMul(a * 2, SwapAxes(b, -1, -2))}));
}

Value PairDistances(Value x, double order) {
  const Value row = Iota(x.dim(0));
  const Value pairs = Op("NonZero", {Less(Unsqueeze(row, {1}), row)});
  const Value gaps = Gather(x, 0, Select(pairs, 0, 0)) - Gather(x, 0, Select(pairs, 0, 1));
  return x.dim(1) == 0 ? Sum(gaps, Ints{1}, false) : VectorNorm(gaps, order, Ints{1}, false);
}

}  // namespace

Value Renorm(Value x, double order, Axis axis, double limit) {
  constexpr double kGuard = 1e-7;
  Ints others = AxisRange(0, x.rank());
  others.erase(others.begin() + NormalizeAxis(axis, x.rank()));
  const Value norm = VectorNorm(x, order, others, true);
  return x * Where(Greater(norm, limit), limit / (norm + kGuard), 1);
}

Value PairwiseDistance(Value a, Value b, double order, double epsilon, bool keep) {
  return InFloat(
      a, b, [&](Value x, Value y) { return VectorNorm(x - y + epsilon, order, Ints{-1}, keep); });
}

void RegisterNorms(AtenRules& rules) {
  rules.Add(
      "aten::linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, "
      "*, ScalarType? dtype=None) -> Tensor",
      VectorNorm);
  rules.Add(
      "aten::linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, "
      "*, ScalarType? dtype=None) -> Tensor",
      MatrixNorm);
  rules.Add(
      "aten::linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], bool "
      "keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      MatrixNorm);
  rules.Add(
      "aten::linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      LinalgNorm);
  rules.Add(
      "aten::linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      LinalgNorm);
  rules.Add("aten::norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
            [](Value x, double order) { return Norm(x, order, {}, false, {}); });
  rules.Add(
      "aten::norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
      [](Value x, std::optional<double> order, const Ints& axes, bool keep) {
        return Norm(x, order, axes, keep, {});
      });
  rules.Add(
      "aten::norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, "
      "ScalarType dtype) -> Tensor",
      Norm);
  rules.Add("aten::frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
            [](Value x, const Ints& axes, bool keep) { return Norm(x, 2, axes, keep, {}); });
  rules.Add("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor", Distance);
  rules.Add("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", Renorm);
  rules.Add(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=9.9999999999999995e-07, "
      "bool keepdim=False) -> Tensor",
      PairwiseDistance);
  rules.Add("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
            CosineSimilarity);
  rules.Add("aten::cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor",
            CrossDistances);
  rules.Add("aten::_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor",
            CrossDistances);
  rules.Add("aten::pdist(Tensor self, float p=2.) -> Tensor", PairDistances);
  rules.Add("aten::_pdist_forward(Tensor self, float p=2.) -> Tensor", PairDistances);
}

}  // namespace opsmith

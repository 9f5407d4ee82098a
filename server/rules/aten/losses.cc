#include <numbers>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

enum Reduction : uint8_t { kNone, kMean, kSum };

Value Reduced(Value losses, int64_t reduction) {
  if (reduction == kNone) return losses;
  return reduction == kSum ? Sum(losses, {}, false) : Mean(losses, {}, false);
}

Value Weighted(Value losses, Value weight) {
  return weight ? losses * Cast(weight, losses.dtype()) : losses;
}

Value Hinge(Value x) { return Clamp(x, 0, {}); }

Value Elementwise(Value a, Value b, int64_t reduction,
                  absl::FunctionRef<Value(Value, Value)> loss) {
  return InFloat(a, b, [&](Value x, Value y) { return Reduced(loss(x, y), reduction); });
}

Value SquaredError(Value a, Value b, int64_t reduction) {
  return Elementwise(a, b, reduction, [](Value x, Value y) { return (x - y) * (x - y); });
}

Value AbsoluteError(Value a, Value b, int64_t reduction) {
  const auto error = [](Value x, Value y) { return Abs(x - y); };
  const auto [x, y] = Promote(a, b);
  return IsFloat(x.dtype()) ? Elementwise(a, b, reduction, error) : Reduced(error(x, y), reduction);
}

Value SmoothError(Value a, Value b, int64_t reduction, double beta) {
  return Elementwise(a, b, reduction, [&](Value x, Value y) {
    const Value error = Abs(x - y);
    return Where(Less(error, beta), error * error * 0.5 / beta, error - beta / 2);
  });
}

Value Huber(Value a, Value b, int64_t reduction, double delta) {
  return Elementwise(a, Cast(b, a.dtype()), reduction, [&](Value x, Value y) {
    const Value error = Abs(x - y);
    return Where(Less(error, delta), error * error * 0.5, (error - delta / 2) * delta);
  });
}

Value SoftMargin(Value a, Value b, int64_t reduction) {
  return Elementwise(a, Cast(b, a.dtype()), reduction,
                     [](Value x, Value y) { return -LogSigmoid(x * y); });
}

Value BinaryCrossEntropy(Value a, Value b, Value weight, int64_t reduction) {
  constexpr double kLowestLog = -100;
  return Elementwise(a, b, reduction, [&](Value x, Value y) {
    return Weighted((y - 1) * Clamp(Log1p(-x), kLowestLog, {}) - y * Clamp(Log(x), kLowestLog, {}),
                    weight);
  });
}

Value BinaryCrossEntropyOfLogits(Value a, Value b, Value weight, Value positive,
                                 int64_t reduction) {
  const Value loss = Elementwise(a, b, reduction, [&](Value x, Value y) {
    const Value log =
        positive ? LogSigmoid(x) * ((Cast(positive, x.dtype()) - 1) * y + 1) : LogSigmoid(x);
    return Weighted((1 - y) * x - log, weight);
  });
  return IsFloat(b.dtype()) ? Cast(loss, b.dtype()) : loss;
}

Value Divergence(Value a, Value b, int64_t reduction, bool log_target) {
  return Elementwise(a, b, reduction, [&](Value x, Value y) {
    return log_target ? Exp(y) * (y - x) : XLogY(y, y) - y * x;
  });
}

Value Poisson(Value a, Value b, bool log_input, bool full, double epsilon, int64_t reduction) {
  return Elementwise(a, b, reduction, [&](Value x, Value y) {
    const Value loss = log_input ? Exp(x) - y * x : x - y * Log(x + epsilon);
    return full ? loss + Where(Greater(y, 1),
                               y * Log(y) - y + Log(y * (2 * std::numbers::pi)) * 0.5, 0)
                : loss;
  });
}

Value HingeEmbedding(Value a, Value b, double margin, int64_t reduction) {
  const Value x = Widened(a);
  const Value hinge = Cast(Hinge(margin - ToFloat(x)), x.dtype());
  const Value losses = Reduced(Where(Equal(b, 1), 0, hinge) + Where(Equal(b, -1), 0, x), reduction);
  return IsFloat(a.dtype()) ? Cast(losses, a.dtype()) : losses;
}

Value MarginRanking(Value a, Value b, Value target, double margin, int64_t reduction) {
  return Elementwise(Cast(a, ResultType({a, b, target})), b, reduction, [&](Value x, Value y) {
    const auto [first, second] = Promote(a, b);
    const Value lead = IsFloat(first.dtype()) ? x - y : Cast(first - second, x.dtype());
    return Hinge(margin - Cast(target, x.dtype()) * lead);
  });
}

Value CosineEmbedding(Value a, Value b, Value target, double margin, int64_t reduction) {
  constexpr double kGuard = 1e-12;
  return Elementwise(a, b, reduction, [&](Value x, Value y) {
    const auto dot = [](Value p, Value q) { return Sum(p * q, Ints{-1}, false); };
    const Value cosine = dot(x, y) / Sqrt((dot(x, x) + kGuard) * (dot(y, y) + kGuard));
    return Where(Equal(target, 1), 1 - cosine, 0) +
           Where(Equal(target, -1), Hinge(cosine - margin), 0);
  });
}

Value Triplet(Value anchor, Value positive, Value negative, double margin, double order,
              double epsilon, bool swaps, int64_t reduction) {
  const auto distance = [&](Value a, Value b) {
    return Cast(PairwiseDistance(a, b, order, epsilon, false),
                FloatType(ResultType({anchor, positive, negative})));
  };
  const Value apart = swaps ? Minimum(distance(anchor, negative), distance(positive, negative))
                            : distance(anchor, negative);
  return Reduced(Hinge(distance(anchor, positive) + margin - apart), reduction);
}

int64_t ClassAxis(Value x) { return x.rank() == 1 ? 0 : 1; }

// Each target's weight, which is 0 where it is ignored.
Value TargetWeights(Value x, Value target, Value weight, Dim ignored) {
  const Value is_ignored = Equal(target, SizeLike(target, ignored));
  return Where(
      is_ignored, 0,
      weight ? Gather(weight, 0, AssumeNonNegative(Where(is_ignored, 0, target))) : Like(x, 1));
}

Value OverTargets(Value losses, Value weights, int64_t reduction) {
  return reduction == kMean ? Sum(losses, {}, false) / Sum(weights, {}, false)
                            : Reduced(losses, reduction);
}

Value NegativeLikelihood(Value x, Value given, Value weight, int64_t reduction, Dim ignored) {
  const int64_t axis = ClassAxis(x);
  const Value target = Cast(x.rank() == 1 ? Reshape(given, {}) : given, DType::kInt64);
  const Value is_ignored = Equal(target, SizeScalar(ignored));
  const Value picked = Squeeze(
      TakeAlong(x, axis, AssumeNonNegative(Unsqueeze(Where(is_ignored, 0, target), {axis}))),
      {axis});
  const Value weights = TargetWeights(x, target, weight, ignored);
  return OverTargets(Where(is_ignored, 0, -picked * weights), weights, reduction);
}

Value CrossEntropy(Value logits, Value target, Value weight, int64_t reduction, Dim ignored,
                   double smoothing) {
  const int64_t axis = ClassAxis(logits);
  Value logs = Op("LogSoftmax", {logits}, {{"axis", axis}});
  if (IsFloat(target.dtype())) {
    logs = Cast(logs, PromoteTypes(ResultType({logs, target}), (weight ? weight : logs).dtype()));
    target = Cast(target, logs.dtype());
  }
  const Value surprise = -Weighted(logs, weight ? AlongAxis(weight, axis, logs.rank()) : weight);
  const Value share = smoothing / SizeLike(logs, logs.dim(axis));
  if (IsFloat(target.dtype()))
    return Reduced(Sum(surprise * (target * (1 - smoothing) + share), Ints{axis}, false),
                   reduction);
  const Value loss = NegativeLikelihood(logs, target, weight, reduction, ignored);
  if (smoothing == 0) return loss;
  const Value spread =
      Where(Equal(target, SizeLike(target, ignored)), 0, Sum(surprise, Ints{axis}, false));
  return loss * (1 - smoothing) +
         OverTargets(spread, TargetWeights(logs, target, weight, ignored), reduction) * share;
}

Value MultiMargin(Value self, Value given, double power, double margin, Value weight,
                  int64_t reduction) {
  const Value x = WithRank(self, 2);
  const Value target = AssumeNonNegative(Reshape(given, {x.dim(0), 1}));
  const Value terms = Where(Equal(Iota(x.dim(1)), target), 0,
                            Pow(Hinge(margin - TakeAlong(x, 1, target) + x), power));
  return Reduced(
      Reshape(Mean(Weighted(terms, weight ? Gather(weight, 0, target) : weight), Ints{1}, false),
              given.shape()),
      reduction);
}

// A row's targets end at its first negative one.
Value MultiLabelMargin(Value self, Value given, int64_t reduction) {
  const Value x = WithRank(self, 2);
  const Value counts = Equal(CumSum(Less(WithRank(given, 2), 0), Axis(1)), 0);
  const Value targets = Where(counts, WithRank(given, 2), -1);
  const Value is_target = Any(Equal(Unsqueeze(targets, {2}), Iota(x.dim(1))), {1}, true);
  const Value gaps = Hinge(1 - Unsqueeze(TakeAlong(x, 1, targets), {2}) + Unsqueeze(x, {1}));
  const Value losses =
      Sum(Where(And(Unsqueeze(counts, {2}), Not(is_target)), gaps, 0), Ints{1, 2}, false) /
      SizeLike(x, x.dim(1));
  return Reduced(self.rank() == 2 ? losses : Reshape(losses, {}), reduction);
}

}  // namespace

void RegisterLosses(AtenRules& rules) {
  rules.Add("aten::mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", SquaredError);
  rules.Add("aten::l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", AbsoluteError);
  rules.Add(
      "aten::smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.) -> Tensor",
      SmoothError);
  rules.Add(
      "aten::huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.) -> Tensor",
      Huber);
  rules.Add("aten::soft_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
            SoftMargin);
  rules.Add(
      "aten::binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int "
      "reduction=1) -> Tensor",
      BinaryCrossEntropy);
  rules.Add(
      "aten::binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
      "Tensor? pos_weight=None, int reduction=1) -> Tensor",
      BinaryCrossEntropyOfLogits);
  rules.Add(
      "aten::kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False) -> "
      "Tensor",
      Divergence);
  rules.Add(
      "aten::poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, "
      "int reduction) -> Tensor",
      Poisson);
  rules.Add(
      "aten::hinge_embedding_loss(Tensor self, Tensor target, float margin=1., int reduction=1) -> "
      "Tensor",
      HingeEmbedding);
  rules.Add(
      "aten::margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int "
      "reduction=1) -> Tensor",
      MarginRanking);
  rules.Add(
      "aten::cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., "
      "int reduction=1) -> Tensor",
      CosineEmbedding);
  rules.Add(
      "aten::triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1., "
      "float p=2., float eps=9.9999999999999995e-07, bool swap=False, int reduction=1) -> Tensor",
      Triplet);
  rules.Add(
      "aten::nll_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt "
      "ignore_index=-100) -> Tensor",
      NegativeLikelihood);
  rules.Add(
      "aten::nll_loss2d(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt "
      "ignore_index=-100) -> Tensor",
      NegativeLikelihood);
  rules.Add(
      "aten::nll_loss_nd(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt "
      "ignore_index=-100) -> Tensor",
      NegativeLikelihood);
  rules.Add(
      "aten::cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
      "SymInt ignore_index=-100, float label_smoothing=0.) -> Tensor",
      CrossEntropy);
  rules.Add(
      "aten::multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? "
      "weight=None, int reduction=1) -> Tensor",
      MultiMargin);
  rules.Add("aten::multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
            MultiLabelMargin);
}

}  // namespace opsmith

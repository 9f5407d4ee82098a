#include "passes/half_plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "base/refusal.h"
#include "ir/magnitude.h"
#include "passes/narrowing.h"

namespace opsmith {
namespace {

using enum DType;

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 0x1p-14F;
// Leaves room to add scores and two more masks, which would turn a masked row to NaN.
constexpr float kMaskLimit = kLargestHalf / 4;
// The square root of float16's range.
constexpr float kLargeFactor = 256;
constexpr int64_t kSmallConstant = 1024;

// Their results are about as large as their operands, or are so in a trained model.
constexpr std::string_view kSteady =
    "Abs Add ArgMax ArgMin AveragePool BatchNormalization Celu Clip Conv ConvTranspose Div Einsum "
    "Elu Erf GRU Gelu Gemm "
    "GlobalAveragePool GlobalMaxPool GroupNormalization HardSigmoid HardSwish Hardmax LSTM "
    "LayerNormalization "
    "LeakyRelu LogSoftmax MatMul Max MaxPool Mean Min Mish Mul Neg PRelu RMSNormalization RNN "
    "ReduceMax "
    "ReduceMin Relu Resize Selu Sigmoid Softmax Softsign Sub Sum Swish Tanh ThresholdedRelu TopK "
    "Upsample Attention RotaryEmbedding";
// Their results are small whatever their operands.
constexpr std::string_view kBounding =
    "Cos Erf GroupNormalization HardSigmoid Hardmax InstanceNormalization LayerNormalization Log "
    "LpNormalization "
    "MeanVarianceNormalization RMSNormalization Sigmoid Sign Sin Softmax Softsign Tanh";
constexpr std::string_view kGrowing =
    "CumSum DequantizeLinear Pow Range ReduceL1 ReduceL2 ReduceSum ReduceSumSquare";
constexpr std::string_view kExploding = "Cosh CumProd Det Exp ReduceProd Sinh";
// An operand's last digits decide their results.
constexpr std::string_view kExacting = "Ceil Cos Floor Mod QuantizeLinear Round Sin Tan";

// How far a value may stray from what float16 holds.
enum class Risk : uint8_t {
  kNone,
  kInverse,  // One over a large value. A product with it is a normalization.
  kLarge,    // Such as a sum of squares. A trained layer is taken to bring it back.
  kHuge,     // Only a normalization or a bounded function brings it back.
};

// The one number that stands among otherwise small or infinite elements, or 0.
float SentinelOf(const Tensor& tensor) {
  float sentinel = 0;
  bool is_alone = true;
  ForEachChunk(tensor, [&](const std::vector<float>& elements) {
    for (const float element : elements) {
      if (!std::isfinite(element) || std::abs(element) < kMaskLimit) continue;
      is_alone &= sentinel == 0 || sentinel == element;
      sentinel = element;
    }
  });
  return is_alone ? sentinel : 0;
}

bool IsFloat32(Value value) { return value && value.dtype() == kFloat32; }

bool IsWeight(Value value) {
  if (value->producer != nullptr && value->producer->Is("Transpose"))
    value = value->producer->input(0);
  return value.constant() != nullptr;
}

bool IsLayer(const Node& node) {
  return node.IsAnyOf("Conv ConvTranspose GRU Gemm LSTM RNN") ||
         (node.Is("MatMul") && IsWeight(node.input(1)));
}

// It spreads a few numbers, such as a position, over many frequencies.
bool IsEncoding(const Node& node) {
  constexpr int64_t kMostCoordinates = 4;
  return node.IsAnyOf("Gemm MatMul") && node.input(0).type().shape &&
         SurelyLessEqual(node.input(0).dim(-1), kMostCoordinates);
}

// A bound just short of 1 keeps a logarithm or a division finite, and would round to 1.
bool IsNearlyOne(double bound) { return std::abs(bound) < 1 && std::abs(bound) > 1 - 0x1p-8; }

bool IsInfinite(Value value) {
  const Tensor* constant = value.constant();
  return constant != nullptr && constant->size() == 1 &&
         std::isinf(constant->Read<double>().front());
}

class Planner {
 public:
  HalfPlan Run(const Graph& graph) {
    std::vector<const Node*> nodes;
    ForEachNode(*graph.body, [&](const Node& node) { nodes.push_back(&node); });
    observed_.insert(graph.body->outputs.begin(), graph.body->outputs.end());
    for (const Node* node : std::views::reverse(nodes)) NoteUses(*node);
    for (const Node* node : nodes) Decide(*node);
    return std::move(plan_);
  }

 private:
  static bool AnyIn(const Values& values, const absl::flat_hash_set<Value>& set) {
    return std::ranges::any_of(values, [&](Value value) { return set.contains(value); });
  }

  // Whether a very negative operand can only make a Softmax give zero.
  bool OnlyMasks(const Node& node, size_t index) const {
    if (node.Is("Attention")) return index == 3 && node.output_count < 4;  // The last shows scores.
    if (node.Is("Softmax") || (node.Is("Equal") && IsInfinite(node.input(1)))) return true;
    return (OnlyMoves(node) || node.IsAnyOf("Add Max Min ReduceMax")) &&
           !AnyIn(node.outputs, observed_);
  }

  bool NeedsDigits(const Node& node) const {
    if (node.IsAnyOf(kExacting) || (node.Is("Cast") && IsInteger(node.outputs.front().dtype())))
      return true;
    return AnyIn(node.outputs, exact_) && (!IsLayer(node) || IsEncoding(node));
  }

  void NoteUses(const Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!OnlyMasks(node, i)) observed_.insert(node.inputs[i]);
    }
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.value.Is<Block*>()) continue;
      const Block& inner = *attribute.value.AsBlock();
      observed_.insert(inner.outputs.begin(), inner.outputs.end());
      if (AnyIn(node.outputs, exact_)) exact_.insert(inner.outputs.begin(), inner.outputs.end());
      for (const Value carried : inner.inputs) {  // It may be a running sum.
        if (IsFloat32(carried)) risks_[carried] = Risk::kLarge;
      }
    }
    const bool needs_digits = NeedsDigits(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_position = i > 0 && node.IsAnyOf("GridSample Resize RoiAlign Upsample");
      if (node.inputs[i] && IsFloat(node.inputs[i].dtype()) && (needs_digits || is_position))
        exact_.insert(node.inputs[i]);
    }
  }

  Risk RiskOfConstant(const Node& node, size_t index, Value constant) {
    const auto [entry, is_new] = magnitudes_.try_emplace(constant);
    if (is_new) entry->second = LargestMagnitude(*constant.constant());
    const float magnitude = entry->second;
    if (magnitude > kLargestHalf) {
      const float sentinel = SentinelOf(*constant.constant());
      const bool is_mask = sentinel < 0 && OnlyMasks(node, index);
      if (!node.Is("ConstantOfShape") &&
          (is_mask || (sentinel != 0 && IsBound(node, index, sentinel > 0)))) {
        plan_.limits[{&node, index}] = is_mask ? kMaskLimit : kLargestHalf;
        return Risk::kNone;
      }
      const bool is_named = constant.constant()->size() > 1 && !constant->name.empty();
      plan_.unfit_constants.insert(is_named ? Format("'{}'", constant->name)
                                            : Format("{:g} in {}", magnitude, node.schema->name));
      return Risk::kHuge;
    }
    if (magnitude == 0 || (IsLayer(node) && index > 1)) return Risk::kNone;
    if (node.IsAnyOf("Clip Max Min") && IsNearlyOne(magnitude)) return Risk::kLarge;
    const bool magnifies = node.Is("Mul")
                               ? magnitude > kLargeFactor
                               : node.Is("Div") && index == 1 && magnitude < 1 / kLargeFactor;
    return magnifies || magnitude < kSmallestNormalHalf ? Risk::kLarge : Risk::kNone;
  }

  // Before opset 11, bounds and fills are attributes.
  Risk RiskOfNumber(const Node& node, const Attribute& attribute) {
    const double number = attribute.value.AsDouble();
    const bool is_open = node.Is("Clip") && (attribute.name == "max") == (number > 0);
    if (std::isfinite(number) && std::abs(number) > kLargestHalf && !is_open) {
      plan_.unfit_constants.insert(Format("{:g} in {}", std::abs(number), node.schema->name));
      return Risk::kHuge;
    }
    if (node.Is("Clip") && IsNearlyOne(number)) return Risk::kLarge;
    return number != 0 && std::abs(number) < kSmallestNormalHalf ? Risk::kLarge : Risk::kNone;
  }

  Risk RiskOf(Value value) const { return risks_.contains(value) ? risks_.at(value) : Risk::kNone; }

  Risk RiskOfOperands(const Node& node) {
    Risk risk = Risk::kNone;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = node.inputs[i];
      if (!IsFloat32(input)) continue;
      const bool is_constant = input.constant() != nullptr && node.schema != nullptr;
      const Risk own = is_constant ? RiskOfConstant(node, i, input) : RiskOf(input);
      const bool is_quantized =
          input->producer != nullptr && input->producer->Is("DequantizeLinear");
      if (own == Risk::kHuge || is_constant || is_quantized || !IsLayer(node))
        risk = std::max(risk, own);
    }
    for (const Attribute& attribute : node.attributes) {
      if (node.Is("ConstantOfShape") && IsFloat32(attribute.value.AsValue()))
        risk = RiskOfConstant(node, 0, attribute.value.AsValue());
      if (node.IsAnyOf("Clip Pad") && attribute.value.Is<double>())
        risk = std::max(risk, RiskOfNumber(node, attribute));
      if (!attribute.value.Is<Block*>()) continue;
      for (const Value output : attribute.value.AsBlock()->outputs)
        risk = std::max(risk, RiskOf(output));
    }
    return risk;
  }

  Risk RiskOfResults(const Node& node, Risk operands) const {
    const Risk first = RiskOf(node.input(0));
    const Risk second = RiskOf(node.input(1));
    if (node.IsAnyOf(kBounding)) return Risk::kNone;
    if (node.IsAnyOf(kExploding)) return Risk::kHuge;
    if (node.Is("Reciprocal")) return first >= Risk::kLarge ? Risk::kInverse : Risk::kLarge;
    // Only what is as huge can be the norm of a huge value.
    if (node.IsAnyOf("Div Mul") && operands == Risk::kHuge &&
        (node.Is("Mul") || second != Risk::kHuge))
      return operands;
    if (node.Is("Div") && second >= Risk::kLarge)
      return node.input(0).constant() != nullptr ? Risk::kInverse : Risk::kNone;
    if (node.Is("Mul") && (first == Risk::kInverse) != (second == Risk::kInverse) &&
        std::ranges::none_of(node.inputs, &Value::constant))
      return Risk::kNone;
    const bool is_square = node.Is("Mul") && node.input(0) == node.input(1);
    const bool is_from_wider = node.Is("Cast") && node.input(0).dtype() != kFloat32 &&
                               !IsCastFrom(node.outputs.front(), kFloat16);
    return is_square || is_from_wider || node.IsAnyOf(kGrowing) ? std::max(operands, Risk::kLarge)
                                                                : operands;
  }

  // Moving elements rounds none of them, unless that saves casts or space.
  bool IsWorthMoving(const Node& node) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = node.inputs[i];
      if (!IsFloat32(input)) continue;
      const Tensor* constant = input.constant();
      if (constant == nullptr
              ? plan_.halved.contains(input->producer) || IsCastFrom(input, kFloat16)
              : constant->size() > kSmallConstant || plan_.limits.contains({&node, i}))
        return true;
    }
    return false;
  }

  void Decide(const Node& node) {
    const Risk operands = RiskOfOperands(node);
    const Risk results = RiskOfResults(node, operands);
    for (const Value output : node.outputs) {
      if (results != Risk::kNone && IsFloat32(output)) risks_[output] = results;
    }
    const size_t data = node.Is("Where") ? 1 : 0;
    if (operands != Risk::kNone || results != Risk::kNone || !IsFloat32(node.input(data)) ||
        NeedsDigits(node))
      return;
    if (OnlyMoves(node) ? !IsWorthMoving(node) : !node.IsAnyOf(kSteady)) return;
    // Runtimes fuse a normalization again only if it is whole.
    const Node* subtrahend = node.Is("Sub") ? node.input(1)->producer : nullptr;
    if (subtrahend != nullptr && subtrahend->Is("ReduceMean")) return;
    const auto is_untyped = [](Value input) { return input && input.dtype() == kUnknown; };
    if (IsHalvedOperand(node, data) && std::ranges::none_of(node.inputs, is_untyped)) {
      plan_.halved.insert(&node);
    } else {
      plan_.unfit_operators.emplace(node.schema->name);
    }
  }

  HalfPlan plan_;
  absl::flat_hash_set<Value> observed_;  // Its size matters to more than a Softmax.
  absl::flat_hash_set<Value> exact_;     // Its digits matter to a rounding or a phase.
  absl::flat_hash_map<Value, Risk> risks_;
  absl::flat_hash_map<Value, float> magnitudes_;
};

}  // namespace

bool IsHalvedOperand(const Node& node, size_t index) {
  return IsFloat32(node.input(index)) && node.schema->input(index).Admits(kFloat16) &&
         !(index > 0 && node.IsAnyOf("Resize Upsample"));
}

HalfPlan PlanHalving(const Graph& graph) { return Planner().Run(graph); }

}  // namespace opsmith

// Only what cannot overflow runs in int32: moving, picking, comparing and indexing.

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "builder/ops.h"
#include "builder/rebuild.h"
#include "ir/schedule.h"
#include "passes/narrow.h"
#include "passes/narrowing.h"

namespace opsmith {
namespace {

using enum DType;

// Whether int32 holds a value, given that it holds the model's inputs and sizes.
enum class Fit : uint8_t { kSure, kLikely, kDoubtful };

bool IsInt64(Value value) { return value && value.dtype() == kInt64; }

bool Selects(const Call& call) {
  return OnlyMoves(call) || call.IsAnyOf(
                                "ArgMax ArgMin Clip Equal Greater GreaterOrEqual Less "
                                "LessOrEqual Max Min ReduceMax ReduceMin TopK");
}

class Narrower {
 public:
  explicit Narrower(KernelGapTest lacks_kernel) : lacks_kernel_(lacks_kernel) {}

  std::optional<Values> Rewrite(const Node& old, Call call, const OutputFacts& facts) {
    const Values wide = call.inputs;
    absl::flat_hash_map<std::string_view, bool> narrows;  // By the operands that share a dtype.
    for (size_t i = 0; i < wide.size(); ++i) {
      if (IsInt64(wide[i]))
        narrows.try_emplace(call.schema->input(i).group, true).first->second &=
            CanNarrow(old, call, i);
    }
    for (size_t i = 0; i < wide.size(); ++i) {
      if (!IsInt64(wide[i]) || !narrows[call.schema->input(i).group]) continue;
      const bool saturates = wide[i].constant() != nullptr && FitOf(wide[i]) != Fit::kSure;
      call.inputs[i] = saturates ? Saturated<int64_t>(wide[i], kInt32, INT32_MIN, INT32_MAX)
                                 : Narrowed(wide[i], kInt32);
    }
    if (call.inputs == wide) return std::nullopt;
    return EmitNarrowed(old, std::move(call), facts, kInt32);
  }

  void Assess(const Node& node) {
    for (size_t i = 0; i < 2 && node.IsAnyOf("Greater Less"); ++i) {
      if (IsInt64(node.inputs[i]) && IsSentinel(node, i) && FitOf(node.inputs[i]) != Fit::kSure &&
          FitOf(node.inputs[1 - i]) == Fit::kSure)
        never_true_.insert(node.outputs.front());
    }
    Fit fit = Fit::kSure;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_data =
          node.schema == nullptr || node.schema->input(i).group == node.schema->output(0).group;
      if (IsInt64(node.inputs[i]) && is_data && !IsSentinel(node, i))
        fit = std::max(fit, FitOf(node.inputs[i]));
    }
    for (const Attribute& attribute : node.attributes) {
      const Argument& held = attribute.value;
      for (const Value source : held.Is<Block*>()  ? held.AsBlock()->outputs
                                : held.Is<Value>() ? Values{held.AsValue()}
                                                   : Values()) {
        if (IsInt64(source)) fit = std::max(fit, FitOf(source));
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Value output = node.outputs[i];
      if (!IsInt64(output)) continue;
      const bool is_index = node.schema != nullptr && node.schema->output(i).SoleDType() == kInt64;
      if (is_index || IsCastFrom(output, kInt32)) continue;
      if (Selects(node) || output.contents() || node.Is("Range")) {
        fits_[output] = fit;
      } else {
        const bool multiplies = node.IsAnyOf("BitShift Einsum Gemm MatMul Mul Pow ReduceProd");
        fits_[output] = multiplies ? Fit::kDoubtful : std::max(fit, Fit::kLikely);
      }
    }
  }

  void Doubt(Value value) { fits_[value] = Fit::kDoubtful; }

  Fit FitOf(Value value) {
    const auto [entry, is_new] = fits_.try_emplace(value, Fit::kSure);
    if (is_new && value.constant() != nullptr &&
        !std::ranges::all_of(value.constant()->Read<int64_t>(), std::in_range<int32_t, int64_t>))
      entry->second = Fit::kDoubtful;
    return entry->second;
  }

 private:
  // Whether a constant means the same when it is clamped to int32's range.
  bool IsSentinel(const Node& node, size_t index) const {
    const Tensor* constant = node.inputs[index].constant();
    if (constant == nullptr || node.Is("Slice")) return constant != nullptr && index > 0;
    if (constant->size() != 1) return false;
    // A bound may have been legalized into a comparison and a choice.
    const bool is_upper = constant->Read<int64_t>().front() > 0;
    if (node.IsAnyOf("Greater Less")) return is_upper == (node.Is("Less") == (index == 0));
    if (node.Is("Where")) return index == 1 && never_true_.contains(node.input(0));
    return IsBound(node, index, is_upper);
  }

  bool CanNarrow(const Node& old, const Call& call, size_t index) {
    const Value operand = call.inputs[index];
    const OnnxSchema::Parameter& parameter = call.schema->input(index);
    if (!parameter.Admits(kInt32) || parameter.group.empty()) return false;
    if (lacks_kernel_(*call.schema, parameter, kInt32)) return false;
    // The schema admits int32, but shape inference reads only int64.
    if (call.Is("Pad") && parameter.name == "axes") return false;
    if (call.IsAnyOf("Cast NonZero Shape Size")) return IsCastFrom(operand, kInt32);
    // Sizes end up where ONNX demands int64, and shape inference follows only that.
    if (!Selects(call) || old.outputs.front().contents()) return false;
    if (operand.constant() == nullptr) return IsCastFrom(operand, kInt32);
    return FitOf(operand) == Fit::kSure || IsSentinel(old, index);
  }

  KernelGapTest lacks_kernel_;
  absl::flat_hash_set<Value> never_true_;
  absl::flat_hash_map<Value, Fit> fits_;
};

// Makes each int64 one of `inputs` the result of a cast from a new input, which takes its place.
void NarrowInputs(Graph& graph, const Values& inputs, Arena& arena) {
  for (Value& input : graph.body->inputs) {
    if (!IsInt64(input) || !std::ranges::contains(inputs, input)) continue;
    const Value wide =
        std::exchange(input, arena.NewValue({{kInt32, input.type().shape}}, graph.body));
    input->name = std::exchange(wide->name, {});
    Node& cast = arena.NewNode(*graph.body, nullptr);
    static_cast<Call&>(cast) = {
        FindSchema("Cast", kPinnedOpset), {input}, {{"to", int{std::to_underlying(kInt64)}}}};
    cast.outputs = {wide};
    wide->producer = &cast;
  }
  Schedule(graph);
}

std::set<std::string> Int64Users(const Graph& graph) {
  std::set<std::string> users;
  ForEachNode(*graph.body, [&](const Node& node) {
    if (!node.is_blocked() && !node.Is("Cast") && std::ranges::any_of(node.inputs, IsInt64))
      users.insert(OperatorName(node));
  });
  return users;
}

}  // namespace

Graph NarrowIntegers(Graph graph, const Values& inputs, KernelGapTest lacks_kernel, Arena& arena,
                     std::vector<Diagnostic>& warnings) {
  NarrowInputs(graph, inputs, arena);
  Narrower narrower(lacks_kernel);
  for (const Value input : graph.body->inputs) {
    if (IsInt64(input)) narrower.Doubt(input);  // An initializer that can be overridden.
  }
  ForEachNode(*graph.body, [&](const Node& node) { narrower.Assess(node); });
  Builder builder(arena);
  Graph narrow =
      Rebuild(graph, builder, [&](const Node& old, const Call& call, const OutputFacts& facts) {
        return narrower.Rewrite(old, call, facts);
      });

  builder.set_origin(nullptr);
  for (const auto [output, old, name] :
       std::views::zip(narrow.body->outputs, graph.body->outputs, graph.output_names)) {
    if (!IsInt64(output)) continue;
    const Fit fit = narrower.FitOf(old);
    if (fit != Fit::kDoubtful) output = Narrowed(output, kInt32);
    if (fit == Fit::kSure) continue;
    warnings.push_back(
        {Code::kNotNarrowed, fit == Fit::kDoubtful
                                 ? Format("the output '{}' stays int64, since it comes from a "
                                          "product or a constant that may be beyond int32's range",
                                          name)
                                 : Format("the output '{}' is computed in int64 and then cast to "
                                          "int32, which wraps values beyond its range",
                                          name)});
  }
  Schedule(narrow);
  if (const std::set<std::string> users = Int64Users(narrow); !users.empty()) {
    warnings.push_back(
        {Code::kNotNarrowed,
         Format(
             "some operands stay int64, because the opset demands it or int32 could overflow: {}",
             SomeOf(users))});
  }
  return narrow;
}

}  // namespace opsmith

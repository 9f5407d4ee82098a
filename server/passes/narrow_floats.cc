#include "absl/container/flat_hash_set.h"
#include "base/refusal.h"
#include "builder/rebuild.h"
#include "passes/half_plan.h"
#include "passes/narrow.h"
#include "passes/narrowing.h"

namespace opsmith {
namespace {

// The operators that still read a large float32 constant.
std::set<std::string> WideWeightUsers(const Graph& graph, const HalfPlan& plan) {
  constexpr int64_t kLargestUnnoticed = 4096;
  std::set<std::string> users;
  ForEachNode(*graph.body, [&](const Node& node) {
    for (const Value input : node.inputs) {
      if (input && input.dtype() == DType::kFloat32 && input.constant() != nullptr &&
          input.constant()->size() > kLargestUnnoticed && !plan.halved.contains(&node) &&
          !node.is_blocked())
        users.insert(OperatorName(node));
    }
  });
  return users;
}

std::set<std::string> OtherFloats(const Graph& graph) {
  std::set<std::string> dtypes;
  ForEachNode(*graph.body, [&](const Node& node) {
    for (const Value input : node.inputs) {
      if (input && (input.dtype() == DType::kFloat64 || input.dtype() == DType::kBFloat16))
        dtypes.emplace(Name(input.dtype()));
    }
  });
  return dtypes;
}

std::set<std::string> OverridableWeights(const Graph& graph, const Values& inputs) {
  const absl::flat_hash_set<Value> required(inputs.begin(), inputs.end());
  std::set<std::string> names;
  for (const Value input : graph.body->inputs) {
    if (input.dtype() == DType::kFloat32 && !required.contains(input)) names.emplace(input->name);
  }
  return names;
}

}  // namespace

Graph NarrowFloats(const Graph& graph, const Values& inputs, Arena& arena,
                   std::vector<Diagnostic>& warnings) {
  const HalfPlan plan = PlanHalving(graph);
  const auto warn = [&](std::string_view text, const std::set<std::string>& names) {
    if (!names.empty())
      warnings.push_back({Code::kNotNarrowed, Format("{}: {}", text, SomeOf(names))});
  };
  warn("constants beyond float16's range stay float32, with what is computed from them",
       plan.unfit_constants);
  warn("initializers that are also inputs keep their type; drop them from the source's inputs",
       OverridableWeights(graph, inputs));
  warn("only float32 is halved, and the model also has", OtherFloats(graph));
  warn("operators that take no float16 at this opset stay float32", plan.unfit_operators);
  warn("the weights of some nodes stay float32, since float16 is not known to be safe there",
       WideWeightUsers(graph, plan));

  Builder builder(arena);
  return Rebuild(
      graph, builder,
      [&](const Node& old, Call call, const OutputFacts& facts) -> std::optional<Values> {
        if (!plan.halved.contains(&old)) return std::nullopt;
        for (size_t i = 0; i < call.inputs.size(); ++i) {
          if (!IsHalvedOperand(old, i)) continue;
          const auto limit = plan.limits.find({&old, i});
          call.inputs[i] = limit == plan.limits.end() ? Narrowed(call.inputs[i], DType::kFloat16)
                                                      : Saturated(call.inputs[i], DType::kFloat16,
                                                                  -limit->second, limit->second);
        }
        return EmitNarrowed(old, std::move(call), facts, DType::kFloat16);
      });
}

}  // namespace opsmith

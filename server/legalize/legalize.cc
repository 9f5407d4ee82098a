#include "legalize/legalize.h"

#include <algorithm>
#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "builder/fold.h"
#include "builder/infer.h"
#include "builder/rebuild.h"
#include "ir/schedule.h"
#include "legalize/dtypes.h"
#include "legalize/kernel_gaps.h"

namespace opsmith {
namespace {

constexpr int kMaxStepDepth = 200;
constexpr int kCountsWindowsRightly = 22;

// Whether the checker would count a window that `ceil_mode` starts in the padding, as runtimes do
// not.
bool IsMiscounted(const Call& call, const OutputFacts& facts) {
  return call.schema->version < kCountsWindowsRightly &&
         Find(call.attributes, "ceil_mode") != nullptr &&
         Contradicts(InferWithLibonnx(call, Builder::Current().arena().symbols()).front().type,
                     facts.front().type);
}

// Steps emit through the same builder, so whatever they emit comes back here until it is legal.
class Legalizer {
 public:
  Legalizer(const OnnxSteps& steps, int opset, const Graph& graph,
            std::span<const std::string_view> avoided)
      : steps_(steps),
        opset_(opset),
        keeps_nodes_(graph.keeps_nodes),
        is_validated_(graph.is_validated),
        avoided_(avoided) {}

  std::optional<Values> operator()(const Call& call, const OutputFacts& facts) {
    Expect(++depth_ < kMaxStepDepth, "the steps of {} go round in a circle", call.schema->name);
    const absl::Cleanup leave = [this] { --depth_; };
    try {
      if (std::ranges::contains(avoided_, call.schema->name)) return Avoid(call, facts);
      if (IsMiscounted(call, facts)) return WithoutCeilMode(call, facts);
      if (FindSchema(call.schema->name, opset_) != call.schema) {
        return call.schema->version > opset_ ? StepDown(call, facts, opset_) : StepUp(call, facts);
      }
      // ONNX Runtime has no kernel for Swish, and expands it at its own opset alone.
      if (call.schema->deprecated || (call.Is("Swish") && opset_ > call.schema->version))
        return Decompose(call, facts);
      const bool is_source_node = keeps_nodes_ && depth_ == 1;
      return ChangeDTypes(call, facts, /*close_kernel_gaps=*/!is_source_node);
    } catch (const Refusal& refusal) {
      if (std::optional<Values> folded = Fold(call, facts, kMaxFoldedBytes)) return folded;
      throw Refusal(refusal.code() == Code::kLimitExceeded ? refusal.code() : Code::kNotInOpset,
                    refusal.what());
    }
  }

 private:
  // Each direction passes over the changes that need no step, and stops before the first that does.
  Values StepDown(const Call& call, const OutputFacts& facts, int opset) const {
    const std::string_view op = call.schema->name;
    const std::span<const int> versions = SchemaVersions(op);
    auto version = std::ranges::find(versions, call.schema->version);
    for (; *version > opset; --version) {
      const SchemaChange* change = steps_.Find(op, *version);
      if (change != nullptr && change->down.apply)
        return Apply(change->down, call, *version, facts);
      if (version == versions.begin())
        Refuse("opset {} has no {}, which ONNX added in {}", opset, op, *version);
      if (change == nullptr)
        Refuse("{} cannot be taken from its version {} to the one before", op, *version);
    }
    return Builder::Current().Emit(InVersion(call, *FindSchema(op, *version)), facts);
  }

  Values StepUp(const Call& call, const OutputFacts& facts) const {
    const std::string_view op = call.schema->name;
    const std::span<const int> versions = SchemaVersions(op);
    auto version = std::ranges::find(versions, call.schema->version);
    for (; version + 1 != versions.end() && version[1] <= opset_; ++version) {
      const SchemaChange* change = steps_.Find(op, version[1]);
      if (change == nullptr)
        Refuse("{} cannot be taken from its version {} to {}", op, version[0], version[1]);
      if (change->up.apply) return Apply(change->up, call, *version, facts);
    }
    return Builder::Current().Emit(InVersion(call, *FindSchema(op, *version)), facts);
  }

  // The steps across these changes state the windows by padding. What AveragePool counts changes
  // at 19.
  Values WithoutCeilMode(const Call& call, const OutputFacts& facts) const {
    if (call.Is("AveragePool") && call.schema->version < 19)
      return Apply(steps_.Find("AveragePool", 19)->up, call, call.schema->version, facts);
    return Apply(steps_.Find(call.schema->name, kCountsWindowsRightly)->down, call,
                 kCountsWindowsRightly, facts);
  }

  bool Has(std::string_view op) const {
    const OnnxSchema* schema = FindSchema(op, opset_);
    return schema != nullptr && !schema->deprecated;
  }

  // Steps down until the operator is gone. One that every target has is decomposed at once.
  Values Avoid(const Call& call, const OutputFacts& facts) const {
    const std::string_view op = call.schema->name;
    if (depth_ > kMaxStepDepth / 2)
      Refuse("{} is to be avoided, but what replaces it needs an avoided operator too", op);
    const std::span<const int> versions = SchemaVersions(op);
    // Resize and ScatterElements had other names, whose steps up would bring them back.
    if (call.IsAnyOf("Upsample Scatter") && !Has(op) &&
        call.schema->version < FindSchema(op, std::max(opset_, call.schema->version))->version)
      return StepUp(call, facts);
    if (call.Is("Resize") && !Has("Upsample"))
      return Apply(steps_.Find("Upsample", kMinOpset)->down, call, call.schema->version, facts);
    if (call.Is("ScatterElements") && !Has("Scatter") &&
        (call.attribute("reduction").is_none() || call.attribute("reduction") == Argument("none")))
      return Apply(steps_.Find("Scatter", SchemaVersions("Scatter").front())->down, call,
                   call.schema->version, facts);
    const SchemaChange* first = steps_.Find(op, call.Is("Upsample") ? kMinOpset : versions.front());
    if (first == nullptr || !first->down.apply)
      Refuse(
          "{} is to be avoided, and has no exact decomposition; cut the model before it, or allow "
          "it",
          op);
    if (versions.front() <= kMinOpset) {
      // Its decomposition does not know what the operator meant before the lowest target.
      if (call.schema->version < FindSchema(op, kMinOpset)->version) return StepUp(call, facts);
      return Apply(first->down, call, call.schema->version, facts);
    }
    try {
      return StepDown(call, facts, versions.front() - 1);
    } catch (const Refusal& refusal) {
      if (depth_ > 1) throw;
      Refuse(refusal.code(), "{} is to be avoided, and this use of it cannot be decomposed: {}", op,
             refusal.what());
    }
  }

  // The checker rejects a version that is deprecated.
  Values Decompose(const Call& call, const OutputFacts& facts) const {
    const SchemaChange* change = steps_.Find(call.schema->name, call.schema->version);
    if (change == nullptr || !change->down.apply)
      Refuse("opset {} has deprecated {}", opset_, call.schema->name);
    return Apply(change->down, call, call.schema->version, facts);
  }

  Values Apply(const Step& step, const Call& call, int version, const OutputFacts& facts) const {
    Values results = step.apply(
        OnnxNode(InVersion(call, *FindSchema(call.schema->name, version)), facts, step.attributes));
    if (is_validated_) return results;
    // libonnx passes many operands that the operator does not take, and a step then goes astray.
    Require(results.size() >= facts.size(), "its operands do not fit its {} results", facts.size());
    for (const auto [result, wanted] : std::views::zip(results, facts)) {
      if (result && Contradicts({.shape = result.type().shape}, wanted.type)) {
        Refuse(Code::kInvalidGraph, "its operands do not fit together: they give {}, not {}",
               ToString(result.type()), ToString(wanted.type));
      }
    }
    return results;
  }

  const OnnxSteps& steps_;
  int opset_;
  bool keeps_nodes_;
  bool is_validated_;
  std::span<const std::string_view> avoided_;
  int depth_ = 0;
};

}  // namespace

Graph Legalize(Graph graph, const OnnxSteps& steps, int opset, Arena& arena,
               std::vector<Diagnostic>& warnings, std::span<const std::string_view> avoided) {
  Schedule(graph);
  Builder builder(arena, Legalizer(steps, opset, graph, avoided));
  Graph legal = Rebuild(graph, builder,
                        [](const Node&, const Call&, const OutputFacts&) { return std::nullopt; });
  Schedule(legal);
  warnings.append_range(builder.warnings());
  warnings.append_range(KernelGapWarnings(legal));
  return legal;
}

}  // namespace opsmith

#include "passes/simplify.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "builder/fold.h"
#include "builder/geometry.h"
#include "builder/ops.h"
#include "builder/rebuild.h"
#include "ir/schedule.h"
#include "passes/moves.h"

namespace opsmith {
namespace {

// A shared weight stays in the file for its other users, so each gets only its share to spend.
int64_t BytesFreedByFolding(const Node& old, const Call& call, const UseCounts& uses) {
  int64_t bytes = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i] && call.inputs[i].constant() != nullptr)
      bytes += call.inputs[i].constant()->byte_size() / uses.at(old.inputs[i]);
  }
  return bytes;
}

bool IsChannelConstant(Value value, Dim channels) {
  return value.constant() != nullptr && value.shape() == Dims{channels};
}

std::optional<Values> FoldBatchNorm(const Node& old, const Call& norm, const UseCounts& uses) {
  const Node* old_conv = old.input(0)->producer;
  const Node* conv = norm.input(0)->producer;
  if (old_conv == nullptr || !old_conv->Is("Conv") || conv == nullptr || !conv->Is("Conv"))
    return std::nullopt;
  if (uses.at(old.input(0)) > 1 || uses.at(old_conv->input(1)) > 1 || norm.output_count > 1 ||
      norm.schema->version < kMinOpset)
    return std::nullopt;
  const Value weight = conv->input(1);
  const Value bias = conv->input(2);
  const auto is_fixed = [&](Value value) { return IsChannelConstant(value, weight.dim(0)); };
  if (weight.constant() == nullptr || (bias && !is_fixed(bias)) ||
      !std::all_of(norm.inputs.begin() + 1, norm.inputs.end(), is_fixed)) {
    return std::nullopt;
  }

  const auto read = [](Value value) { return value.constant()->Read<double>(); };
  const std::vector<double> gain = read(norm.input(1));
  const std::vector<double> shift = read(norm.input(2));
  const std::vector<double> mean = read(norm.input(3));
  const std::vector<double> variance = read(norm.input(4));
  std::vector<double> biases = bias ? read(bias) : std::vector<double>(gain.size());
  std::vector<float> factors;
  for (size_t i = 0; i < gain.size(); ++i) {
    const double factor = gain[i] / std::sqrt(variance[i] + norm.attribute("epsilon").AsDouble());
    if (!std::isfinite(factors.emplace_back(static_cast<float>(factor)))) return std::nullopt;
    biases[i] = ((biases[i] - mean[i]) * factor) + shift[i];
  }
  const std::optional<Tensor> scaled = weight.constant()->Scaled(std::move(factors));
  if (!scaled) return std::nullopt;

  Builder& builder = Builder::Current();
  builder.set_origin(conv->origin);
  const Values inputs = {conv->input(0), builder.Constant(*scaled, weight->name),
                         builder.Constant(Tensor::Of(weight.dtype(), {std::ssize(biases)}, biases),
                                          norm.input(2)->name)};
  return builder.Emit({conv->schema, inputs, conv->attributes});
}

// The padding of a Conv is zeros too.
std::optional<Values> FoldPadding(const Call& conv) {
  const Node* pad = conv.input(0)->producer;
  if (pad == nullptr || !pad->Is("Pad") || !pad->input(0).type().shape || pad->input(3) ||
      pad->attribute("mode").AsText() != "constant" ||
      conv.attribute("auto_pad").AsText() != "NOTSET")
    return std::nullopt;
  const Argument& old_fill = pad->attribute("value");
  if (pad->input(2) ? FixedNumber(pad->input(2)) != 0
                    : !old_fill.is_none() && old_fill.AsDouble() != 0)
    return std::nullopt;
  const int64_t rank = pad->input(0).rank();
  const std::optional<Ints> added = pad->FixedListOperand("pads", 1);
  if (!added || std::ssize(*added) != 2 * rank) return std::nullopt;
  Ints pads = conv.attribute("pads").is_none() ? Ints() : conv.attribute("pads").AsInts();
  pads.resize(2 * std::max<int64_t>(rank - 2, 0));
  for (int64_t i = 0, next = 0; i < 2 * rank; ++i) {
    const bool is_spatial = i % rank >= 2;
    if ((*added)[i] < 0 || (*added)[i] > kMaxResults || ((*added)[i] > 0 && !is_spatial))
      return std::nullopt;
    if (is_spatial) pads[next++] += (*added)[i];
  }
  Call padded = conv;
  padded.inputs[0] = pad->input(0);
  std::erase_if(padded.attributes,
                [](const Attribute& attribute) { return attribute.name == "pads"; });
  padded.attributes.push_back({"pads", pads});
  return Builder::Current().Emit(std::move(padded));
}

// As a division, a root-mean-square norm is what runtimes fuse. A root is never so small that its
// reciprocal overflows, so only the rounding changes.
std::optional<Values> DivideByRoot(const Node& old, const Call& product, const UseCounts& uses) {
  for (const size_t i : {0, 1}) {
    const Node* inverse = product.input(i)->producer;
    if (inverse == nullptr || !inverse->Is("Reciprocal") || uses.at(old.input(i)) > 1) continue;
    const Node* root = inverse->input(0)->producer;
    if (root != nullptr && root->Is("Sqrt"))
      return Values{product.input(1 - i) / inverse->input(0)};
  }
  return std::nullopt;
}

}  // namespace

Graph Simplify(Graph graph, Arena& arena) {
  if (graph.keeps_nodes) return graph;
  const UseCounts uses = Schedule(graph);
  Builder builder(arena);
  MoveChains moves(uses);
  return Rebuild(
      graph, builder,
      [&](const Node& old, const Call& call, const OutputFacts& facts) -> std::optional<Values> {
        if (call.Is("BatchNormalization")) return FoldBatchNorm(old, call, uses);
        if (call.Is("Conv")) return FoldPadding(call);
        if (call.Is("Mul") && call.schema->version >= kMinOpset) {
          if (std::optional<Values> quotient = DivideByRoot(old, call, uses)) return quotient;
        }
        if (const Value moved = moves.Shorten(old, call)) return Values{moved};
        const int64_t bytes = BytesFreedByFolding(old, call, uses);
        return bytes > kAlwaysFoldedBytes ? Fold(call, facts, bytes) : std::nullopt;
      });
}

}  // namespace opsmith

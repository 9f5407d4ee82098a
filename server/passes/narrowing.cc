#include "passes/narrowing.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "builder/ops.h"

namespace opsmith {

std::string OperatorName(const Node& node) {
  return node.schema == nullptr ? ToString(*node.target) : std::string(node.schema->name);
}

bool OnlyMoves(const Call& call) {
  if (call.IsAnyOf("ScatterElements ScatterND")) {
    const Argument& reduction = call.attribute("reduction");
    return reduction.is_none() || reduction.AsText() == "none";
  }
  return call.IsAnyOf(
      "Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad "
      "Reshape Scatter Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Where");
}

bool IsBound(const Call& call, size_t index, bool upper) {
  return call.Is(upper ? "Min" : "Max") || (call.Is("Clip") && index == (upper ? 2 : 1));
}

bool IsCastFrom(Value x, DType narrow) {
  if (x->producer == nullptr || !x->producer->Is("Cast")) return false;
  const DType source = x->producer->input(0).dtype();
  return source == narrow || (source != DType::kUnknown && ByteSize(source) == 1);
}

Value Narrowed(Value x, DType narrow) {
  if (const Tensor* constant = x.constant()) {
    const std::optional<Tensor> recipe = constant->Converted(narrow);
    return Builder::Current().Constant(
        recipe ? *recipe : constant->Packed().Converted(narrow).value(), x->name);
  }
  return Cast(IsCastFrom(x, narrow) ? x->producer->input(0) : x, narrow);
}

template <typename T>
Value Saturated(Value constant, DType narrow, T lowest, T highest) {
  std::vector<T> elements = constant.constant()->Read<T>();
  for (T& element : elements) {
    if (std::isfinite(element)) element = std::clamp(element, lowest, highest);
  }
  return Builder::Current().Constant(Tensor::Of(narrow, constant.constant()->shape(), elements),
                                     constant->name);
}

Values EmitNarrowed(const Node& old, Call call, const OutputFacts& facts, DType narrow) {
  OutputFacts narrowed = facts;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i] || call.inputs[i].dtype() == old.inputs[i].dtype()) continue;
    for (size_t j = 0; j < facts.size(); ++j) {
      if (call.schema->output(j).group == call.schema->input(i).group)
        narrowed[j] = {.type = {narrow, facts[j].type.shape},
                       .non_negative = facts[j].non_negative};
    }
  }
  Builder& builder = Builder::Current();
  Values results = builder.Emit(std::move(call), narrowed);
  for (const auto [result, was] : std::views::zip(results, old.outputs)) {
    if (result.dtype() == was.dtype()) continue;
    if (result->name.empty()) result->name = was->name;
    result = Cast(result, was.dtype());
    if (result->name.empty() && !was->name.empty())
      result->name = builder.arena().Keep(absl::StrCat(was->name, "_", Name(was.dtype())));
  }
  return results;
}

std::string SomeOf(const std::set<std::string>& names) {
  constexpr size_t kShown = 6;
  return absl::StrJoin(std::ranges::to<std::vector>(std::views::take(names, kShown)), ", ") +
         (names.size() > kShown ? Format(" and {} more", names.size() - kShown) : "");
}

template Value Saturated(Value, DType, int64_t, int64_t);
template Value Saturated(Value, DType, double, double);

}  // namespace opsmith

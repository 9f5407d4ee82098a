#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"

namespace opsmith {

bool Call::IsAnyOf(std::string_view ops) const {
  return schema != nullptr && ops.contains(schema->name) &&
         absl::c_linear_search(absl::StrSplit(ops, ' '), schema->name);
}

const Argument& Call::attribute(std::string_view name) const {
  static constinit const Argument kNone;
  if (const Argument* given = Find(attributes, name)) return *given;
  const OnnxSchema::AttributeSpec* spec = schema->attribute(name);
  return spec == nullptr ? kNone : spec->fallback;
}

std::optional<Dims> Call::ListOperand(std::string_view name, size_t index) const {
  if (const Argument* given = Find(attributes, name)) return given->AsDims();
  const Value operand = input(index);
  if (!operand) return Dims();
  const Tensor* constant = operand.constant();
  if (operand.contents() || constant == nullptr || constant->size() > kMaxResults)
    return operand.contents();
  return ToDims(constant->Read<int64_t>());
}

std::optional<Ints> Call::FixedListOperand(std::string_view name, size_t index) const {
  const std::optional<Dims> list = ListOperand(name, index);
  return list && AllConstant(*list) ? std::optional(Constants(*list)) : std::nullopt;
}

Value Arena::NewValue(Facts facts, Block* block) {
  Checkpoint();
  if (facts.type.shape && facts.type.shape->size() > kMaxRank) {
    Refuse(Code::kLimitExceeded, "a tensor has over {} axes", kMaxRank);
  }
  return Value(values_.emplace_back(
      ValueData{.id = values_.size(), .facts = std::move(facts), .block = block}));
}

Value Arena::NewConstant(Tensor tensor, std::string_view name) {
  constexpr int64_t kLongestIndexTable = 65536;
  Facts facts = {.type = {tensor.dtype(), ToDims(tensor.shape())}};
  const bool is_index = tensor.dtype() == DType::kInt64 || tensor.dtype() == DType::kInt32;
  if (is_index && tensor.size() <= kLongestIndexTable) {
    const std::vector<int64_t> elements = tensor.Read<int64_t>();
    facts.non_negative =
        std::ranges::all_of(elements, [](int64_t element) { return element >= 0; });
    if (tensor.dtype() == DType::kInt64 && tensor.shape().size() <= 1 &&
        tensor.size() <= kMaxContents) {
      facts.contents = ToDims(elements);
    }
  }
  const Value value = NewValue(std::move(facts), nullptr);
  value->name = name;
  value->constant = &tensors_.emplace_back(std::move(tensor));
  return value;
}

Node& Arena::NewNode(Block& block, const Origin* origin) {
  Checkpoint();
  Node& node = nodes_.emplace_back();
  node.origin = origin;
  node.block = &block;
  block.nodes.push_back(&node);
  return node;
}

void CheckNodeCount(int64_t count) {
  if (count > kMaxNodes)
    Refuse(Code::kLimitExceeded,
           "the graph has over {} nodes; split the model, or loop where it repeats itself",
           kMaxNodes);
}

Target ParseTarget(std::string_view text) {
  const size_t colons = text.find("::");
  const std::string_view domain =
      colons == std::string_view::npos ? kOnnxDomain : text.substr(0, colons);
  if (colons != std::string_view::npos) text.remove_prefix(colons + 2);
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('.', 1));
  return {domain, parts.first, parts.second};
}

void NumberUnnamedOutputs(Graph& graph, Arena& arena) {
  for (size_t i = 0, count = graph.output_names.size(); i < count; ++i) {
    std::string_view& name = graph.output_names[i];
    if (name.empty()) name = count == 1 ? "output" : arena.Keep(Format("output_{}", i));
  }
}

bool Covers(const Target& pattern, const Target& target) {
  return pattern.domain == target.domain && pattern.name == target.name &&
         (pattern.overload.empty() || pattern.overload == target.overload);
}

std::string ToString(const Target& target) {
  const bool plain = target.overload.empty() || target.overload == "default";
  return absl::StrCat(target.domain, "::", target.name, plain ? "" : ".",
                      plain ? "" : target.overload);
}

}  // namespace opsmith

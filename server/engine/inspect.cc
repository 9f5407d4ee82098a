#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/text.h"
#include "engine/job.h"
#include "engine/status.h"
#include "ir/schedule.h"

namespace opsmith {
namespace {

using Counts = std::map<std::string, int64_t>;

void Describe(std::string_view name, const Type& type, v1::TensorInfo& info) {
  info.set_name(Printable(name));
  if (type.dtype != DType::kUnknown) info.set_dtype(Name(type.dtype));
  info.set_has_rank(type.shape.has_value());
  for (const Dim dim : type.shape.value_or(Dims()))
    info.add_dims(dim.is_constant() || IsNamed(dim) ? Printable(ToString(dim)) : "?");
}

void DescribeInterface(const Graph& graph, const Labels& labels, v1::Inspection& inspection) {
  const InterfaceNames names = NameInterface(graph, labels);
  const Values required = RequiredInputs(graph);
  for (size_t next = 0;
       const auto [name, input] : std::views::zip(names.inputs, graph.body->inputs)) {
    if (next == required.size() || input != required[next]) continue;
    Describe(name, input.type(), *inspection.add_inputs());
    ++next;
  }
  for (const auto [name, output] : std::views::zip(names.outputs, graph.body->outputs))
    Describe(name, output.type(), *inspection.add_outputs());
}

void List(const Counts& counts, google::protobuf::RepeatedPtrField<v1::OperatorCount>& list) {
  std::vector<std::pair<std::string_view, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  for (const auto& [name, count] : sorted) {
    v1::OperatorCount& entry = *list.Add();
    entry.set_name(Printable(name));
    entry.set_count(count);
  }
}

Counts SourceOperators(const Graph& source) {
  Counts counts;
  if (source.script != nullptr) {  // The calls that running its code has reached.
    for (const auto& [key, site] : source.script->sites) {
      if (site.origin.op != "prim::Call") ++counts[std::string(site.origin.op)];
    }
  }
  ForEachNode(*source.body, [&](const Node& node) {
    if (node.is_cut) return;
    const Target& target = *node.target;
    ++counts[target.domain == kOnnxDomain ? std::string(target.name)
                                          : ToString({target.domain, target.name})];
  });
  return counts;
}

int64_t ConstantBytes(Graph graph) {
  int64_t bytes = 0;
  for (const auto& [value, uses] : Schedule(graph))
    bytes += value.constant() == nullptr ? 0 : value.constant()->byte_size();
  return bytes;
}

// Messages name their opset, so blockers are compared by kind and place.
std::set<std::pair<Code, const Origin*>> Places(std::span<const Diagnostic> blockers) {
  std::set<std::pair<Code, const Origin*>> places;
  for (const Diagnostic& blocker : blockers) places.emplace(blocker.code, blocker.origin);
  return places;
}

// Writes the model, less its weights, so that "converts" means that it passed the checker.
std::vector<Diagnostic> TryOpset(Job& job, int opset, v1::Inspection& inspection) {
  const bool is_chosen = opset == job.opset();
  try {
    const Translation translation = job.Translate(opset);
    if (is_chosen) {
      DescribeInterface(translation.graph, job.labels(), inspection);
      inspection.set_weight_bytes(ConstantBytes(translation.graph));
    }
    if (!translation.blockers.empty()) return translation.blockers;
    const OnnxFiles files = job.Write(translation, {.external_data_name = "model.onnx.data"});
    if (is_chosen) {
      List(files.node_counts, *inspection.mutable_operators());
      inspection.set_weight_bytes(files.weight_bytes);
    }
    return {};
  } catch (const Refusal& refusal) {
    if (is_chosen && refusal.code() == Code::kInvalidOption) throw;
    return {{refusal.code(), refusal.what()}};
  }
}

}  // namespace

v1::Inspection InspectJob(Job& job) {
  v1::Inspection inspection;
  inspection.set_opset(job.opset());
  std::set<std::pair<Code, const Origin*>> last_places;
  for (int opset = kMinOpset; opset <= kMaxOpset; ++opset) {
    const std::vector<Diagnostic> blockers = TryOpset(job, opset, inspection);
    if (auto places = Places(blockers); opset == kMinOpset || places != last_places) {
      v1::OpsetRange& range = *inspection.add_opsets();
      range.set_first(opset);
      range.set_converts(blockers.empty());
      job.Locate(blockers);
      *range.mutable_blockers() = ToList(blockers, kMaxBlockerBytes).diagnostics();
      last_places = std::move(places);
    }
    inspection.mutable_opsets()->rbegin()->set_last(opset);
  }
  List(SourceOperators(job.source()), *inspection.mutable_source_operators());
  return inspection;
}

}  // namespace opsmith

#include "passes/cut.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "base/refusal.h"
#include "base/text.h"
#include "builder/builder.h"
#include "ir/schedule.h"

namespace opsmith {
namespace {

bool IsInModule(const Node& node, std::string_view module) {
  const std::string_view path = node.origin == nullptr ? "" : node.origin->module_path;
  return path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '.');
}

bool IsRead(const Block& body, Value value) {
  bool is_read = std::ranges::contains(body.outputs, value);
  ForEachNode(body, [&](const Node& node) {
    for (const Attribute& argument : node.attributes)
      ForEachLeaf(argument.value, [&](const Argument& leaf) {
        is_read |= leaf.Is<Value>() && leaf.AsValue() == value;
      });
  });
  return is_read;
}

// The last tensor that a module computes, or null.
Value ModuleResult(const Block& body, std::string_view module) {
  if (module.empty()) return {};
  Value result;
  bool has_left = false;
  bool ends_in_write = false;
  for (const Node* node : body.nodes) {
    if (node->outputs.empty() || !node->outputs.front() || node->outputs.front()->is_number)
      continue;
    const bool is_inside = IsInModule(*node, module);
    if (is_inside && has_left) {
      Refuse(Code::kInvalidOption,
             "the module '{}' is called more than once; name one of its results, such as '{}'",
             module, result->name);
    }
    if (is_inside) result = node->outputs.front();
    if (is_inside) ends_in_write = node->target->name.ends_with('_');
    has_left = result && !is_inside;
  }
  if (ends_in_write && !IsRead(body, result)) {
    Refuse(Code::kInvalidOption,
           "the module '{}' ends with a write into a part of its result; cut at a later tensor",
           module);
  }
  return result;
}

[[noreturn]] void RefuseName(const Block& body, std::string_view name,
                             std::vector<std::string> known) {
  ForEachNode(body, [&](const Node& node) {
    for (const Value output : node.outputs) {
      if (output && output->name == name)
        Refuse(Code::kInvalidOption,
               "'{}' lies inside a branch or a loop; cut before or after that", name);
    }
  });
  for (const Node* node : body.nodes) {
    if (node->origin != nullptr && !node->origin->module_path.empty())
      known.emplace_back(node->origin->module_path);
  }
  std::ranges::sort(known);
  known.erase(std::ranges::unique(known).begin(), known.end());
  Refuse(Code::kInvalidOption, "the source has no input, result or module '{}' to cut at{}", name,
         NearestNames(name, known));
}

Values FindTensors(const Graph& source, std::span<const std::string> names) {
  const Block& body = *source.body;
  absl::flat_hash_map<std::string_view, Value> by_name;
  const auto add = [&](const Values& values) {
    for (const Value value : values) {
      if (value && !value->name.empty()) by_name.try_emplace(value->name, value);
    }
  };
  add(body.inputs);
  for (const auto [name, output] : std::views::zip(source.output_names, body.outputs))
    by_name.try_emplace(name, output);
  for (const Node* node : body.nodes) add(node->outputs);
  Values tensors;
  absl::flat_hash_set<Value> seen;
  for (const std::string& name : names) {
    const Value tensor = by_name.contains(name) ? by_name[name] : ModuleResult(body, name);
    if (!tensor)
      RefuseName(body, name, std::ranges::to<std::vector<std::string>>(std::views::keys(by_name)));
    if (tensor.constant() != nullptr)
      Refuse(Code::kInvalidOption, "'{}' is a constant; cut at a tensor that the model computes",
             name);
    if (!seen.insert(tensor).second)
      Refuse(Code::kInvalidOption, "'{}' is a second name of a tensor in the cut; leave it out",
             name);
    tensors.push_back(tensor);
  }
  return tensors;
}

// A source node that gives `copy` the elements that `tensor` has now, apart from any later write.
void AppendCopy(Value tensor, Value copy, Block& block, Arena& arena) {
  static constexpr Target kIdentity = {
      .domain = kOnnxDomain, .name = "Identity", .opset = kPinnedOpset};
  Node& node = arena.NewNode(block, nullptr);
  node.target = &kIdentity;
  node.attributes = {{"", tensor}};
  node.outputs = {copy};
  node.is_cut = true;
}

// Calls `after` on each input and result of `source`, with the block that has just defined it.
Graph Interleaved(const Graph& source, Arena& arena, absl::FunctionRef<void(Value, Block&)> after) {
  Graph graph = source;
  graph.body = &arena.NewBlock();
  graph.body->inputs = source.body->inputs;
  graph.body->outputs = source.body->outputs;
  for (const Value input : source.body->inputs) after(input, *graph.body);
  for (Node* node : source.body->nodes) {
    graph.body->nodes.push_back(node);
    for (const Value output : node->outputs) after(output, *graph.body);
  }
  return graph;
}

Graph Returning(const Graph& source, const Values& tensors, std::span<const std::string> names,
                Arena& arena) {
  absl::flat_hash_map<Value, Value> copies;
  for (const Value tensor : tensors) copies[tensor] = arena.NewValue({}, nullptr);
  Graph graph = Interleaved(source, arena, [&](Value value, Block& block) {
    if (copies.contains(value)) AppendCopy(value, copies[value], block, arena);
  });
  graph.body->outputs.clear();
  for (const Value tensor : tensors) graph.body->outputs.push_back(copies[tensor]);
  graph.output_names.assign(names.begin(), names.end());
  return graph;
}

// The input of that name, or else a new one.
Value CutInput(const Graph& source, std::string_view name, Value lowered, Arena& arena) {
  for (const Value input : source.body->inputs) {
    if (input->name == name) return input;
  }
  if (lowered.dtype() == DType::kUnknown || !lowered.type().shape) {
    Refuse(
        "the dtype or the rank of '{}' is not known, so it cannot be an input; cut from another "
        "tensor",
        name);
  }
  const Value input = arena.NewValue({lowered.type()}, nullptr);
  input->name = name;
  return input;
}

// Each of `tensors` is still computed, and then overwritten by its input.
Graph Taking(const Graph& source, const Values& tensors, const Values& inputs, Arena& arena) {
  absl::flat_hash_map<Value, Value> stand_ins;
  for (const auto [tensor, input] : std::views::zip(tensors, inputs)) {
    if (tensor == input) continue;
    if (tensor->is_complex || tensor->is_number)
      Refuse(Code::kInvalidOption, "'{}' is complex or a Python number; cut from a real tensor",
             input->name);
    stand_ins[tensor] = input;
  }
  Graph graph = Interleaved(source, arena, [&](Value value, Block& block) {
    if (stand_ins.contains(value)) AppendCopy(stand_ins[value], value, block, arena);
  });
  // Sizes are read from the first input that has them.
  graph.body->inputs = inputs;
  for (const Value input : source.body->inputs) {
    if (!std::ranges::contains(inputs, input)) graph.body->inputs.push_back(input);
  }
  return graph;
}

void RefuseRepeats(std::span<const std::string> names) {
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second)
      Refuse(Code::kInvalidOption, "the cut names the tensor '{}' twice; name it once", name);
  }
}

CutSource EndingAt(const Graph& source, std::span<const std::string> names, Arena& arena) {
  RefuseRepeats(names);
  if (names.empty() || source.script != nullptr) return {source, {.at = names}};
  return {Returning(source, FindTensors(source, names), names, arena)};
}

}  // namespace

CutSource Cut(const Graph& source, std::span<const std::string> from,
              std::span<const std::string> at, absl::FunctionRef<Graph(const CutSource&)> lower,
              Arena& arena) {
  CutSource cut = EndingAt(source, at, arena);
  if (from.empty()) return cut;
  const Graph front = lower(EndingAt(source, from, arena));
  Values inputs;
  for (const auto [name, lowered] : std::views::zip(from, front.body->outputs)) {
    inputs.push_back(CutInput(source, name, lowered, arena));
    if (!std::ranges::contains(source.body->inputs, inputs.back()))
      cut.script_cut.from.push_back(inputs.back());
  }
  cut.graph = Taking(cut.graph, source.script == nullptr ? FindTensors(source, from) : Values(),
                     inputs, arena);
  return cut;
}

void DropCutInputs(Graph& graph, const Values& required, std::span<const std::string> from) {
  const UseCounts uses = Schedule(graph);
  const absl::flat_hash_set<Value> is_required(required.begin(), required.end());
  Values kept;
  std::vector<std::string_view> missing;
  for (size_t i = 0; const Value input : graph.body->inputs) {
    const bool is_named = i++ < from.size();
    const bool is_opaque_weight = !is_required.contains(input) && input.dtype() == DType::kUnknown;
    if (!is_named && !uses.contains(input) && !is_opaque_weight) continue;
    kept.push_back(input);
    if (!is_named && !from.empty() && is_required.contains(input)) missing.push_back(input->name);
  }
  if (!missing.empty()) {
    Refuse(Code::kInvalidOption,
           "the part that is kept also depends on the input '{}'; cut from that too, or from each "
           "tensor that crosses the cut",
           absl::StrJoin(missing, "', '"));
  }
  graph.body->inputs = kept;
}

}  // namespace opsmith

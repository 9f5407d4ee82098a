#include "formats/onnx_functions.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "formats/onnx_imports.h"
#include "ir/graph.h"

namespace opsmith {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

class Functions {
 public:
  explicit Functions(onnx::ModelProto& model) {
    for (onnx::FunctionProto& function : *model.mutable_functions()) {
      Require(
          by_name_.try_emplace({function.domain(), function.name(), function.overload()}, &function)
              .second,
          "the local function {} is defined twice", function.name());
    }
  }

  onnx::FunctionProto* CalledBy(const onnx::NodeProto& node) const {
    const auto found = by_name_.find({node.domain(), node.op_type(), node.overload()});
    return found == by_name_.end() ? nullptr : found->second;
  }

 private:
  absl::flat_hash_map<std::array<std::string_view, 3>, onnx::FunctionProto*> by_name_;
};

void CheckInlinedBytes(int64_t bytes) {
  if (std::cmp_greater(bytes, kMaxDocumentBytes))
    Refuse(Code::kLimitExceeded, "the model's local functions inline to over {} bytes",
           kMaxDocumentBytes);
}

// Sizes up the result first: thirty functions that each call the next twice give a billion nodes.
class Expansion {
 public:
  struct Cost {
    int64_t nodes = 0;
    int64_t bytes = 0;
    int depth = 0;
    int64_t references = 0;  // To the caller's attributes, each of which copies one.
  };

  explicit Expansion(const Functions& functions) : functions_(functions) {}

  Cost Of(const Nodes& nodes, int depth) {
    CheckDepth(depth);
    Cost total;
    const auto add = [&](const Cost& part, int64_t copies) {
      CheckNodeCount(total.nodes += copies * part.nodes);
      CheckDepth(depth + (total.depth = std::max(total.depth, part.depth)));
      total.references = std::min(total.references + (copies * part.references), kMaxNodes);
      CheckInlinedBytes(total.bytes += copies * part.bytes);
    };
    for (const onnx::NodeProto& node : nodes) {
      const Cost body = OfCall(node, depth);
      add({body.nodes, body.bytes, body.depth + (body.nodes > 0 ? 1 : 0)}, 1);
      add({.nodes = 1, .bytes = static_cast<int64_t>(node.ByteSizeLong())}, 1);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        Cost each = Of(attribute.g().node(), depth + (attribute.has_g() ? 1 : 0));
        each.depth += attribute.has_g() ? body.depth + 1 : 0;
        each.bytes += body.references > 0 ? static_cast<int64_t>(attribute.ByteSizeLong()) : 0;
        each.references += attribute.ref_attr_name().empty() ? 0 : 1;
        add(each, std::max<int64_t>(body.references, 1));
      }
    }
    return total;
  }

 private:
  static void CheckDepth(int depth) {
    if (depth > kMaxBlockDepth)
      Refuse(Code::kLimitExceeded,
             "local functions and subgraphs are nested over {} deep, or a function calls itself",
             kMaxBlockDepth);
  }

  Cost OfCall(const onnx::NodeProto& node, int depth) {
    const onnx::FunctionProto* function = functions_.CalledBy(node);
    if (function == nullptr) return {};
    if (costs_.contains(function)) return costs_[function];
    Cost cost = Of(function->node(), depth + 1);
    cost.nodes += function->output_size();  // Each may need an Identity.
    for (const onnx::ValueInfoProto& info : function->value_info())
      cost.bytes += static_cast<int64_t>(info.ByteSizeLong());
    for (const onnx::AttributeProto& fallback : function->attribute_proto()) {
      Require(!fallback.has_g(), "the default of the attribute '{}' is a graph", fallback.name());
      cost.bytes += (cost.references + 1) * static_cast<int64_t>(fallback.ByteSizeLong());
    }
    return costs_[function] = cost;
  }

  const Functions& functions_;
  absl::flat_hash_map<const onnx::FunctionProto*, Cost> costs_;
};

// A name in a function's types stands for another size in each call.
void ForgetSizeNames(onnx::TypeProto& type) {
  if (type.has_sequence_type()) ForgetSizeNames(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) ForgetSizeNames(*type.mutable_optional_type()->mutable_elem_type());
  if (type.has_map_type()) ForgetSizeNames(*type.mutable_map_type()->mutable_value_type());
  if (!type.tensor_type().has_shape()) return;
  for (auto& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim())
    dim.clear_dim_param();
}

using Names = absl::flat_hash_set<std::string>;

// Those that `graph` defines itself, outside its subgraphs.
std::vector<std::string_view> DefinedIn(const onnx::GraphProto& graph) {
  std::vector<std::string_view> names;
  for (const onnx::ValueInfoProto& input : graph.input()) names.push_back(input.name());
  for (const onnx::TensorProto& weight : graph.initializer()) names.push_back(weight.name());
  for (const onnx::NodeProto& node : graph.node()) names.append_range(node.output());
  return names;
}

void CollectNames(const onnx::GraphProto& graph, Names& names) {
  for (const std::string_view name : DefinedIn(graph)) names.emplace(name);
  for (const onnx::ValueInfoProto& info : graph.value_info()) names.insert(info.name());
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute())
      CollectNames(attribute.g(), names);
  }
}

// Rewrites the parts of a function for one call of it.
class Binding {
 public:
  Binding(const onnx::NodeProto& call, const onnx::FunctionProto& function, int64_t number,
          Names& taken, int64_t& name_bytes)
      : suffix_(absl::StrCat("__", number)), taken_(taken), name_bytes_(name_bytes) {
    Require(
        call.input_size() <= function.input_size() && call.output_size() <= function.output_size(),
        "a call of {} has more inputs or outputs than the function", function.name());
    for (int i = 0; i < function.input_size(); ++i)
      actuals_[function.input(i)] = i < call.input_size() ? std::string_view(call.input(i)) : "";
    for (const auto [formal, actual] : std::views::zip(function.output(), call.output())) {
      if (!actual.empty() && !actuals_.try_emplace(formal, actual).second)
        copies_.emplace_back(formal, actual);
    }
    for (const auto* attributes : {&function.attribute_proto(), &call.attribute()}) {
      for (const onnx::AttributeProto& attribute : *attributes)
        attributes_[attribute.name()] = &attribute;
    }
  }

  // The outputs that are also an input or an earlier output, with the call's names for them.
  const auto& copies() const { return copies_; }

  void Bind(std::string& name) {
    if (name.empty()) return;
    if (actuals_.contains(name)) {
      name = actuals_[name];
      CheckInlinedBytes(name_bytes_ += std::ssize(name));
      return;
    }
    const auto [local, is_new] = locals_.try_emplace(name, name + suffix_);
    while (is_new && !taken_.insert(local->second).second) local->second += '_';
    name = local->second;
  }

  void Bind(onnx::ValueInfoProto& info) {
    Bind(*info.mutable_name());
    if (info.has_type()) ForgetSizeNames(*info.mutable_type());
  }

  void Bind(onnx::NodeProto& node) {
    if (!node.name().empty()) *node.mutable_name() += suffix_;
    for (std::string& name : *node.mutable_input()) Bind(name);
    for (std::string& name : *node.mutable_output()) Bind(name);
    google::protobuf::erase_if(*node.mutable_attribute(),
                               [&](const onnx::AttributeProto& attribute) {
                                 return !attribute.ref_attr_name().empty() &&
                                        !attributes_.contains(attribute.ref_attr_name());
                               });
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) Bind(*attribute.mutable_g());
      if (attribute.ref_attr_name().empty()) continue;
      // A graph that the caller passes keeps the caller's names.
      const std::string name = attribute.name();
      attribute = *attributes_[attribute.ref_attr_name()];
      attribute.set_name(name);
    }
  }

  void Bind(onnx::GraphProto& graph) {
    std::vector<decltype(actuals_)::node_type> shadowed;
    for (const std::string_view name : DefinedIn(graph)) shadowed.push_back(actuals_.extract(name));
    for (auto* infos :
         {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (onnx::ValueInfoProto& info : *infos) Bind(info);
    }
    for (onnx::TensorProto& weight : *graph.mutable_initializer()) Bind(*weight.mutable_name());
    for (onnx::NodeProto& node : *graph.mutable_node()) Bind(node);
    for (auto& entry : shadowed) actuals_.insert(std::move(entry));
  }

 private:
  std::string suffix_;
  Names& taken_;
  int64_t& name_bytes_;  // Of the callers' names that all calls have copied.
  absl::flat_hash_map<std::string_view, std::string_view> actuals_;
  absl::flat_hash_map<std::string, std::string> locals_;
  absl::flat_hash_map<std::string_view, const onnx::AttributeProto*> attributes_;
  std::vector<std::pair<std::string_view, std::string_view>> copies_;
};

// libonnx's inliner ignores the defaults of attributes, and renames the values of subgraphs
// wrongly.
class Inliner {
 public:
  Inliner(const Functions& functions, onnx::ModelProto& model)
      : functions_(functions), model_(model), versions_(ImportedVersions(model.opset_import())) {
    CollectNames(model.graph(), taken_);
  }

  void Expand(onnx::GraphProto& graph) {
    Nodes nodes;
    nodes.Swap(graph.mutable_node());
    const int own = graph.value_info_size();
    for (onnx::NodeProto& node : nodes) Append(std::move(node), graph);
    // Of two declarations the later holds, which is to be the graph's own.
    auto& infos = *graph.mutable_value_info();
    std::rotate(infos.pointer_begin(), infos.pointer_begin() + own, infos.pointer_end());
  }

 private:
  void Append(onnx::NodeProto node, onnx::GraphProto& graph) {
    Checkpoint();
    const onnx::FunctionProto* function = functions_.CalledBy(node);
    if (function == nullptr) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) Expand(*attribute.mutable_g());
      }
      *graph.add_node() = std::move(node);
      return;
    }
    if (imported_.insert(function).second) ImportDomainsOf(*function);
    Binding binding(node, *function, ++calls_, taken_, name_bytes_);
    for (onnx::ValueInfoProto info : function->value_info()) {
      binding.Bind(info);
      if (!info.name().empty()) *graph.add_value_info() = std::move(info);
    }
    for (onnx::NodeProto inner : function->node()) {
      binding.Bind(inner);
      Append(std::move(inner), graph);
    }
    for (const auto& [formal, actual] : binding.copies()) {
      onnx::NodeProto& copy = *graph.add_node();
      copy.set_op_type("Identity");
      copy.add_input(formal);
      binding.Bind(*copy.mutable_input(0));
      copy.add_output(actual);
    }
  }

  void ImportDomainsOf(const onnx::FunctionProto& function) {
    for (const onnx::OperatorSetIdProto& import : function.opset_import()) {
      const auto [known, is_new] = versions_.try_emplace(
          IsDefaultDomain(import.domain()) ? "" : import.domain(), import.version());
      if (is_new) *model_.add_opset_import() = import;
      if (known->second != import.version()) {
        Refuse("the local function {} is written for another opset than the model; inline it first",
               function.name());
      }
    }
  }

  const Functions& functions_;
  onnx::ModelProto& model_;
  Versions versions_;
  Names taken_;
  int64_t name_bytes_ = 0;
  absl::flat_hash_set<const onnx::FunctionProto*> imported_;
  int64_t calls_ = 0;
};

}  // namespace

void InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return;
  constexpr int64_t kParsedBytesPerByte = 8;
  const Functions functions(model);
  Checkpoint(kParsedBytesPerByte * Expansion(functions).Of(model.graph().node(), 0).bytes);
  Inliner(functions, model).Expand(*model.mutable_graph());
  model.clear_functions();
}

}  // namespace opsmith

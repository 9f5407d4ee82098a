#include "formats/onnx_functions.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "ir/graph.h"
#include "onnx/inliner/inliner.h"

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
      total.bytes += copies * part.bytes;
      if (total.bytes > static_cast<int64_t>(kMaxDocumentBytes))
        Refuse(Code::kLimitExceeded, "the model's local functions inline to over {} bytes",
               kMaxDocumentBytes);
    };
    for (const onnx::NodeProto& node : nodes) {
      const Cost body = OfCall(node, depth);
      add({body.nodes, body.bytes, body.depth + (body.nodes > 0 ? 1 : 0)}, 1);
      add({.nodes = 1, .bytes = static_cast<int64_t>(node.ByteSizeLong())}, 1);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        Cost each = Of(attribute.g().node(), depth + (attribute.has_g() ? 1 : 0));
        each.depth += attribute.has_g() ? body.depth + 1 : 0;
        each.bytes += body.references > 0 ? static_cast<int64_t>(attribute.ByteSizeLong()) : 0;
        each.references += attribute.has_ref_attr_name() ? 1 : 0;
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
    for (const onnx::AttributeProto& fallback : function->attribute_proto()) {
      Require(!fallback.has_g(), "the default of the attribute '{}' is a graph", fallback.name());
      cost.bytes += (cost.references + 1) * static_cast<int64_t>(fallback.ByteSizeLong());
    }
    return costs_[function] = cost;
  }

  const Functions& functions_;
  absl::flat_hash_map<const onnx::FunctionProto*, Cost> costs_;
};

// libonnx's inliner ignores the defaults of attributes, so each call is made to state them.
class Defaults {
 public:
  using Names = std::set<std::string>;

  explicit Defaults(const Functions& functions) : functions_(functions) {}

  // Adds to `passed_on` the references whose absence would bring an inner default into play.
  void State(Nodes& nodes, Names& passed_on) {
    for (onnx::NodeProto& node : nodes) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) State(*attribute.mutable_g()->mutable_node(), passed_on);
      }
      if (onnx::FunctionProto* callee = functions_.CalledBy(node))
        StateCall(node, *callee, passed_on);
    }
  }

 private:
  void StateCall(onnx::NodeProto& call, onnx::FunctionProto& callee, Names& passed_on) {
    const auto [entry, is_new] = passed_on_by_.try_emplace(&callee);
    if (is_new) State(*callee.mutable_node(), entry->second);
    Names open = entry->second;
    for (const onnx::AttributeProto& fallback : callee.attribute_proto())
      open.insert(fallback.name());
    for (const onnx::AttributeProto& given : call.attribute()) {
      if (open.erase(given.name()) > 0 && given.has_ref_attr_name())
        passed_on.insert(given.ref_attr_name());
    }
    for (const onnx::AttributeProto& fallback : callee.attribute_proto()) {
      if (open.erase(fallback.name()) > 0) *call.add_attribute() = fallback;
    }
    if (!open.empty())
      Refuse(
          "a call of {} leaves out '{}', which it passes on to a function with a default; state it "
          "in the call",
          callee.name(), *open.begin());
  }

  const Functions& functions_;
  std::map<const onnx::FunctionProto*, Names> passed_on_by_;
};

// A name in a function's types stands for another size in each call.
void ForgetSizeNames(google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& infos) {
  for (onnx::ValueInfoProto& info : infos) {
    if (!info.type().tensor_type().has_shape()) continue;
    for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
      dim.clear_dim_param();
  }
}

void ForgetSizeNames(Nodes& nodes) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      onnx::GraphProto& graph = *attribute.mutable_g();
      for (auto* infos :
           {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()})
        ForgetSizeNames(*infos);
      ForgetSizeNames(*graph.mutable_node());
    }
  }
}

// The inliner would drop a domain that only a function imports.
void ImportDomainsOfFunctions(onnx::ModelProto& model) {
  absl::flat_hash_set<std::string> known = {"", "ai.onnx"};
  for (const onnx::OperatorSetIdProto& import : model.opset_import()) known.insert(import.domain());
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::OperatorSetIdProto& import : function.opset_import()) {
      if (known.insert(import.domain()).second) *model.add_opset_import() = import;
    }
  }
}

}  // namespace

void InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return;
  constexpr int64_t kParsedBytesPerByte = 8;
  const Functions functions(model);
  Checkpoint(kParsedBytesPerByte * Expansion(functions).Of(model.graph().node(), 0).bytes);
  Defaults::Names unused;
  Defaults(functions).State(*model.mutable_graph()->mutable_node(), unused);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    ForgetSizeNames(*function.mutable_value_info());
    ForgetSizeNames(*function.mutable_node());
  }
  ImportDomainsOfFunctions(model);
  try {
    onnx::inliner::InlineLocalFunctions(model);
  } catch (const std::exception& error) {
    Refuse(Code::kInvalidGraph, "the model's local functions cannot be inlined: {}", error.what());
  }
  if (!model.functions().empty()) {
    Refuse("the local function {} is written for another opset than the model; inline it first",
           model.functions(0).name());
  }
}

}  // namespace opsmith

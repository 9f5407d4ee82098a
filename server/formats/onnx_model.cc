#include "formats/onnx_model.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/refusal.h"
#include "formats/onnx_source.h"
#include "ir/onnx_proto.h"
#include "opsmith/version.h"

namespace opsmith {
namespace {

constexpr int64_t kLargestInlineWeight = 1024;
// Up to this version, every initializer must also be an input.
constexpr int kLastIrWithWeightInputs = 3;

void Declare(std::string_view name, const Type& type, onnx::ValueInfoProto& info) {
  info.set_name(name);
  if (type.dtype != DType::kUnknown) ToProto(type, *info.mutable_type());
}

void Declare(const onnx::TensorProto& weight, onnx::ValueInfoProto& info) {
  info.set_name(weight.name());
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(weight.data_type());
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : weight.dims()) shape.add_dim()->set_dim_value(size);
}

// Puts the sizes that are known in place of those that the source declared.
void Resize(const Type& type, onnx::ValueInfoProto& info) {
  if (type.dtype == DType::kUnknown || !type.shape) return;
  onnx::TypeProto known;
  ToProto(type, known);
  const onnx::TensorShapeProto& declared = info.type().tensor_type().shape();
  for (int i = 0; i < declared.dim_size() && declared.dim_size() == std::ssize(*type.shape); ++i) {
    auto& dim = *known.mutable_tensor_type()->mutable_shape()->mutable_dim(i);
    if (declared.dim(i).has_denotation()) dim.set_denotation(declared.dim(i).denotation());
  }
  *info.mutable_type()->mutable_tensor_type() = known.tensor_type();
}

// Some exporters write -1 for an open size, and libonnx infers a few wrongly, as for STFT.
void ForgetFalseSizes(const Type& type, onnx::TypeProto::Tensor& declared) {
  const int rank = declared.shape().dim_size();
  const bool is_known = type.shape && std::ssize(*type.shape) == rank;
  for (int i = 0; i < rank; ++i) {
    auto& dim = *declared.mutable_shape()->mutable_dim(i);
    if (dim.has_dim_value() &&
        (dim.dim_value() < 0 || (is_known && SurelyDifferent((*type.shape)[i], dim.dim_value()))))
      dim.clear_dim_value();
  }
}

// ONNX Runtime sizes a Scan's results, and those of a Loop without an iteration, by what the body
// declares. A step may have added a state, so they are matched from the end.
void KeepBodyShapes(const onnx::NodeProto& source, bool keeps_sizes, onnx::NodeProto& node) {
  const auto old_body = std::ranges::find(source.attribute(), "body", &onnx::AttributeProto::name);
  const auto body =
      std::ranges::find(*node.mutable_attribute(), "body", &onnx::AttributeProto::name);
  auto& outputs = *body->mutable_g()->mutable_output();
  const int added = outputs.size() - old_body->g().output_size();
  const int first = node.op_type() == "Loop" ? std::max(node.input_size() - 1, 1) : 0;
  for (int i = std::max(first, added); i < outputs.size(); ++i) {
    const onnx::TypeProto::Tensor& declared = old_body->g().output(i - added).type().tensor_type();
    if (!declared.has_shape() || !outputs[i].type().has_tensor_type()) continue;
    const bool has_rank = outputs[i].type().tensor_type().has_shape();
    auto& dims = *outputs[i].mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    while (!has_rank && dims.size() < declared.shape().dim_size()) dims.Add();
    if (!keeps_sizes || dims.size() != declared.shape().dim_size()) continue;
    for (auto [dim, stated] : std::views::zip(dims, declared.shape().dim())) {
      if (!dim.has_dim_value() && stated.dim_value() > 0) dim.set_dim_value(stated.dim_value());
    }
  }
}

void AddMetadata(const std::map<std::string, std::string>& metadata, onnx::ModelProto& model) {
  google::protobuf::erase_if(
      *model.mutable_metadata_props(),
      [&](const onnx::StringStringEntryProto& entry) { return metadata.contains(entry.key()); });
  for (const auto& [key, value] : metadata) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void CopyModelProperties(const onnx::ModelProto& source, onnx::ModelProto& model) {
  if (source.has_domain()) model.set_domain(source.domain());
  if (source.has_model_version()) model.set_model_version(source.model_version());
  if (source.has_doc_string()) model.set_doc_string(source.doc_string());
  *model.mutable_metadata_props() = source.metadata_props();

  onnx::GraphProto& graph = *model.mutable_graph();
  if (source.graph().has_doc_string()) graph.set_doc_string(source.graph().doc_string());
  *graph.mutable_metadata_props() = source.graph().metadata_props();
  *graph.mutable_quantization_annotation() = source.graph().quantization_annotation();
}

void ImportOtherDomains(const Graph& graph, onnx::ModelProto& model) {
  std::map<std::string_view, int> versions;
  ForEachNode(*graph.body, [&](const Node& node) {
    if (node.target != nullptr) versions[node.target->domain] = node.target->opset;
  });
  for (const auto& [domain, version] : versions) {
    onnx::OperatorSetIdProto& import = *model.add_opset_import();
    import.set_domain(domain);
    import.set_version(version);
  }
}

class UniqueNames {
 public:
  explicit UniqueNames(size_t expected) { taken_.reserve(expected); }

  std::string Claim(std::string_view wanted) {
    std::string name(wanted);
    while (!taken_.insert(name).second) name = absl::StrCat(wanted, "_", ++repeats_[wanted]);
    return name;
  }

 private:
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int> repeats_;
};

class ModelBuilder {
 public:
  ModelBuilder(const Graph& graph, InterfaceNames interface, onnx::ModelProto& model)
      : graph_(graph),
        source_(graph.onnx),
        source_inputs_(SourceInputs(graph)),
        interface_(std::move(interface)),
        model_(model) {
    if (source_ == nullptr) return;
    for (const onnx::ValueInfoProto& info : source_->model.graph().value_info()) {
      if (!graph.is_resized) declarations_[info.name()] = &info;
    }
    for (const onnx::ValueInfoProto& info : source_->model.graph().output())
      declarations_[info.name()] = &info;
  }

  std::vector<LargeWeight> Build() {
    model_.mutable_graph()->set_name(graph_.name);
    ForEachNode(*graph_.body, [&](const Node& node) {
      if (node.IsAnyOf("Split SplitToSequence") && node.input(1))
        read_on_loading_.insert(node.input(1).constant());
    });
    WriteBlock(*graph_.body, *model_.mutable_graph());
    return std::move(large_weights_);
  }

 private:
  // A source's declaration, for a value that may since have been renamed, narrowed or resized.
  void Redeclare(const onnx::ValueInfoProto& source, std::string_view name, Value value,
                 onnx::ValueInfoProto& info) const {
    info = source;
    info.set_name(name);
    if (!info.type().has_tensor_type() || value.dtype() == DType::kUnknown) return;
    info.mutable_type()->mutable_tensor_type()->set_elem_type(std::to_underlying(value.dtype()));
    if (graph_.is_resized) Resize(value.type(), info);
    ForgetFalseSizes(value.type(), *info.mutable_type()->mutable_tensor_type());
  }

  // Without `elements`, `header` is whole.
  void AddInitializer(onnx::TensorProto header, const Tensor* elements, bool is_input) {
    onnx::GraphProto& main = *model_.mutable_graph();
    if (model_.ir_version() <= kLastIrWithWeightInputs && !is_input)
      Declare(header, *main.add_input());
    if (elements != nullptr && elements->byte_size() > kLargestInlineWeight &&
        !read_on_loading_.contains(elements)) {
      large_weights_.push_back({std::move(header), elements});
      return;
    }
    if (elements != nullptr) header.set_raw_data(elements->Packed().InPlace().value());
    *main.add_initializer() = std::move(header);
  }

  const std::string& NameOf(Value value) {
    std::string& name = names_[value];
    if (!name.empty()) return name;
    Expect(value.constant() != nullptr, "a value is used before it is defined");
    name = value_names_.Claim(value->name.empty() ? "constant" : value->name);
    onnx::TensorProto header;
    header.set_name(name);
    ToProtoHeader(*value.constant(), header);
    AddInitializer(std::move(header), value.constant(), false);
    return name;
  }

  void WriteSourceInput(const OnnxSource::Input& input, const std::string& name, Value value) {
    if (input.declaration != nullptr)
      Redeclare(*input.declaration, name, value, *model_.mutable_graph()->add_input());
    if (input.initializer == nullptr) return;
    onnx::TensorProto header;
    if (!input.elements) header = *input.initializer;
    header.set_name(name);
    header.set_data_type(input.initializer->data_type());
    *header.mutable_dims() = input.initializer->dims();
    AddInitializer(std::move(header), input.elements ? &*input.elements : nullptr,
                   input.declaration != nullptr);
  }

  // The interface is named first, so that nothing else takes its names.
  void WriteBlock(const Block& block, onnx::GraphProto& proto) {
    const bool is_main = &block == graph_.body;
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      const Value input = block.inputs[i];
      const std::string_view wanted = is_main ? interface_.inputs[i] : input->name;
      const std::string& name = names_[input] =
          value_names_.Claim(wanted.empty() ? "input" : wanted);
      if (is_main && source_inputs_[i] != nullptr) {
        WriteSourceInput(*source_inputs_[i], name, input);
      } else {
        Declare(name, input.type(), *proto.add_input());
      }
    }
    for (int i = 0; i < std::ssize(block.outputs); ++i) {
      const Value output = block.outputs[i];
      const bool is_own = output->producer != nullptr && output->block == &block;
      const std::string_view wanted = is_main                           ? interface_.outputs[i]
                                      : is_own && !output->name.empty() ? output->name
                                                                        : "result";
      const bool is_named = is_main && names_.contains(output) && names_[output] == wanted;
      const std::string name =
          is_named && source_ != nullptr ? std::string(wanted) : value_names_.Claim(wanted);
      onnx::ValueInfoProto& info = *proto.add_output();
      if (is_main && declarations_.contains(graph_.output_names[i]))
        Redeclare(*declarations_[graph_.output_names[i]], name, output, info);
      const bool is_declared = info.has_type() && (!info.type().has_tensor_type() ||
                                                   info.type().tensor_type().has_shape());
      Declare(name, is_declared ? Type() : output.type(), info);
      if (is_main && !is_declared && !info.type().tensor_type().has_shape())
        Refuse("the rank of the output '{}' is not known, and ONNX needs it stated; reshape it",
               name);
      if (is_own) names_.try_emplace(output, name);
    }
    for (const Node* node : block.nodes) WriteNode(*node, proto);
    for (int i = 0; const Value output : block.outputs) {
      const std::string& name = proto.output(i++).name();
      if (NameOf(output) == name) continue;
      onnx::NodeProto& copy = *proto.add_node();
      copy.set_name(node_names_.Claim("Identity"));
      copy.set_op_type("Identity");
      copy.add_input(NameOf(output));
      copy.add_output(name);
    }
  }

  // The source's node, if `node` is what computes its results.
  const onnx::NodeProto* SourceOf(const Node& node) const {
    if (source_ == nullptr || !source_->nodes.contains(node.origin)) return nullptr;
    const onnx::NodeProto* source = source_->nodes.at(node.origin);
    const auto is_result = [&](Value output) {
      return !output->name.empty() && std::ranges::contains(source->output(), output->name);
    };
    if (node.target != nullptr) return node.target->name == source->op_type() ? source : nullptr;
    return std::ranges::any_of(node.outputs, is_result) ? source : nullptr;
  }

  void NameResult(Value output, const onnx::NodeProto& node, onnx::GraphProto& graph) {
    std::string& name = names_[output];
    if (!name.empty()) return;
    name = value_names_.Claim(output->name.empty() ? node.name() + "_output" : output->name);
    if (source_ == nullptr) {
      Declare(name, output.type(), *graph.add_value_info());
    } else if (output->block == graph_.body && name == output->name &&
               declarations_.contains(name)) {
      Redeclare(*declarations_[name], name, output, *graph.add_value_info());
    }
  }

  void WriteNode(const Node& node, onnx::GraphProto& graph) {
    onnx::NodeProto& proto = *graph.add_node();
    const std::string_view op = node.schema == nullptr ? node.target->name : node.schema->name;
    const std::string_view scope = node.origin == nullptr ? "" : node.origin->module_path;
    const onnx::NodeProto* source = SourceOf(node);
    proto.set_name(node_names_.Claim(source != nullptr && !scope.empty()
                                         ? std::string(scope)
                                         : absl::StrCat(scope, scope.empty() ? "" : "/", op)));
    proto.set_op_type(op);
    if (source != nullptr) {
      if (source->has_doc_string()) proto.set_doc_string(source->doc_string());
      *proto.mutable_metadata_props() = source->metadata_props();
    }
    if (node.target != nullptr) proto.set_domain(node.target->domain);
    const bool is_copied = source != nullptr && node.target != nullptr;
    if (is_copied) *proto.mutable_attribute() = source->attribute();
    if (is_copied && source->has_overload()) proto.set_overload(source->overload());
    for (const Value input : node.inputs)
      proto.add_input(input ? std::string_view(NameOf(input)) : "");
    for (int i = 0; const Value output : node.outputs) {
      const bool is_omitted = is_copied && source->output(i++).empty();
      if (!is_omitted) NameResult(output, proto, graph);
      proto.add_output(is_omitted ? "" : names_[output]);
    }
    if (is_copied) return;
    for (const Attribute& attribute : node.attributes) {
      onnx::AttributeProto& written = *proto.add_attribute();
      ToProto(node.schema, attribute, written);
      if (!attribute.value.Is<Block*>()) continue;
      written.mutable_g()->set_name(attribute.name);
      WriteBlock(*attribute.value.AsBlock(), *written.mutable_g());
    }
    if (source != nullptr && node.IsAnyOf("Loop Scan") && source->op_type() == op)
      KeepBodyShapes(*source, !graph_.is_resized, proto);
  }

  const Graph& graph_;
  const OnnxSource* source_;
  std::vector<const OnnxSource::Input*> source_inputs_;
  InterfaceNames interface_;
  onnx::ModelProto& model_;
  absl::flat_hash_map<std::string_view, const onnx::ValueInfoProto*> declarations_;
  absl::flat_hash_map<Value, std::string> names_;
  UniqueNames value_names_{graph_.body->nodes.size()};
  UniqueNames node_names_{graph_.body->nodes.size()};
  std::vector<LargeWeight> large_weights_;
  // Shape inference reads these, and cannot read external data.
  absl::flat_hash_set<const Tensor*> read_on_loading_;
};

}  // namespace

int IrVersionOf(int opset) {
  constexpr int kFirstOpsetOfIr[] = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};  // From IR 4 on.
  return kLastIrWithWeightInputs + static_cast<int>(std::ranges::count_if(
                                       kFirstOpsetOfIr, [&](int first) { return first <= opset; }));
}

std::vector<LargeWeight> BuildOnnxModel(const Graph& graph, int opset, int ir_version,
                                        const Labels& labels, onnx::ModelProto& model) {
  model.set_ir_version(ir_version);
  model.set_producer_name("opsmith");
  model.set_producer_version(kVersion);
  onnx::OperatorSetIdProto& import = *model.add_opset_import();
  import.set_domain("");
  import.set_version(opset);
  ImportOtherDomains(graph, model);
  if (graph.onnx != nullptr) CopyModelProperties(graph.onnx->model, model);
  if (!graph.assumptions.empty()) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key("opsmith.size_assumptions");
    entry.set_value(absl::StrJoin(graph.assumptions, "\n"));
  }
  AddMetadata(labels.metadata, model);
  return ModelBuilder(graph, NameInterface(graph, labels), model).Build();
}

void DeclareAsInputs(const std::vector<LargeWeight>& weights, onnx::ModelProto& model) {
  absl::flat_hash_set<std::string> inputs;
  for (const onnx::ValueInfoProto& input : model.graph().input()) inputs.insert(input.name());
  for (const LargeWeight& weight : weights) {
    if (!inputs.contains(weight.header.name()))
      Declare(weight.header, *model.mutable_graph()->add_input());
  }
}

}  // namespace opsmith

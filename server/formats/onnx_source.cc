#include "formats/onnx_source.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "formats/onnx_framing.h"
#include "formats/onnx_functions.h"
#include "formats/onnx_imports.h"
#include "formats/onnx_tensors.h"
#include "formats/wire_format.h"

namespace opsmith {
namespace {

constexpr std::string_view kExperimentalDomain = "experimental";
// Early converters wrote these in the default domain, before or without their becoming standard.
constexpr std::string_view kExperimental[] = {
    "Affine",     "Crop",           "DynamicSlice", "ImageScaler", "ParametricSoftplus",
    "ScaledTanh", "ThresholdedRelu"};

bool IsPlain(const onnx::TensorProto& tensor) {
  return FindDType(tensor.data_type()) != DType::kUnknown;
}

int OpsetOf(const Versions& versions) {
  const int64_t version = versions.contains("") ? versions.at("") : kDefaultOpset;
  if (version < 1 || version > kMaxOpset) {
    Refuse(Code::kUnsupportedFormat,
           "the model has opset {}, and opsmith reads {} to {}; export it at one of those", version,
           kMinSourceOpset, kMaxOpset);
  }
  return static_cast<int>(version);
}

class Reader {
 public:
  Reader(const SourceFile& file, OnnxSource& source, Arena& arena)
      : file_(file),
        source_(source),
        arena_(arena),
        versions_(ImportedVersions(source.model.opset_import())),
        opset_(OpsetOf(versions_)) {}

  Graph Read() {
    onnx::GraphProto& main = *source_.model.mutable_graph();
    Graph graph = {.name = main.name().empty() ? "model" : std::string_view(main.name()),
                   .is_validated = false,
                   .onnx = &source_,
                   .opset = std::max(opset_, kMinOpset)};
    graph.body = ReadBlock(main);
    for (const onnx::ValueInfoProto& output : main.output())
      graph.output_names.push_back(output.name());
    return graph;
  }

  UserRule ReadFunction(onnx::FunctionProto& function) {
    is_function_ = true;
    UserRule rule = {.target = {function.domain(), function.name(), function.overload()}};
    for (const std::string& name : function.attribute()) rule.attributes.push_back({name});
    for (onnx::AttributeProto& attribute : *function.mutable_attribute_proto()) {
      Require(!attribute.has_g(), "the default of '{}' is a graph", attribute.name());
      rule.attributes.push_back({attribute.name(), ReadAttribute(attribute)});
    }
    rule.body = ReadBlock(*source_.model.mutable_graph());
    Require(std::ssize(rule.body->inputs) == function.input_size(),
            "it holds a string or sub-byte tensor");
    return rule;
  }

 private:
  struct Scope {
    Block* block;
    absl::flat_hash_map<std::string_view, Value> values;
    absl::flat_hash_map<std::string_view, const onnx::TypeProto*> declared;
  };

  Type ReadType(const onnx::TypeProto& proto) {
    Type type = {FindDType(proto.tensor_type().elem_type())};
    if (!proto.tensor_type().has_shape()) return type;
    type.shape.emplace();
    for (const onnx::TensorShapeProto::Dimension& dim : proto.tensor_type().shape().dim()) {
      constexpr std::string_view kPlaceholders[] = {"", "?", "*", "-1", "None"};
      const bool is_named = !std::ranges::contains(kPlaceholders, dim.dim_param());
      type.shape->push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value()
                            : is_named ? arena_.symbols().Named(dim.dim_param())
                                       : arena_.symbols().Anonymous());
    }
    return type;
  }

  Value Define(std::string_view name, Value value) {
    Require(scopes_.back().values.try_emplace(name, value).second, "the name '{}' is defined twice",
            name);
    value->name = name;
    return value;
  }

  Value Lookup(std::string_view name) const {
    for (const Scope& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.values.find(name); found != scope.values.end())
        return found->second;
    }
    Refuse(Code::kInvalidGraph,
           "'{}' is not defined before it is used; sort the model's nodes topologically", name);
  }

  Value AddMainInput(const Type& type, const onnx::ValueInfoProto* declaration,
                     const onnx::TensorProto* initializer) {
    OnnxSource::Input& input = source_.inputs.emplace_back(declaration, initializer);
    if (initializer != nullptr && IsPlain(*initializer)) {
      input.elements = ReadOnnxTensor(*initializer, file_);
    } else if (initializer != nullptr &&
               initializer->data_location() == onnx::TensorProto::EXTERNAL) {
      const Bytes bytes = ExternalBytes(*initializer, file_);
      input.elements.emplace(bytes, DType::kUInt8, Ints{std::ssize(bytes.view)});
    }
    Block& main = *scopes_.front().block;
    return main.inputs.emplace_back(arena_.NewValue({type}, &main));
  }

  Value ReadConstant(const onnx::TensorProto& tensor) {
    if (IsPlain(tensor)) return arena_.NewConstant(ReadOnnxTensor(tensor, file_));
    return AddMainInput({.shape = Dims(tensor.dims().begin(), tensor.dims().end())}, nullptr,
                        &tensor);
  }

  void ReadInputs(const onnx::GraphProto& graph, Block& block) {
    constexpr int kFirstIrWithOverrides = 4;
    absl::flat_hash_map<std::string_view, const onnx::TensorProto*> initializers;
    for (const onnx::TensorProto& tensor : graph.initializer())
      initializers[tensor.name()] = &tensor;
    const bool is_main = scopes_.size() == 1;
    for (const onnx::ValueInfoProto& input : graph.input()) {
      const auto found = initializers.find(input.name());
      const onnx::TensorProto* initializer = found == initializers.end() ? nullptr : found->second;
      if (initializer != nullptr &&
          (!is_main || source_.model.ir_version() < kFirstIrWithOverrides))
        continue;
      if (initializer != nullptr) initializers.erase(found);
      const Type type = ReadType(input.type());
      Define(input.name(), is_main ? AddMainInput(type, &input, initializer)
                                   : block.inputs.emplace_back(arena_.NewValue({type}, &block)));
    }
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      if (initializers.contains(tensor.name())) Define(tensor.name(), ReadConstant(tensor));
    }
  }

  Block* ReadBlock(onnx::GraphProto& graph) {
    if (scopes_.size() > kMaxBlockDepth)
      Refuse(Code::kLimitExceeded, "graphs are nested over {} deep", kMaxBlockDepth);
    if (graph.sparse_initializer_size() > 0)
      Refuse("sparse initializers are not supported; make them dense");
    Block& block = arena_.NewBlock();
    Scope& scope = scopes_.emplace_back(&block);
    for (const auto* infos : {&graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& info : *infos) scope.declared[info.name()] = &info.type();
    }
    ReadInputs(graph, block);
    for (onnx::NodeProto& node : *graph.mutable_node()) ReadNode(node, block);
    for (const onnx::ValueInfoProto& output : graph.output())
      block.outputs.push_back(Lookup(output.name()));
    scopes_.pop_back();
    return &block;
  }

  Argument ReadAttribute(onnx::AttributeProto& attribute) {
    using Proto = onnx::AttributeProto;
    if (!attribute.ref_attr_name().empty()) return AttributeReference{attribute.ref_attr_name()};
    switch (attribute.type()) {
      case Proto::INT:
        return attribute.i();
      case Proto::FLOAT:
        return double{attribute.f()};
      case Proto::STRING:
        return std::string_view(attribute.s());
      case Proto::GRAPH:
        return ReadBlock(*attribute.mutable_g());
      case Proto::INTS:
        return Argument::List(attribute.ints().begin(), attribute.ints().end());
      case Proto::FLOATS:
        return std::ranges::to<Argument::List>(
            attribute.floats() | std::views::transform([](double item) { return item; }));
      case Proto::STRINGS:
        return std::ranges::to<Argument::List>(
            attribute.strings() |
            std::views::transform([](std::string_view item) { return item; }));
      case Proto::TENSOR:
        if (IsPlain(attribute.t())) return ReadConstant(attribute.t());
        [[fallthrough]];
      default:
        return Opaque{"a type, or a sparse, string or sub-byte tensor"};
    }
  }

  // A node of another domain is copied as it is, so it must be whole.
  void PrepareForeign(onnx::NodeProto& node) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g() || attribute.graphs_size() > 0)
        Refuse("{}::{} has a subgraph, which is supported in the default domain alone",
               node.domain(), node.op_type());
      const auto is_external = [](const onnx::TensorProto& tensor) {
        return tensor.data_location() == onnx::TensorProto::EXTERNAL;
      };
      const auto is_partly_external = [&](const onnx::SparseTensorProto& tensor) {
        return is_external(tensor.values()) || is_external(tensor.indices());
      };
      if (std::ranges::any_of(attribute.tensors(), is_external) ||
          is_partly_external(attribute.sparse_tensor()) ||
          std::ranges::any_of(attribute.sparse_tensors(), is_partly_external))
        Refuse(
            "the attribute '{}' has a list or a sparse tensor in external data; save it in the "
            "model",
            attribute.name());
      if (!is_external(attribute.t())) continue;
      onnx::TensorProto& tensor = *attribute.mutable_t();
      const std::string_view bytes = ExternalBytes(tensor, file_).view;
      Checkpoint(std::ssize(bytes));
      NoteRead(bytes);
      tensor.set_raw_data(bytes);
      tensor.clear_data_location();
      tensor.clear_external_data();
    }
  }

  int VersionOf(std::string_view domain) const {
    return static_cast<int>(versions_.contains(domain) ? versions_.at(domain) : 1);
  }

  Target TargetOf(const onnx::NodeProto& node) const {
    if (node.domain() == kExperimentalDomain && node.op_type() == "Im2Col")
      return {.domain = kExperimentalDomain, .name = node.op_type(), .opset = opset_};
    if (!IsDefaultDomain(node.domain()))
      return {node.domain(), node.op_type(), node.overload(), VersionOf(node.domain()), true};
    if (opset_ < kMinSourceOpset &&
        FindSchema(node.op_type(), opset_) != FindSchema(node.op_type(), kMinSourceOpset)) {
      Refuse(Code::kUnsupportedFormat,
             "the model's {} is of opset {}, and opsmith reads {} to {}; export it at one of those",
             node.op_type(), opset_, kMinSourceOpset, kMaxOpset);
    }
    const bool is_experimental = std::ranges::contains(kExperimental, node.op_type()) &&
                                 FindSchema(node.op_type(), opset_) == nullptr;
    return {.domain = is_experimental ? kExperimentalDomain : kOnnxDomain,
            .name = node.op_type(),
            .opset = opset_};
  }

  void ReadNode(onnx::NodeProto& source, Block& block) {
    const Target* target = arena_.Keep(TargetOf(source));
    if (!target->is_foreign && target->name == "Constant" && source.attribute_size() == 1 &&
        source.attribute(0).has_t() && source.output_size() == 1) {
      Define(source.output(0), ReadConstant(source.attribute(0).t()));
      return;
    }
    Node& node = arena_.NewNode(
        block, is_function_ ? nullptr
                            : arena_.Keep(Origin{arena_.Keep(ToString(*target)), source.name()}));
    node.target = target;
    source_.nodes[node.origin] = &source;
    for (const std::string& input : source.input())
      node.attributes.push_back({"", input.empty() ? Value() : Lookup(input)});
    if (target->is_foreign) PrepareForeign(source);
    for (onnx::AttributeProto& attribute : *source.mutable_attribute()) {
      Require(!attribute.name().empty(), "an attribute of {} has no name", source.op_type());
      node.attributes.push_back({attribute.name(), ReadAttribute(attribute), true});
    }
    for (const std::string& name : source.output()) {
      // Only for another domain's results is a declaration all that there is to go by.
      const auto declared = scopes_.back().declared.find(name);
      const bool is_declared = target->is_foreign && declared != scopes_.back().declared.end();
      node.outputs.push_back(
          name.empty()
              ? Value()
              : Define(name, arena_.NewValue({is_declared ? ReadType(*declared->second) : Type()},
                                             &block)));
    }
    const OnnxSchema* schema =
        target->domain == kOnnxDomain ? FindSchema(target->name, opset_) : nullptr;
    const Argument* trains = Find(node.attributes, "training_mode");
    const bool outputs_are_optional = schema != nullptr && schema->outputs.back().optional &&
                                      (trains == nullptr || *trains == Argument(0));
    while (outputs_are_optional && node.outputs.size() > 1 && !node.outputs.back())
      node.outputs.pop_back();
  }

  const SourceFile& file_;
  OnnxSource& source_;
  Arena& arena_;
  Versions versions_;
  int opset_;
  bool is_function_ = false;
  std::deque<Scope> scopes_;
};

}  // namespace

// Those without a declaration have no dtype in the IR, and no pass drops or moves them.
std::vector<const OnnxSource::Input*> SourceInputs(const Graph& graph) {
  std::vector<const OnnxSource::Input*> sources(graph.body->inputs.size());
  if (graph.onnx == nullptr) return sources;
  absl::flat_hash_map<std::string_view, const OnnxSource::Input*> declared;
  std::vector<const OnnxSource::Input*> undeclared;
  for (const OnnxSource::Input& input : graph.onnx->inputs) {
    if (input.declaration == nullptr) {
      undeclared.push_back(&input);
    } else {
      declared[input.declaration->name()] = &input;
    }
  }
  for (size_t next = 0; const auto [source, input] : std::views::zip(sources, graph.body->inputs)) {
    if (const auto found = declared.find(input->name); found != declared.end()) {
      source = found->second;
    } else if (input.dtype() == DType::kUnknown) {
      source = undeclared.at(next++);
    }
  }
  return sources;
}

UserRule ReadOnnxFunction(onnx::FunctionProto& function, OnnxSource& storage, Arena& arena) {
  Require(std::ranges::any_of(function.opset_import(), IsDefaultDomain,
                              &onnx::OperatorSetIdProto::domain),
          R"(it does not say which opset it is written in; add opset_import: ["": N])");
  *storage.model.mutable_opset_import() = function.opset_import();
  onnx::GraphProto& graph = *storage.model.mutable_graph();
  graph.mutable_node()->Swap(function.mutable_node());
  graph.mutable_value_info()->Swap(function.mutable_value_info());
  for (const std::string& name : function.input()) graph.add_input()->set_name(name);
  for (const std::string& name : function.output()) graph.add_output()->set_name(name);
  return Reader({}, storage, arena).ReadFunction(function);
}

Graph ReadOnnx(const SourceFile& file, OnnxSource& storage, Arena& arena) {
  // A file that was cut between two fields still parses, but lacks its graph or the opsets after
  // it.
  onnx::ModelProto& model = storage.model;
  RequireIntactModel(ParseMessage(WithoutLargeTensors(file.bytes), model) && model.has_graph() &&
                     !model.opset_import().empty());
  if (model.training_info_size() > 0 || model.configuration_size() > 0) {
    Refuse(
        "the model has training or multi-device information, which is not supported; export it for "
        "inference on one device");
  }
  InlineFunctions(model);
  return Reader(file, storage, arena).Read();
}

}  // namespace opsmith

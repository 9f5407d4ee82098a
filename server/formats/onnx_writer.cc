// Protobuf lets a field follow the rest of its message, so large weights are framed by hand and
// appended to the serialized graph.

#include "formats/onnx_writer.h"

#include <google/protobuf/arena.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/refusal.h"
#include "formats/onnx_check.h"
#include "formats/onnx_model.h"
#include "formats/onnx_tensors.h"
#include "formats/wire_format.h"

namespace opsmith {
namespace {

void AppendExternal(onnx::TensorProto& proto, const Tensor& tensor, std::string_view location,
                    SplicedFile& data) {
  constexpr int64_t kPageBytes = 4096;  // Lets a runtime map the weight.
  data.Append(std::string((kPageBytes - (data.size() % kPageBytes)) % kPageBytes, '\0'));
  PointToExternalData(location, data.size(), tensor.byte_size(), proto);
  data.Append(tensor);
}

OnnxFiles Splice(const std::string& head, const std::string& graph,
                 const std::vector<LargeWeight>& weights, std::string_view external_name) {
  OnnxFiles files;
  std::vector<std::string> frames;
  uint64_t graph_bytes = graph.size();
  for (auto [proto, tensor] : weights) {
    if (!external_name.empty()) AppendExternal(proto, *tensor, external_name, files.external_data);
    std::string frame = proto.SerializeAsString();
    const uint64_t inline_bytes = external_name.empty() ? tensor->byte_size() : 0;
    if (external_name.empty())
      frame += FieldHeader(onnx::TensorProto::kRawDataFieldNumber, inline_bytes);
    frames.push_back(
        FieldHeader(onnx::GraphProto::kInitializerFieldNumber, frame.size() + inline_bytes) +
        frame);
    graph_bytes += frames.back().size() + inline_bytes;
  }
  files.model.Append(head + FieldHeader(onnx::ModelProto::kGraphFieldNumber, graph_bytes) + graph);
  for (size_t i = 0; i < weights.size(); ++i) {
    files.model.Append(std::move(frames[i]));
    if (external_name.empty()) files.model.Append(*weights[i].elements);
  }
  return files;
}

void CountNodes(const onnx::GraphProto& graph, std::map<std::string, int64_t>& counts) {
  for (const onnx::NodeProto& node : graph.node()) {
    ++counts[node.domain().empty() ? node.op_type()
                                   : absl::StrCat(node.domain(), "::", node.op_type())];
    for (const onnx::AttributeProto& attribute : node.attribute())
      CountNodes(attribute.g(), counts);
  }
}

}  // namespace

OnnxFiles WriteOnnx(const Graph& graph, const WriteOptions& options) {
  google::protobuf::Arena messages;
  auto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&messages);
  const int ir_version = options.ir_version.value_or(IrVersionOf(options.opset));
  if (ir_version < IrVersionOf(options.opset) || ir_version > onnx::IR_VERSION) {
    Refuse(Code::kInvalidOption,
           "IR version {} does not go with opset {}; choose one from {} to {}", ir_version,
           options.opset, IrVersionOf(options.opset), int{onnx::IR_VERSION});
  }
  const std::vector<LargeWeight> weights =
      BuildOnnxModel(graph, options.opset, ir_version, options.labels, model);
  const std::string graph_bytes = model.graph().SerializeAsString();
  onnx::GraphProto* body = model.unsafe_arena_release_graph();
  const std::string head = model.SerializeAsString();
  model.unsafe_arena_set_allocated_graph(body);
  DeclareAsInputs(weights, model);
  try {
    CheckOnnxModel(model);
  } catch (const std::runtime_error& error) {
    const std::string reason =
        absl::StrJoin(absl::StrSplit(error.what(), '\n', absl::SkipWhitespace()), " ");
    // Only the checker knows the element types that the IR passes through unseen, such as int4.
    if (!graph.is_validated && reason.contains("has unsupported type"))
      Refuse(Code::kNotInOpset, "at opset {}, an operator does not take its type: {}",
             options.opset, reason);
    Require(graph.is_validated, "at opset {}, the ONNX checker rejects the graph: {}",
            options.opset, reason);
    Expect(false, "the ONNX checker rejects the result: {}", reason);
  }

  int64_t weight_bytes = 0;
  for (const LargeWeight& weight : weights) weight_bytes += weight.elements->byte_size();
  if (weight_bytes > kMaxTensorBytes)
    Refuse(Code::kLimitExceeded, "the weights take over {} bytes", kMaxTensorBytes);
  OnnxFiles files = Splice(head, graph_bytes, weights, "");
  const bool is_too_large = files.model.size() > options.max_model_bytes;
  if (is_too_large && options.external_data == ExternalData::kNever) {
    Refuse(Code::kLimitExceeded,
           "the model takes {} bytes, over the {} that fit in one file; allow external data",
           files.model.size(), options.max_model_bytes);
  }
  if ((is_too_large || options.external_data == ExternalData::kAlways) &&
      !options.external_data_name.empty()) {
    files = Splice(head, graph_bytes, weights, options.external_data_name);
  }
  if (files.model.size() > options.max_model_bytes) {
    Refuse(Code::kLimitExceeded,
           "the model takes {} bytes, over the {} that fit in one message; write external data, "
           "with the CLI or ConvertStream",
           files.model.size(), options.max_model_bytes);
  }
  for (const onnx::TensorProto& small : body->initializer())
    weight_bytes += std::ssize(small.raw_data());
  files.ir_version = static_cast<int>(model.ir_version());
  CountNodes(*body, files.node_counts);
  files.weight_bytes = weight_bytes;
  return files;
}

std::string WithDataLocation(std::string_view model_bytes, std::string_view location) {
  onnx::ModelProto model;
  Require(model.ParseFromString(model_bytes), "the converted model does not parse");
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    for (onnx::StringStringEntryProto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(location);
    }
  }
  return model.SerializeAsString();
}

}  // namespace opsmith

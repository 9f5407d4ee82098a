#include "formats/onnx_framing.h"

#include "base/limits.h"
#include "base/refusal.h"
#include "formats/onnx_tensors.h"
#include "formats/wire_format.h"
#include "ir/graph.h"

namespace opsmith {
namespace {

enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kTensor };

// The fields on the way from a model to its tensors.
std::optional<Message> Inner(Message outer, int field) {
  using enum Message;
  if (outer == kModel && field == onnx::ModelProto::kGraphFieldNumber) return kGraph;
  if (outer == kGraph && field == onnx::GraphProto::kInitializerFieldNumber) return kTensor;
  if (outer == kGraph && field == onnx::GraphProto::kNodeFieldNumber) return kNode;
  if (outer == kNode && field == onnx::NodeProto::kAttributeFieldNumber) return kAttribute;
  if (outer == kAttribute && field == onnx::AttributeProto::kTFieldNumber) return kTensor;
  if (outer == kAttribute && field == onnx::AttributeProto::kGFieldNumber) return kGraph;
  return std::nullopt;
}

// Packed floats lie as raw data does.
bool HoldsElements(const WireField& field) {
  return field.number == onnx::TensorProto::kRawDataFieldNumber ||
         field.number == onnx::TensorProto::kFloatDataFieldNumber;
}

// Protobuf lets a field come in several records.
bool IsInOnePiece(std::string_view tensor) {
  int pieces = 0;
  return ForEachField(tensor,
                      [&](const WireField& field) { pieces += HoldsElements(field) ? 1 : 0; }) &&
         pieces == 1;
}

std::string Strip(std::string_view bytes, Message message, const char* file_start, int depth,
                  int64_t& node_count) {
  constexpr uint32_t kSmallBytes = 1024;
  if (depth > 3 * (kMaxBlockDepth + 2))
    Refuse(Code::kLimitExceeded, "graphs are nested over {} deep", kMaxBlockDepth);
  std::string kept;
  onnx::TensorProto reference;
  const bool is_cut = message == Message::kTensor && IsInOnePiece(bytes);
  RequireIntactModel(ForEachField(bytes, [&](const WireField& field) {
    const size_t size = field.content.size();
    if (Inner(message, field.number) == Message::kNode) CheckNodeCount(++node_count);
    if (size > kSmallBytes && is_cut && HoldsElements(field)) {
      PointToExternalData("", field.content.data() - file_start, size, reference);
      reference.add_external_data()->set_key(kInModelFile);
    } else if (const std::optional<Message> inner = Inner(message, field.number);
               size > kSmallBytes && inner) {
      const std::string stripped = Strip(field.content, *inner, file_start, depth + 1, node_count);
      kept.append(FieldHeader(field.number, stripped.size())).append(stripped);
    } else {
      kept += field.Read();
    }
  }));
  return kept + reference.SerializeAsString();
}

}  // namespace

void RequireIntactModel(bool intact) {
  if (!intact)
    Refuse(Code::kDamagedFile, "the ONNX file is truncated or damaged; copy or export it again");
}

bool HasFieldsOfModel(std::string_view file) {
  bool has_version = false;
  bool has_graph = false;
  return ForEachField(file,
                      [&](const WireField& field) {
                        has_version |= field.number == onnx::ModelProto::kIrVersionFieldNumber &&
                                       !field.is_delimited;
                        has_graph |= field.number == onnx::ModelProto::kGraphFieldNumber &&
                                     field.is_delimited;
                      }) &&
         has_version && has_graph;
}

std::string WithoutLargeTensors(std::string_view file) {
  if (std::ssize(file) > kMaxMessageBytes) {
    Refuse(Code::kLimitExceeded,
           "an ONNX file cannot be over 2 GiB; save the model with external data");
  }
  int64_t node_count = 0;
  return Strip(file, Message::kModel, file.data(), 0, node_count);
}

}  // namespace opsmith

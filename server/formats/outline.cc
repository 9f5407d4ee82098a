#include "formats/outline.h"

#include <algorithm>
#include <map>

#include "base/byte_ranges.h"
#include "base/refusal.h"
#include "formats/archive.h"
#include "formats/native_graph.h"
#include "formats/onnx_framing.h"
#include "formats/onnx_tensors.h"

namespace opsmith {
namespace {

// The engine reads the likes of biases and BatchNorm's statistics, so these go without being asked.
constexpr size_t kLargestSentWeight = 16 << 10;

using Views = std::vector<std::string_view>;

// Torch names a storage by a bare number or word, and all else with an extension.
void AddArchiveWeights(std::string_view file, bool is_nested, Views& weights) {
  constexpr size_t kSearchedTail = 4096;  // Where miniz looks for the directory.
  Archive archive(file);
  const std::string_view body = file.substr(0, file.size() - std::min(file.size(), kSearchedTail));
  for (const std::string_view name : archive.Names()) {
    if (archive.StoredSize(name) <= kLargestSentWeight) continue;
    try {
      const std::string_view entry = archive.ReadUnchecked(name).view;
      if (!name.substr(name.rfind('/') + 1).contains('.')) {
        const size_t offset = entry.data() - file.data();
        weights.push_back(body.substr(std::min(offset, body.size()), entry.size()));
      } else if (!is_nested && entry.starts_with(Archive::kSignature)) {
        AddArchiveWeights(entry, true, weights);
      }
    } catch (const Refusal&) {
      continue;  // Whether this entry matters is for the engine to say.
    }
  }
}

using TensorVisitor = absl::FunctionRef<void(const onnx::TensorProto&)>;

void VisitTensors(const onnx::GraphProto& graph, TensorVisitor visit);

void VisitTensors(const onnx::NodeProto& node, TensorVisitor visit) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    visit(attribute.t());
    if (attribute.has_g()) VisitTensors(attribute.g(), visit);
  }
}

void VisitTensors(const onnx::GraphProto& graph, TensorVisitor visit) {
  std::ranges::for_each(graph.initializer(), visit);
  for (const onnx::NodeProto& node : graph.node()) VisitTensors(node, visit);
}

void OutlineOnnx(const SourceFile& file, Outline& outline, Views& weights) {
  onnx::ModelProto model;
  if (!model.ParseFromString(WithoutLargeTensors(file.bytes))) return;
  std::map<std::string, ByteRanges, std::less<>> small_weights;
  std::map<std::string, std::string_view, std::less<>> opened;
  const auto visit = [&](const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    std::string location;
    const auto open = [&](std::string_view name) {
      location = name;
      const auto [found, is_new] = opened.try_emplace(location);
      if (is_new) found->second = file.open_external(name).view;
      return Bytes{.view = found->second};
    };
    const std::string_view bytes = ExternalBytes(tensor, {file.bytes, open}).view;
    if (location.empty()) {
      weights.push_back(bytes);
    } else if (bytes.size() <= kLargestSentWeight) {
      small_weights[location].Add(RangeWithin(opened[location], bytes).value());
    }
  };
  VisitTensors(model.graph(), visit);
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::NodeProto& node : function.node()) VisitTensors(node, visit);
  }
  // Two spellings of one file's name share its bytes, which then go under the first one's number.
  std::map<const char*, ByteRanges> parts;
  for (const auto& [location, bytes] : opened) {
    outline.locations.push_back(location);
    outline.files.push_back(bytes);
    for (const ByteRange range : small_weights[location].All()) parts[bytes.data()].Add(range);
  }
  for (const auto& [start, ranges] : parts) {
    for (const ByteRange range : ranges.All())
      outline.parts.emplace_back(start + range.offset, range.length);
  }
}

}  // namespace

Outline OutlineOf(const SourceFile& file) {
  Outline outline = {.files = {file.bytes}};
  Views weights;
  const SourceFormat format = FormatOf(file.bytes);
  if (format == SourceFormat::kArchive) AddArchiveWeights(file.bytes, false, weights);
  if (format == SourceFormat::kOnnx) OutlineOnnx(file, outline, weights);
  if (format == SourceFormat::kBinaryGraph) WithoutRawData(file.bytes, weights);
  ByteRanges left_out;
  for (const std::string_view weight : weights) {
    if (weight.size() > kLargestSentWeight) left_out.Add(RangeWithin(file.bytes, weight).value());
  }
  for (const ByteRange range : left_out.Gaps({0, std::ssize(file.bytes)}))
    outline.parts.push_back(file.bytes.substr(range.offset, range.length));
  return outline;
}

}  // namespace opsmith

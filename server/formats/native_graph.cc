#include "formats/native_graph.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/text.h"
#include "opsmith/v1/graph.pb.h"
#include "utf8_validity.h"

namespace opsmith {
namespace {

constexpr int kFormatVersion = 1;

// Skipping what a later release added could change the model's meaning.
void RefuseUnknownFields(const google::protobuf::Message& message) {
  const google::protobuf::UnknownFieldSet& unknown =
      message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty()) return;
  Refuse(Code::kUnsupportedFormat, "{} has the unknown field {}; upgrade opsmith",
         message.GetTypeName(), unknown.field(0).number());
}

Tensor ReadTensor(const v1::Tensor& source, std::string_view raw_data = {}) {
  if (raw_data.empty()) raw_data = source.raw_data();
  RefuseUnknownFields(source);
  const DType dtype = ParseDType(source.dtype());
  const Ints shape(source.shape().begin(), source.shape().end());
  Require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }),
          "the tensor '{}' has a negative size", source.name());
  const int64_t count = Product(ToDims(shape)).constant();
  const std::initializer_list<bool> forms = {!raw_data.empty(), !source.floats().empty(),
                                             !source.ints().empty()};
  Require(std::ranges::count(forms, true) <= 1,
          "the tensor '{}' may have only one of floats, ints and raw_data", source.name());
  if (!raw_data.empty()) {
    Require(std::ssize(raw_data) == CheckedProduct(count, ByteSize(dtype)),
            "the tensor '{}' needs {} bytes of raw_data, not {}", source.name(),
            count * ByteSize(dtype), raw_data.size());
    return {{.view = raw_data}, dtype, shape};
  }
  const int64_t given = source.floats_size() + source.ints_size();
  Require(given == count, "the tensor '{}' needs {} elements for its shape, not {}", source.name(),
          count, given);
  if (!source.floats().empty()) {
    Require(IsFloat(dtype), "the tensor '{}' is {}, so it takes ints, not floats", source.name(),
            Name(dtype));
    return Tensor::Of(dtype, shape, std::vector(source.floats().begin(), source.floats().end()));
  }
  const std::vector elements(source.ints().begin(), source.ints().end());
  Tensor tensor = Tensor::Of(dtype, shape, elements);
  Require(IsFloat(dtype) || tensor.Read<int64_t>() == elements,
          "an element of the tensor '{}' does not fit {}", source.name(), Name(dtype));
  return tensor;
}

class NativeReader {
 public:
  NativeReader(const v1::Graph& source, Arena& arena) : source_(source), arena_(arena) {}

  Graph Read(std::span<const std::string_view> raw_data) {
    Graph graph = {.name = source_.name().empty() ? "model" : std::string_view(source_.name()),
                   .is_validated = false};
    for (const v1::Tensor& constant : source_.constants()) {
      Tensor tensor = ReadTensor(constant, raw_data.empty() ? "" : raw_data[graph.weights.size()]);
      Define(constant.name(), graph.weights.emplace_back(arena_.NewConstant(std::move(tensor))));
    }
    graph.body = ReadBlock(source_);
    graph.output_names.assign(source_.outputs().begin(), source_.outputs().end());
    return graph;
  }

 private:
  void Define(std::string_view name, Value value) {
    Require(!name.empty() && utf8_range::IsStructurallyValid(name),
            "each input and constant needs a name, in UTF-8");
    Require(values_.try_emplace(name, value).second,
            "the name '{}' is defined twice; give each value its own", name);
    value->name = defined_.emplace_back(name);
  }

  Value Lookup(std::string_view name) const {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    const std::vector<std::string> names(defined_.begin(), defined_.end());
    Refuse(Code::kInvalidGraph, "'{}' is not defined before it is used{}", name,
           NearestNames(name, names));
  }

  Type ReadType(const v1::Input& input) {
    RefuseUnknownFields(input);
    Dims shape;
    for (const v1::Dimension& dimension : input.shape()) {
      RefuseUnknownFields(dimension);
      Require(dimension.size() >= 0,
              "the input '{}' has a negative size; use a symbol for a size that varies",
              input.name());
      shape.push_back(dimension.has_size()         ? dimension.size()
                      : dimension.symbol().empty() ? arena_.symbols().Anonymous()
                                                   : arena_.symbols().Named(dimension.symbol()));
    }
    return {ParseDType(input.dtype()), shape};
  }

  template <typename Source>
  Block* ReadBlock(const Source& source) {
    RefuseUnknownFields(source);
    if (++depth_ > kMaxBlockDepth)
      Refuse(Code::kLimitExceeded, "blocks are nested over {} deep", kMaxBlockDepth);
    const size_t outer_names = defined_.size();
    Block& block = arena_.NewBlock();
    for (const v1::Input& input : source.inputs())
      Define(input.name(), block.inputs.emplace_back(arena_.NewValue({ReadType(input)}, &block)));
    for (const v1::Node& node : source.nodes()) ReadNode(node, block);
    for (const std::string& output : source.outputs()) block.outputs.push_back(Lookup(output));
    for (; defined_.size() > outer_names; defined_.pop_back()) values_.erase(defined_.back());
    --depth_;
    return &block;
  }

  void ReadNode(const v1::Node& source, Block& block) {
    RefuseUnknownFields(source);
    Target target = ParseTarget(source.op());
    target.opset = source.opset() != 0 ? source.opset() : source_.opset();
    Require(!target.name.empty(), "a node has no op");
    if (target.domain == kOnnxDomain) {
      if (!target.overload.empty())
        target.name = std::string_view(source.op()).substr(target.name.data() - source.op().data());
      Require(target.opset >= kMinOpset && target.opset <= kMaxOpset,
              "the node {} needs an opset from {} to {} that says how it is spelled; set `opset` "
              "on the graph",
              source.op(), kMinOpset, kMaxOpset);
    }
    Node& node = arena_.NewNode(block, arena_.Keep(Origin{arena_.Keep(ToString(target)),
                                                          source.scope(), source.source_line()}));
    node.target = arena_.Keep(target);
    for (const v1::Argument& input : source.inputs()) {
      Require(input.name().empty(),
              "an input of {} has the name '{}'; a value is referred to by `ref`", source.op(),
              input.name());
      node.attributes.push_back({"", ReadArgument(input)});
    }
    for (const v1::Argument& attribute : source.attributes()) {
      Require(!attribute.name().empty(), "an attribute of {} has no name", source.op());
      node.attributes.push_back({attribute.name(), ReadArgument(attribute), true});
    }
    for (const std::string& name : source.outputs()) {
      node.outputs.push_back(name.empty() ? Value() : arena_.NewValue({}, &block));
      if (!name.empty()) Define(name, node.outputs.back());
    }
  }

  Argument ReadArgument(const v1::Argument& source) {
    RefuseUnknownFields(source);
    const auto list = [](const auto& items, const auto& read) {
      return Argument(items | std::views::transform(read) | std::ranges::to<Argument::List>());
    };
    std::vector<Argument> given;
    if (source.has_ref()) given.emplace_back(Lookup(source.ref()));
    if (source.has_integer()) given.emplace_back(source.integer());
    if (source.has_real()) given.emplace_back(source.real());
    if (source.has_boolean()) given.emplace_back(source.boolean());
    if (source.has_text()) given.emplace_back(std::string_view(source.text()));
    if (source.has_tensor()) given.emplace_back(arena_.NewConstant(ReadTensor(source.tensor())));
    if (source.has_block()) given.emplace_back(ReadBlock(source.block()));
    RefuseUnknownFields(source.list());
    if (source.has_list())
      given.push_back(list(source.list().items(),
                           [this](const v1::Argument& item) { return ReadArgument(item); }));
    if (!source.refs().empty())
      given.push_back(
          list(source.refs(), [this](const std::string& name) { return Lookup(name); }));
    if (!source.ints().empty()) given.push_back(list(source.ints(), std::identity()));
    if (!source.floats().empty()) given.push_back(list(source.floats(), std::identity()));
    Require(given.size() <= 1, "an argument is both {} and {}; give each argument its own braces",
            given.empty() ? "" : given.front().Kind(), given.empty() ? "" : given.back().Kind());
    return given.empty() ? Argument() : given.front();
  }

  const v1::Graph& source_;
  Arena& arena_;
  absl::flat_hash_map<std::string_view, Value> values_;
  std::vector<std::string_view> defined_;  // The names in scope, outermost first.
  int depth_ = 0;
};

}  // namespace

Graph ReadNativeGraph(const v1::Graph& source, Arena& arena,
                      std::span<const std::string_view> raw_data) {
  if (source.format_version() < 0 || source.format_version() > kFormatVersion) {
    Refuse(Code::kUnsupportedFormat,
           "the graph has format version {}, and this opsmith reads up to {}; upgrade opsmith",
           source.format_version(), kFormatVersion);
  }
  return NativeReader(source, arena).Read(raw_data);
}

}  // namespace opsmith

#include "formats/exported_graph.h"

#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "formats/torch_origin.h"

namespace opsmith {
namespace {

Target TargetOf(std::string_view text) {
  if (absl::ConsumePrefix(&text, "torch._higher_order_ops.wrap.")) return {"higher_order", text};
  if (absl::ConsumePrefix(&text, "torch.ops.")) {
    const std::pair<std::string_view, std::string_view> outer =
        absl::StrSplit(text, absl::MaxSplits('.', 1));
    const std::pair<std::string_view, std::string_view> inner =
        absl::StrSplit(outer.second, absl::MaxSplits('.', 1));
    // Torch's `onnx` operators are not ONNX's.
    return {outer.first == kOnnxDomain ? "torch.onnx" : outer.first, inner.first, inner.second};
  }
  absl::ConsumePrefix(&text, "_");  // Of `_operator`.
  const size_t dot = text.rfind('.');
  return {text.substr(0, dot), text.substr(dot + 1)};
}

// The kind of the items, for a kind of list.
std::optional<std::string_view> ItemKind(std::string_view kind) {
  if (kind == "as_nested_tensors") return "as_tensors";
  if (kind == "as_int_lists") return "as_ints";
  if (kind == "as_float_lists") return "as_floats";
  return absl::ConsumeSuffix(&kind, "s") ? std::optional(kind) : std::nullopt;
}

}  // namespace

Argument ExportedDType(int64_t number) {
  // Torch's own numbers are one lower, but for these.
  constexpr std::pair<int64_t, int64_t> kMoved[] = {{13, 15}, {28, 27}, {34, 28}, {35, 29}};
  for (const auto& [exported, own] : kMoved) {
    if (number == exported) return TorchDType(own);
  }
  return TorchDType(number > 0 && number < kMoved[0].first ? number - 1 : -1);
}

ExportedGraphReader::ExportedGraphReader(Json graph, SizeExpressions& sizes, Arena& arena,
                                         int depth)
    : graph_(graph), sizes_(sizes), arena_(arena), depth_(depth), block_(arena.NewBlock()) {
  if (depth > kMaxBlockDepth)
    Refuse(Code::kLimitExceeded, "graphs are nested over {} deep", kMaxBlockDepth);
  for (const std::string_view table : {"tensor_values", "sym_int_values"}) {
    for (const Json annotation : graph[table].Members())
      annotations_.emplace(annotation.key(), annotation);
  }
}

Dim ExportedGraphReader::ReadSize(Json size) {
  const Json content = size.Union();
  return content.key() == "as_int" ? content.Int() : sizes_.Parse(content["expr_str"].Text());
}

Dims ExportedGraphReader::ReadSizes(Json sizes) {
  Dims dims;
  for (const Json size : sizes.Items()) dims.push_back(ReadSize(size));
  if (dims.size() > kMaxRank) Refuse(Code::kLimitExceeded, "a tensor has over {} axes", kMaxRank);
  return dims;
}

// A tensor that is sparse, or of a dtype that opsmith lacks, stays untyped. No rule gives one.
void ExportedGraphReader::Annotate(Value tensor, Json meta) {
  constexpr int64_t kStrided = 7;
  const Argument dtype = ExportedDType(meta["dtype"].Int());
  if (dtype.Is<Opaque>() || meta["layout"].Int() != kStrided) return;
  const auto* complex = dtype.If<ComplexDType>();
  Type type = {complex != nullptr ? complex->part : dtype.AsDType(), ReadSizes(meta["sizes"])};
  Layout layout = {ReadSizes(meta["strides"]), ReadSize(meta["storage_offset"]),
                   meta["device"]["type"].Text()};
  if (complex != nullptr) {
    for (Dim& stride : layout.strides) stride = stride * 2;
    layout.strides.push_back(1);
    type.shape->push_back(2);
  }
  tensor->is_complex = complex != nullptr;
  meta["sizes"].Check(std::ranges::none_of(*type.shape, [](Dim dim) { return SurelyLess(dim, 0); }),
                      "a shape");
  if (tensor.constant() != nullptr) {
    meta.Check(!Contradicts(type, tensor.type()), "of the same type as its weight");
  } else {
    tensor->facts.type = type;
  }
  tensor->layout = arena_.Keep(std::move(layout));
}

Value ExportedGraphReader::Define(std::string_view kind, Json reference) {
  const bool is_tensor = kind == "as_tensor";
  const Json name = is_tensor ? reference["name"] : reference.Union();
  if (!is_tensor && name.key() != "as_name") return {};
  const Value value = values_[name.Text()] = arena_.NewValue({}, &block_);
  const auto annotation = annotations_.find(name.Text());
  if (is_tensor) {
    if (depth_ == 0) value->name = name.Text();  // A subgraph's names repeat these.
    if (annotation != annotations_.end()) Annotate(value, annotation->second);
    return value;
  }
  value->is_number = true;
  value->facts.type.dtype = kind == "as_sym_bool" ? DType::kBool : DType::kFloat64;
  if (kind == "as_sym_int") value->facts.type.dtype = DType::kInt64;
  value->facts.type.shape.emplace();
  if (annotation != annotations_.end()) value->facts.contents = Dims{ReadSize(annotation->second)};
  return value;
}

void ExportedGraphReader::DefineResults(Json result, Values& values) {
  const Json content = result.Union();
  const std::optional<std::string_view> item_kind = ItemKind(content.key());
  const std::string_view kind = item_kind.value_or(content.key());
  const auto define = [&](Json reference) {
    values.push_back(kind == "as_tensor" || kind.starts_with("as_sym_") ? Define(kind, reference)
                                                                        : Value());
  };
  if (!item_kind) return define(content);
  for (const Json item : content.Items()) {
    if (kind == "as_optional_tensor") {
      DefineResults(item, values);
    } else {
      define(item);
    }
  }
}

Value ExportedGraphReader::AddInput(Json input) {
  Values defined;
  DefineResults(input, defined);
  input.Check(defined.size() == 1, "one input");
  // A literal in a subgraph's inputs keeps its position.
  return block_.inputs.emplace_back(defined.front() ? defined.front()
                                                    : arena_.NewValue({}, &block_));
}

void ExportedGraphReader::BindWeight(std::string_view name, Value weight) {
  values_[name] = weight;
  if (const auto annotation = annotations_.find(name); annotation != annotations_.end())
    Annotate(weight, annotation->second);
}

Value ExportedGraphReader::Lookup(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end())
    Refuse(Code::kDamagedFile, "the graph uses '{}' before it defines it; export the model again",
           name);
  return found->second;
}

Argument ExportedGraphReader::ReadArgument(Json argument) {
  const Json content = argument.Union();
  return ReadTagged(content.key(), content);
}

Argument ExportedGraphReader::ReadTagged(std::string_view kind, Json content) {
  if (kind == "as_tensor") return Lookup(content["name"].Text());
  if (kind == "as_name") return Lookup(content.Text());
  if (kind == "as_int" && content.is_past_int64()) return Opaque{"an integer of over 63 bits"};
  if (kind == "as_int") return content.Int();
  if (kind == "as_float") return content.Double();
  if (kind == "as_bool") return content.Bool();
  if (kind == "as_string") return content.Text();
  if (kind == "as_none" || kind == "as_device" || kind == "as_layout" || kind == "as_memory_format")
    return {};
  if (kind == "as_graph") return ReadSubgraph(content["graph"]);
  if (kind == "as_complex") return std::complex(content["real"].Double(), content["imag"].Double());
  if (kind == "as_scalar_type") return ExportedDType(content.Int());
  if (const std::optional<std::string_view> item_kind = ItemKind(kind)) {
    Argument::List items;
    for (const Json item : content.Items()) items.push_back(ReadTagged(*item_kind, item));
    return items;
  }
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
    const Json inner = content.Union();
    content.Check(!inner.key().starts_with("as_sym_") && !inner.key().starts_with("as_optional"),
                  "a name or a literal");
    return ReadTagged(inner.key(), inner);
  }
  return Opaque{"a Python object"};
}

Value ExportedGraphReader::ReadResult(Json result) {
  const Argument content = ReadArgument(result);
  if (content.is_none()) return {};
  if (content.Is<Value>()) return content.AsValue();
  if (content.Is<double>())
    return arena_.NewConstant(Tensor::Of<double>(DType::kFloat32, {}, {content.AsDouble()}));
  if (!content.Is<Dim>() && !content.Is<bool>())
    Refuse("the model returns {}, which ONNX cannot; return tensors and numbers only",
           content.Kind());
  return arena_.NewConstant(Tensor::Of<int64_t>(content.Is<bool>() ? DType::kBool : DType::kInt64,
                                                {}, {content.AsInt()}));
}

Block* ExportedGraphReader::ReadSubgraph(Json graph) {
  ExportedGraphReader reader(graph, sizes_, arena_, depth_ + 1);
  for (const Json input : graph["inputs"].Items()) reader.AddInput(input);
  reader.ReadNodes();
  for (const Json output : graph["outputs"].Items()) {
    const Value result = reader.ReadResult(output);
    reader.block_.outputs.push_back(
        result ? result : arena_.NewConstant(Tensor::Of<int64_t>(DType::kBool, {0}, {})));
  }
  return &reader.block_;
}

void ExportedGraphReader::ReadNodes() {
  for (const Json node : graph_["nodes"].Items()) ReadNode(node);
}

void ExportedGraphReader::ReadNode(Json source) {
  constexpr int64_t kPositional = 1;
  // A functional program wraps a call that has side effects, and threads a token through it.
  const bool is_wrapped = source["target"].Text() == "torch.ops.higher_order.with_effects";
  const auto inputs = source["inputs"].Items();
  source.Check(!is_wrapped || inputs.size() >= 2, "a wrapped call");
  const Target* target = arena_.Keep(
      TargetOf((is_wrapped ? inputs[1]["arg"]["as_operator"] : source["target"]).Text()));
  const Json metadata = source["metadata"];
  const auto [line, added] = source_lines_.try_emplace(metadata["stack_trace"].TextOrEmpty());
  if (added) line->second = arena_.Keep(SourceLine(line->first));
  const Origin origin = {arena_.Keep(ToString(*target)),
                         ModulePath(metadata["nn_module_stack"].TextOrEmpty()), line->second};
  Node& node = arena_.NewNode(block_, arena_.Keep(origin));
  node.target = target;
  for (const Json input : inputs | std::views::drop(is_wrapped ? 2 : 0)) {
    const bool is_keyword = input["kind"].is_null() || input["kind"].Int() != kPositional;
    // Python's own functions have no schema to take names from.
    const std::string_view name =
        target->overload.empty() && !is_keyword ? "" : input["name"].Text();
    node.attributes.push_back({name, ReadArgument(input["arg"]), is_keyword});
  }
  for (const Json output : source["outputs"].Items() | std::views::drop(is_wrapped ? 1 : 0))
    DefineResults(output, node.outputs);
  if (node.outputs.size() == 1 && !node.outputs.front()) node.outputs.clear();
}

}  // namespace opsmith

// The IR: SSA with nested blocks. Readers fill it with source nodes; from lowering on, it holds
// ONNX nodes, and blocked nodes in place of whatever was refused.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"
#include "base/limits.h"
#include "ir/argument.h"
#include "ir/object.h"
#include "ir/onnx_schema.h"
#include "ir/polynomial.h"
#include "ir/tensor.h"
#include "ir/value.h"

namespace opsmith {

struct OnnxSource;
struct Script;

// An ONNX operator, in one version of its schema, applied to operands.
struct Call {
  bool Is(std::string_view op) const { return schema != nullptr && schema->name == op; }
  // `ops` has spaces between the names.
  bool IsAnyOf(std::string_view ops) const;
  // Null where omitted.
  Value input(size_t index) const { return index < inputs.size() ? inputs[index] : Value(); }
  // The attribute, else its default, else None.
  const Argument& attribute(std::string_view name) const;
  // Integers that old versions take as the attribute `name` and new ones as the input `index`.
  // No integers when neither is given; no result when they depend on data.
  std::optional<Dims> ListOperand(std::string_view name, size_t index) const;
  // The same, with no result unless they are constant.
  std::optional<Ints> FixedListOperand(std::string_view name, size_t index) const;

  const OnnxSchema* schema = nullptr;
  Values inputs;
  Attributes attributes;
  size_t output_count = 1;
};

// The operator of a source node, as the source names it.
struct Target {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;  // Empty lets the arguments decide.
  int opset = 0;              // The spelling of an ONNX operator, or the version of another domain.
  bool is_foreign = false;    // Of another ONNX domain. Such a node is kept as it is.
};

// One of three kinds. A source node has a `target`, and all its arguments among `attributes`.
// An ONNX node has a `schema` or, if it is foreign, keeps its `target`. A blocked node has neither,
// and stops the conversion if a result needs it; it lacks a `blocker` when it only follows from
// another blocked node.
struct Node : Call {
  bool is_blocked() const { return schema == nullptr && target == nullptr; }

  const Target* target = nullptr;
  const Diagnostic* blocker = nullptr;
  const Origin* origin = nullptr;
  Block* block = nullptr;
  Values outputs;
  bool is_cut = false;  // In a source graph: a copy across the edge of a cut.
};

struct Block {
  Values inputs;
  std::vector<Node*> nodes;
  Values outputs;
};

// An operator that a request defines as a function of ONNX operators.
struct UserRule {
  Target target;
  int since = 0;          // The first opset at which it applies.
  Attributes attributes;  // With their defaults. One without a default is None.
  const Block* body = nullptr;
};

struct Graph {
  Block* body = nullptr;
  std::string_view name;
  std::vector<std::string_view> output_names;
  Values weights;  // In a source graph: the constants that a node may write to.
  std::vector<std::string_view>
      assumptions;           // What the source takes for granted about input sizes.
  bool is_validated = true;  // Whether a framework has already run or checked the source.
  // For an ONNX source, in which a value may be of a type that the IR knows nothing about.
  const OnnxSource* onnx = nullptr;
  int opset = kDefaultOpset;  // The one to convert to unless another is asked for.
  bool keeps_nodes = false;   // Whether a node that the opset admits must stay as it is.
  bool is_resized = false;    // Whether the request has changed the sizes of an input.
  // For a TorchScript source, whose body has only inputs: the code that lowering runs on them.
  const Script* script = nullptr;
};

// Owns everything that the graphs of one conversion point to.
class Arena {
 public:
  Symbols& symbols() { return symbols_; }
  size_t value_count() const { return values_.size(); }

  Value NewValue(Facts facts, Block* block);
  Value NewConstant(Tensor tensor, std::string_view name = {});
  // Appends the node to `block`.
  Node& NewNode(Block& block, const Origin* origin);
  Block& NewBlock() { return blocks_.emplace_back(); }

  std::string_view Keep(std::string text) { return texts_.emplace_back(std::move(text)); }
  const Origin* Keep(Origin origin) { return &origins_.emplace_back(origin); }
  const Target* Keep(Target target) { return &targets_.emplace_back(target); }
  Object* Keep(Object object) { return &objects_.emplace_back(std::move(object)); }
  const Layout* Keep(Layout layout) { return &layouts_.emplace_back(std::move(layout)); }
  const Diagnostic* Keep(Diagnostic blocker) { return &blockers_.emplace_back(std::move(blocker)); }
  // A buffer that text may point into.
  char* KeepBuffer(std::string_view bytes) { return texts_.emplace_back(bytes).data(); }

 private:
  Symbols symbols_;
  std::deque<ValueData> values_;
  std::deque<Node> nodes_;
  std::deque<Block> blocks_;
  std::deque<Tensor> tensors_;
  std::deque<std::string> texts_;
  std::deque<Origin> origins_;
  std::deque<Target> targets_;
  std::deque<Layout> layouts_;
  std::deque<Object> objects_;
  std::deque<Diagnostic> blockers_;
};

// The most elements that a value's `contents` lists.
inline constexpr int64_t kMaxContents = 128;

// Refuses a graph of over `kMaxNodes` nodes.
void CheckNodeCount(int64_t count);

// Splits `domain::name.overload`. The domain defaults to ONNX's.
Target ParseTarget(std::string_view text);
// As in `aten::add.Tensor`.
std::string ToString(const Target& target);
// Whether `pattern`, which may leave the overload open, names `target`.
bool Covers(const Target& pattern, const Target& target);

// Gives each output without a name `output`, with its position if there are several.
void NumberUnnamedOutputs(Graph& graph, Arena& arena);

// Calls `visit` on each node of `block` and of the blocks inside it.
template <typename Visitor>
void ForEachNode(const Block& block, const Visitor& visit) {
  for (const Node* node : block.nodes) {
    for (const Attribute& attribute : node->attributes) {
      if (Block* const* inner = attribute.value.If<Block*>()) ForEachNode(**inner, visit);
    }
    visit(*node);
  }
}

}  // namespace opsmith

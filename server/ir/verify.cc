#include "ir/verify.h"

#include "absl/container/flat_hash_set.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

void VerifyBlock(const Block& block, int opset, bool typed, absl::flat_hash_set<Value>& visible) {
  const auto check_use = [&](Value value) {
    Expect(value.constant() != nullptr || visible.contains(value),
           "a value is used outside its scope");
  };
  visible.insert(block.inputs.begin(), block.inputs.end());
  for (const Node* node : block.nodes) {
    Expect(node->target == nullptr || node->target->is_foreign, "a source node was not lowered");
    for (const Value input : node->inputs) {
      if (input) check_use(input);
    }
    for (const Attribute& attribute : node->attributes) {
      Expect(!attribute.value.is_none(), "the attribute {} is None", attribute.name);
      if (Block* const* inner = attribute.value.If<Block*>())
        VerifyBlock(**inner, opset, typed, visible);
    }
    for (const Value output : node->outputs) {
      Expect(visible.insert(output).second, "a value is defined twice");
      Expect(!typed || node->schema == nullptr || output.dtype() != DType::kUnknown,
             "a value has no dtype");
    }
    if (node->schema != nullptr) {
      Expect(FindSchema(node->schema->name, opset) == node->schema, "{}-{} is not part of opset {}",
             node->schema->name, node->schema->version, opset);
    }
  }
  for (const Value output : block.outputs) check_use(output);
  for (const Value input : block.inputs) visible.erase(input);
  for (const Node* node : block.nodes) {
    for (const Value output : node->outputs) visible.erase(output);
  }
}

}  // namespace

void Verify(const Graph& graph, int opset) {
  Expect(graph.output_names.size() == graph.body->outputs.size(), "an output has no name");
  absl::flat_hash_set<Value> visible;
  VerifyBlock(*graph.body, opset, graph.onnx == nullptr, visible);
}

}  // namespace opsmith

#include "ir/schedule.h"

#include <ranges>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace opsmith {

UseCounts Schedule(Graph& graph) {
  struct Visit {
    Node* node;
    bool operands_done;
  };
  UseCounts uses;
  absl::flat_hash_set<const Node*> entered;
  uses.reserve(graph.body->nodes.size());
  entered.reserve(graph.body->nodes.size());
  std::vector<Visit> stack;  // Not recursion: a chain of nodes may be very long.
  const auto use = [&](const Values& values) {
    for (const Value value : std::views::reverse(values)) {
      if (!value) continue;
      ++uses[value];
      if (value->producer != nullptr) stack.push_back({value->producer, false});
    }
  };
  const auto enter = [&](Block& block) {
    block.nodes.clear();
    use(block.outputs);
  };

  enter(*graph.body);
  while (!stack.empty()) {
    const auto [node, operands_done] = stack.back();
    stack.pop_back();
    if (operands_done) {
      node->block->nodes.push_back(node);
    } else if (entered.insert(node).second) {
      stack.push_back({node, true});
      for (const Attribute& attribute : node->attributes) {
        if (Block* const* inner = attribute.value.If<Block*>()) enter(**inner);
      }
      use(node->inputs);
    }
  }
  return uses;
}

}  // namespace opsmith

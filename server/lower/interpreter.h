// The state of lowering, shared by the files of this folder.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "builder/builder.h"
#include "ir/graph.h"
#include "lower/lower.h"
#include "lower/memory.h"
#include "registry/registry.h"

namespace opsmith {

// That the new value of the input or attribute `state` is the output `output`.
Diagnostic MutationWarning(std::string_view state, std::string_view output);

// For a call that was refused. Without its schema, all that tells what it writes is torch's naming.
bool MayWrite(const Target& target, const Attributes& arguments, size_t position);

class Interpreter {
 public:
  Interpreter(const Registry& registry, const RuleOverlay& overlay, int opset, Arena& arena)
      : registry_(registry), overlay_(overlay), opset_(opset), builder_(arena) {}

  Graph Run(const Graph& source, const ScriptCut& cut, std::vector<Diagnostic>& warnings);

 private:
  friend class ScriptHeap;

  // What a source value stands for: a tensor, or else a Python number.
  struct Slot {
    Memory::Handle* tensor = nullptr;
    Argument number;
    bool is_complex = false;
  };
  using Slots = std::vector<Slot>;

  // interpreter.cc
  void BindWeights(const Values& weights);
  void BindInput(Value source, Type type);
  // The tensor `value`, or the Python number in it.
  Slot Holding(Value value, bool is_number);
  // `value` as a tensor or as a number, whichever `source` is.
  Slot StandIn(Value source, Value value);
  Slot& SlotOf(Value source);
  Slot ToSlot(const Argument& result);
  Argument Read(const Slot& slot);
  Value ReadTensor(const Slot& slot);
  Argument Evaluate(const Argument& source);
  Slots RunBlock(const Block& block);
  void RunNode(const Node& node);
  // The node's results or, if it is refused, stand-ins for its outputs.
  Slots Attempt(const Node& node);
  // Leaves in `arguments` those that it has evaluated.
  Slots Dispatch(const Node& node, Attributes& arguments);
  void TakePlaceOf(Memory::Handle* replaced, Memory::Handle* input, std::string_view name);
  std::optional<Slots> TakeDecidedBranch(const Node& node);
  void Annotate(Slot& slot, Value source);

  // aten_call.cc
  Slots CallAten(const Node& node, const Attributes& arguments);
  Argument Autocast(const Node& node, BoundCall& call);
  Slot Alias(const Node& node, const BoundCall& call, const Argument& result);
  // A result that may be a view of any argument.
  Slot MaybeView(const Node& node, const Argument& result);
  Slot Mutate(const Node& node, const BoundCall& call, const Argument& result);
  // Gives `destination`, a source value, new elements.
  Slot Overwrite(const Argument& destination, const Argument& result);
  Value Doubt(std::string message);
  // The tensors among a node's arguments.
  std::vector<Memory::Handle*> TensorsOf(const Argument& source);

  // control_flow.cc
  Slots CallHigherOrder(const Node& node);
  Slots OperandSlots(std::span<const Attribute> operands);
  Slots Inline(const Block& body, const Slots& arguments);
  Values ReadTensors(const Slots& slots);
  Slots ToSlots(const Values& values);
  Slots Cond(const Node& node);
  Slots WhileLoop(const Node& node);
  Slots Scan(const Node& node);
  Block* LowerBlock(const Block& block);

  // overlay.cc
  const UserRule* FindUserRule(const Target& target) const;
  Slots CallUserRule(const Node& node, const UserRule& rule, const Attributes& arguments);
  Slots KeepCall(const Node& node, const Attributes& arguments);
  Slots FallBackToAten(const Node& node, const Attributes& arguments);
  // The results of a call of which nothing is known but its name.
  Slots OpaqueResults(const Node& node, const Values& results);

  // blocked.cc
  Slots BlockNode(const Node& node, const Attributes& evaluated, const Diagnostic* blocker,
                  size_t outer_writes);
  void CheckKnown(const Target& target);

  const Registry& registry_;
  const RuleOverlay& overlay_;
  int opset_;
  const Graph* source_ = nullptr;
  bool autocasts_ = false;
  // A while_loop's symbols stand for other sizes in each run of its blocks.
  bool is_in_while_ = false;
  bool returned_list_ = false;  // By the latest aten rule, which may be a list of one.
  // The calls of users' rules that are under way, with their attributes.
  std::vector<std::pair<const UserRule*, Attributes>> user_calls_;
  int64_t user_rule_nodes_ = 0;
  Builder builder_;
  Memory memory_;
  absl::flat_hash_map<Value, Slot> slots_;
  absl::flat_hash_map<std::string, std::string> unknown_operators_;  // Name to message.
};

}  // namespace opsmith

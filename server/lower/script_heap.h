// The Python values of a running TorchScript program.
#pragma once

#include <deque>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "ir/script.h"
#include "lower/interpreter.h"

namespace opsmith {

struct Datum {
  enum class Kind : uint8_t {
    kLeaf,
    kList,
    kTuple,
    kDict,
    kInstance,
    kFrame,     // The variables of a call. Null items are not yet assigned.
    kFunction,  // A method has its object as an item.
    // A list whose length is known only at run time. The first item is a tensor that has the
    // list's start along its first axis, and any others follow that.
    kStack,
    kMaybe,  // An Optional that is decided at run time: whether it has a value, and the value.
    kUnused  // Torch's `uninitialized`, which no path reads.
  };

  bool is_tensor() const { return leaf.Is<Value>(); }
  bool is_text() const { return leaf.Is<std::string_view>(); }
  bool is_none() const { return kind == Kind::kLeaf && leaf.is_none(); }
  bool is_list() const { return kind == Kind::kList || kind == Kind::kStack; }
  bool is_number() const {
    return leaf.Is<Dim>() || leaf.Is<double>() || leaf.Is<bool>() || leaf.Is<RuntimeNumber>();
  }
  bool is_real() const {
    const auto* computed = leaf.If<RuntimeNumber>();
    return leaf.Is<double>() || (computed != nullptr && IsFloat(computed->value.dtype()));
  }

  Kind kind = Kind::kLeaf;
  Argument leaf;          // A tensor is a source value.
  std::string_view name;  // Of a function, or the class of an instance, named tuple or enum.
  std::string_view path;  // Of a submodule.
  std::vector<Datum*> items;
  std::vector<Argument> keys;  // One for each item of a dict or an instance.
  bool holds_numbers = false;  // For a stack.
  bool holds_reals = false;    // For a list or dict that is empty, or may become so.
  bool holds_any = false;      // Whether its type admits items of several kinds.
};

using Data = std::vector<Datum*>;

// An operand is the result of something that was refused, so nothing can be said of the operation.
struct FailedOperand : std::exception {
  explicit FailedOperand(Value failed) : value(failed) {}

  Value value;
};

// The items of a list may differ in size along one axis, so they cannot be stacked. They can still
// be pooled: joined along that axis, which is moved to the front.
class RaggedItems : public Refusal {
 public:
  RaggedItems(int64_t ragged_axis, Type pooled_type);
  // For a stack whose axis `position` is at fault.
  static RaggedItems Of(Type stack, int64_t position);

  int64_t axis;
  Type pooled;
};

// Refuses two stacks, or two pools, that cannot be joined.
void RequireSameItems(const Type& a, const Type& b);

// What a stretch of code did while it was built into a block of its own, taken back since.
struct Excursion {
  // As it left `datum`.
  const Datum& View(const Datum* datum) const {
    const auto found = edits.find(datum);
    return found == edits.end() ? *datum : found->second;
  }

  Block* block = nullptr;
  Data edited;
  absl::flat_hash_map<const Datum*, Datum> edits;
  Memory::Writes writes;
};

// Whatever is refused becomes a failed datum: a tensor without a type, from a blocked node. It
// stops the conversion only if a result needs it.
class ScriptHeap {
 public:
  ScriptHeap(Interpreter& interpreter, const Script& script);

  const Script& script() const { return script_; }
  Builder& builder() { return interpreter_.builder_; }
  Memory& memory() { return interpreter_.memory_; }

  // Counts work against the limit.
  void Spend(size_t steps);
  // Guards a level of recursion, until the result is destroyed.
  [[nodiscard]] auto Nested() {
    Deepen();
    return absl::Cleanup([this] { --depth_; });
  }

  Datum* New(Datum datum);
  Datum* Leaf(Argument leaf) { return New({.leaf = std::move(leaf)}); }
  Datum* List(Data items) { return New({.kind = Datum::Kind::kList, .items = std::move(items)}); }
  Datum* Tensor(Value value) { return FromSlot(interpreter_.ToSlot(value)); }
  Datum* Holding(Value value, bool is_number) {
    return FromSlot(interpreter_.Holding(value, is_number));
  }
  Datum* Import(const Object& object, std::string_view path);
  // Each imported container, with its state at the start.
  const std::vector<std::pair<Datum*, Datum>>& imported() const { return imported_; }

  // Grows with each new datum, and so tells which came first.
  size_t size() const { return data_.size(); }
  size_t AgeOf(const Datum* datum) const { return static_cast<const Born*>(datum)->position; }

  // The only way to change a datum that existed before the current excursion.
  Datum& Edit(Datum* datum);
  // The same for a change that the program makes, which fails those that may be the same object.
  Datum& Mutate(Datum* datum);
  // Notes that the two may be the same object. Returns whether that is news.
  bool Entangle(Datum* a, Datum* b);
  // Runs `body`, and takes back its edits.
  Excursion Tentatively(absl::FunctionRef<void()> body);
  // Runs `body` in a new block, and takes back its edits and its writes to tensors.
  Excursion Explore(absl::FunctionRef<void()> body);
  // Adds to the block of `excursion`, with the tensors as it left them.
  void Resume(const Excursion& excursion, absl::FunctionRef<void()> body);
  bool IsOpen(const Block* block) const { return std::ranges::contains(open_blocks_, block); }

  // Null unless `datum` is a tensor.
  Memory::Handle* HandleOf(const Datum& datum);
  void TakePlaceOf(const Datum& replaced, const Datum& input, std::string_view name) {
    interpreter_.TakePlaceOf(HandleOf(replaced), HandleOf(input), name);
  }
  // The value that makes `datum` a failed one, or null.
  Value FailureOf(const Datum& datum);
  // A failed datum for the exception that is being handled. Rethrows what must end the run.
  Datum* Failed();
  Datum* Failed(Code code, std::string reason);
  // Notes that `failed` may be or hold whatever `origins` are or hold, as `view` left them, so that
  // a write to it spoils them. Returns whether that is news.
  bool Derive(const Datum& failed, const Data& origins, const Excursion& view = {});
  // Whatever `written` are or hold may have been changed by what gave `failed`.
  void Spoil(const Data& written, const Datum& failed);
  // The same for the container alone.
  void SpoilContainer(Datum* container, const Datum& failed);
  // `failure` as a value of the current block.
  Value Hoisted(Value failure);
  const Values& failures() const { return failures_; }
  size_t failure_count() const { return failure_count_; }
  // Whether the code has turned gradients on, for a tensor or for all.
  bool& asks_for_gradients() { return asks_for_gradients_; }

  // These throw `FailedOperand`, and refuse a datum of another kind.
  Argument Read(const Datum& leaf);
  const Data& Items(const Datum& sequence);
  // A tensor as it is, and a number as a 0-d int64, float64 or bool.
  Value AsTensor(const Datum& leaf);
  // A list's items along a new first axis, or pooled along `axis`. Null for the empty list.
  Value Stacked(const Datum& list, std::optional<int64_t> axis = {});
  // The axis along which this first item of a stack is pooled, if it is.
  std::optional<int64_t>& PooledAxis(const Datum* head) { return pooled_axes_[head]; }
  // Whether `Stacked` has read this first item of a stack.
  bool WasStacked(const Datum* head) const { return stacked_heads_.contains(head); }
  void ForgetStacked(const Datum* head) { stacked_heads_.erase(head); }
  // As the model returns it.
  Value AsResult(const Datum& leaf);

  // `expected` is the number of results if the code unpacks them, else 0.
  Datum* CallRule(const Target& target, Attributes arguments, size_t expected = 0);
  // `name` is qualified, as in `operator::add`.
  Datum* Apply(std::string_view name, std::initializer_list<const Datum*> operands);
  Argument ToArgument(const Datum& datum);

 private:
  struct Born : Datum {
    size_t position;
  };
  struct Journal {
    size_t start;
    Excursion before;
  };

  struct Contents {
    std::vector<Memory::Handle*> tensors;
    Data containers;  // Those that can change.
  };

  Contents ContentsOf(Data pending, const Excursion& view = {});
  void Deepen();
  Datum* FromSlot(const Interpreter::Slot& slot);
  [[noreturn]] void RefuseKind(const Datum& datum, std::string_view expected);

  Interpreter& interpreter_;
  const Script& script_;
  std::deque<Born> data_;
  std::deque<Journal> journals_;
  std::vector<const Block*> open_blocks_;
  absl::flat_hash_map<const Object*, Datum*> imports_;
  std::vector<std::pair<Datum*, Datum>> imported_;
  absl::flat_hash_map<const Datum*, Data> entangled_;
  absl::flat_hash_map<Value, Data> hidden_containers_;  // What each failed leaf may be or hold.
  absl::flat_hash_set<std::pair<const Memory::Storage*, const Memory::Storage*>> derivations_;
  absl::flat_hash_set<const Datum*> stacked_heads_;
  absl::flat_hash_map<const Datum*, std::optional<int64_t>> pooled_axes_;
  Values failures_;  // Those of the main block.
  size_t failure_count_ = 0;
  size_t first_value_;
  size_t steps_ = 0;
  int depth_ = 0;
  bool asks_for_gradients_ = false;
};

}  // namespace opsmith

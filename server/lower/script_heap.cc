#include "lower/script_heap.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "base/supervisor.h"
#include "builder/ops.h"

namespace opsmith {

RaggedItems::RaggedItems(int64_t ragged_axis, Type pooled_type)
    : Refusal(Code::kUnsupportedUse,
              "the items of a list whose length or index depends on the inputs may differ in size; "
              "they may do so along one axis only, and only for torch.cat along that axis"),
      axis(ragged_axis),
      pooled(std::move(pooled_type)) {}

RaggedItems RaggedItems::Of(Type stack, int64_t position) {
  Dims& shape = stack.shape.value();
  shape.erase(shape.begin() + position);
  return {position - 1, std::move(stack)};
}

void RequireSameItems(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || !a.shape || !b.shape || a.shape->size() != b.shape->size())
    Refuse("a list whose length or index depends on the inputs needs items of one dtype and rank");
  for (int64_t position = 1; position < std::ssize(*a.shape); ++position) {
    if ((*a.shape)[position] != (*b.shape)[position]) throw RaggedItems::Of(a, position);
  }
}

ScriptHeap::ScriptHeap(Interpreter& interpreter, const Script& script)
    : interpreter_(interpreter),
      script_(script),
      open_blocks_({&builder().block()}),
      first_value_(builder().arena().value_count()) {}

void ScriptHeap::Spend(size_t steps) {
  Checkpoint();
  steps_ += std::min<size_t>(steps, kMaxScriptSteps);
  if (steps_ >= kMaxScriptSteps ||
      builder().arena().value_count() - first_value_ > kMaxScriptValues) {
    Refuse(Code::kLimitExceeded,
           "running the code takes over {} steps or gives over {} values; give the sizes that its "
           "loops run over names, which keeps them loops",
           kMaxScriptSteps, kMaxScriptValues);
  }
}

void ScriptHeap::Deepen() {
  Spend(1);
  if (depth_ == kMaxScriptDepth)
    Refuse(Code::kLimitExceeded, "calls and containers are nested over {} deep", kMaxScriptDepth);
  ++depth_;
}

Datum* ScriptHeap::New(Datum datum) {
  // An item costs far less than a step.
  steps_ += datum.items.size() / 4;
  return &data_.emplace_back(std::move(datum), data_.size());
}

Datum* ScriptHeap::FromSlot(const Interpreter::Slot& slot) {
  if (slot.tensor == nullptr) return Leaf(slot.number);
  const Value source = builder().arena().NewValue({}, nullptr);
  interpreter_.slots_[source] = slot;
  Datum* tensor = Leaf(source);
  const Value failure = FailureOf(*tensor);
  if (failure) ++failure_count_;
  if (failure && open_blocks_.size() == 1) failures_.push_back(failure);
  return tensor;
}

Datum* ScriptHeap::Import(const Object& object, std::string_view path) {
  if (const auto found = imports_.find(&object); found != imports_.end()) return found->second;
  const auto nested = Nested();
  if (object.kind == Object::Kind::kLeaf || object.kind == Object::Kind::kGlobal) {
    const bool is_number = object.leaf.Is<Value>() && object.leaf.AsValue()->is_number;
    return imports_[&object] =
               New({.leaf = is_number ? interpreter_.Evaluate(object.leaf) : object.leaf,
                    .name = object.kind == Object::Kind::kLeaf ? object.name : ""});
  }
  using enum Datum::Kind;
  constexpr Datum::Kind kKinds[] = {kLeaf, kList, kTuple, kDict, kInstance};
  Datum* datum = imports_[&object] =
      New({.kind = kKinds[std::to_underlying(object.kind)],
           .name = object.name,
           .path = path,
           .keys = object.keys,
           .holds_reals = object.name == "torch.jit._pickle.build_doublelist"});
  for (const Object* item : object.items) {
    constexpr size_t kLongestPath = 1024;
    const size_t index = datum->items.size();
    const bool is_named = index < object.keys.size() && object.keys[index].Is<std::string_view>();
    const std::string_view key =
        is_named ? object.keys[index].AsText().substr(0, kLongestPath) : "";
    const std::string_view inner =
        item->kind == Object::Kind::kLeaf || !is_named
            ? path
            : builder().arena().Keep(
                  absl::StrCat(path.substr(0, kLongestPath), path.empty() ? "" : ".", key));
    datum->items.push_back(Import(*item, inner));
  }
  if (datum->kind != kTuple) imported_.emplace_back(datum, *datum);
  return datum;
}

Datum& ScriptHeap::Edit(Datum* datum) {
  if (journals_.empty() || AgeOf(datum) >= journals_.back().start) return *datum;
  Excursion& before = journals_.back().before;
  if (!before.edits.contains(datum)) {
    steps_ += datum->items.size() / 4;
    before.edits[datum] = *datum;
    before.edited.push_back(datum);
  }
  return *datum;
}

Datum& ScriptHeap::Mutate(Datum* datum) {
  if (const Value failure = FailureOf(*datum)) throw FailedOperand(failure);
  Data reached = {datum};
  for (size_t i = 0; i < reached.size() && entangled_.contains(reached[i]); ++i) {
    for (Datum* other : entangled_[reached[i]]) {
      Spend(1 + (reached.size() / 4));
      if (!std::ranges::contains(reached, other)) reached.push_back(other);
    }
  }
  for (Datum* other : reached) {
    if (other == datum || FailureOf(*other)) continue;
    const Datum* failed =
        Failed(Code::kUndecidableAliasing,
               "it changes a container that may or may not be one that is read later; "
               "copy it first");
    Derive(*failed, {other, datum});
    Edit(other) = *failed;
  }
  return Edit(datum);
}

bool ScriptHeap::Entangle(Datum* a, Datum* b) {
  if (a == b || std::ranges::contains(entangled_[a], b)) return false;
  entangled_[a].push_back(b);
  entangled_[b].push_back(a);
  return true;
}

Excursion ScriptHeap::Tentatively(absl::FunctionRef<void()> body) {
  Excursion excursion;
  {
    journals_.push_back({size()});
    const absl::Cleanup undo = [&] {
      excursion = std::move(journals_.back().before);
      journals_.pop_back();
      for (Datum* datum : excursion.edited) std::swap(*datum, excursion.edits[datum]);
    };
    body();
  }
  return excursion;
}

Excursion ScriptHeap::Explore(absl::FunctionRef<void()> body) {
  if (open_blocks_.size() > kMaxBlockDepth) {
    Refuse(Code::kLimitExceeded, "branches and loops that depend on data are nested over {} deep",
           kMaxBlockDepth);
  }
  const size_t outer_writes = memory().outer_write_count();
  const absl::Cleanup undo = [&] { memory().TakeOuterWrites(outer_writes); };
  Block* block = builder().InBlock([] { return Values(); });
  Memory::Writes writes;
  Excursion excursion = Tentatively([&] {
    Resume({.block = block}, [&] {
      body();
      writes = memory().TakeOuterWrites(outer_writes);
    });
  });
  // The others are of blocks that have ended.
  std::erase_if(writes, [this](const auto& write) { return !IsOpen(write.first->block); });
  excursion.block = block;
  excursion.writes = std::move(writes);
  return excursion;
}

void ScriptHeap::Resume(const Excursion& excursion, absl::FunctionRef<void()> body) {
  open_blocks_.push_back(excursion.block);
  const absl::Cleanup leave = [this, outer_writes = memory().outer_write_count()] {
    memory().TakeOuterWrites(outer_writes);
    open_blocks_.pop_back();
  };
  builder().InBlock(
      [&] {
        for (const auto& [storage, value] : excursion.writes) memory().Replace(*storage, value);
        body();
        return Values();
      },
      excursion.block);
}

Memory::Handle* ScriptHeap::HandleOf(const Datum& datum) {
  return datum.is_tensor() ? interpreter_.SlotOf(datum.leaf.AsValue()).tensor : nullptr;
}

void ScriptHeap::RefuseKind(const Datum& datum, std::string_view expected) {
  if (const Value failure = FailureOf(datum)) throw FailedOperand(failure);
  constexpr std::string_view kKinds[] = {"",
                                         "a list",
                                         "a tuple",
                                         "a dict",
                                         "an object",
                                         "a frame",
                                         "a function",
                                         "a list whose length depends on the inputs or is over 128",
                                         "a value that may or may not be None",
                                         "an uninitialized value"};
  Refuse("it needs {}, but is given {}", expected,
         datum.kind == Datum::Kind::kLeaf ? datum.leaf.Kind()
                                          : kKinds[std::to_underlying(datum.kind)]);
}

Argument ScriptHeap::Read(const Datum& leaf) {
  if (leaf.kind != Datum::Kind::kLeaf || FailureOf(leaf)) RefuseKind(leaf, "a tensor or a number");
  return interpreter_.Evaluate(leaf.leaf);
}

const Data& ScriptHeap::Items(const Datum& sequence) {
  if (sequence.kind != Datum::Kind::kList && sequence.kind != Datum::Kind::kTuple)
    RefuseKind(sequence, "a list of fixed length");
  return sequence.items;
}

Value ScriptHeap::AsTensor(const Datum& leaf) {
  const Argument content = Read(leaf);
  if (content.Is<double>()) return Scalar(DType::kFloat64, content.AsDouble());
  if (const auto* number = content.If<RuntimeNumber>()) return number->value;
  return AsResult(leaf);
}

Value ScriptHeap::AsResult(const Datum& leaf) {
  const Argument content = Read(leaf);
  if (!leaf.is_tensor() && !leaf.is_number()) RefuseKind(leaf, "a tensor or a number");
  return interpreter_.ReadTensor(interpreter_.ToSlot(content));
}

Value ScriptHeap::Stacked(const Datum& list, std::optional<int64_t> axis) {
  Values parts;
  if (list.kind == Datum::Kind::kStack) {
    stacked_heads_.insert(list.items.front());
    Value head = AsTensor(*list.items.front());
    const std::optional<int64_t> own = PooledAxis(list.items.front());
    if (own && own != axis) throw RaggedItems(*own, head.type());
    if (axis && !own) {
      head = MoveAxis(head, NormalizeAxis(*axis + 1, head.rank()), 1);
      head = Reshape(head, Joined({head.dim(0) * head.dim(1)}, From(head.shape(), 2)));
    }
    parts.push_back(head);
  }
  for (const Datum* item :
       (parts.empty() ? Items(list) : list.items) | std::views::drop(parts.size())) {
    Spend(1);
    const Value tensor = AsTensor(*item);
    parts.push_back(axis ? MoveAxis(tensor, NormalizeAxis(*axis, tensor.rank()), 0)
                         : Unsqueeze(tensor, {0}));
    RequireSameItems(parts.front().type(), parts.back().type());
  }
  return parts.empty() ? Value() : Concat(parts, 0);
}

Argument ScriptHeap::ToArgument(const Datum& datum) {
  if (datum.kind == Datum::Kind::kLeaf) return datum.leaf;
  const auto nested = Nested();
  Argument::List items;
  for (const Datum* item : Items(datum)) items.push_back(ToArgument(*item));
  Spend(items.size() / 4);
  return items;
}

Datum* ScriptHeap::CallRule(const Target& target, Attributes arguments, size_t expected) {
  Node node;
  node.target = &target;
  node.origin = builder().origin();
  node.attributes = std::move(arguments);
  while (node.outputs.size() < std::max<size_t>(expected, 1))
    node.outputs.push_back(builder().arena().NewValue({}, nullptr));
  interpreter_.returned_list_ = false;
  Data results;
  for (const Interpreter::Slot& slot : interpreter_.Attempt(node))
    results.push_back(FromSlot(slot));
  const bool is_single =
      results.size() == 1 && (!interpreter_.returned_list_ || FailureOf(*results[0]));
  return is_single ? results.front() : List(std::move(results));
}

Datum* ScriptHeap::Apply(std::string_view name, std::initializer_list<const Datum*> operands) {
  Attributes arguments;
  for (const Datum* operand : operands) arguments.push_back({"", ToArgument(*operand)});
  return CallRule(ParseTarget(name), std::move(arguments));
}

}  // namespace opsmith

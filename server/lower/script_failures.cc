// What stands for the result of something that was refused.

#include <algorithm>

#include "lower/script_heap.h"

namespace opsmith {

Value ScriptHeap::FailureOf(const Datum& datum) {
  const Memory::Handle* tensor = HandleOf(datum);
  const bool is_failed = tensor != nullptr && tensor->storage->value.dtype() == DType::kUnknown;
  return is_failed ? tensor->storage->value : Value();
}

Datum* ScriptHeap::Failed() {
  try {
    throw;
  } catch (const FailedOperand& operand) {
    return Tensor(Hoisted(operand.value));
  } catch (const Refusal& refusal) {
    if (refusal.code() == Code::kLimitExceeded) throw;
    return Failed(refusal.code(), refusal.what());
  }
}

Datum* ScriptHeap::Failed(Code code, std::string reason) {
  return Tensor(builder().Unavailable(code, std::move(reason)));
}

Value ScriptHeap::Hoisted(Value failure) {
  Values causes;
  absl::flat_hash_set<const Node*> seen;
  for (Values pending = {failure}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    const Node* node = value ? value->producer : nullptr;
    if (node == nullptr || !seen.insert(node).second) continue;
    if (IsOpen(value->block)) {
      causes.push_back(value);
      continue;
    }
    if (node->blocker != nullptr)
      causes.push_back(builder().Blocked(node->blocker, {}, {Facts()}).front());
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  Spend(seen.size());
  return builder().Blocked(nullptr, causes, {Facts()}).front();
}

ScriptHeap::Contents ScriptHeap::ContentsOf(Data pending, const Excursion& view) {
  using enum Datum::Kind;
  Contents contents;
  absl::flat_hash_set<const Datum*> seen = {nullptr};
  while (!pending.empty()) {
    Datum* next = pending.back();
    pending.pop_back();
    Spend(1);
    if (!seen.insert(next).second) continue;
    const Datum& datum = view.View(next);
    pending.append_range(datum.items);
    if (datum.is_list() || datum.kind == kDict || datum.kind == kInstance)
      contents.containers.push_back(next);
    Memory::Handle* tensor = HandleOf(datum);
    if (tensor == nullptr) continue;
    contents.tensors.push_back(tensor);
    if (const auto hidden = hidden_containers_.find(datum.leaf.AsValue());
        hidden != hidden_containers_.end())
      pending.append_range(hidden->second);
  }
  return contents;
}

bool ScriptHeap::Derive(const Datum& failed, const Data& origins, const Excursion& view) {
  const Contents contents = ContentsOf(origins, view);
  Memory::Storage* own = HandleOf(failed)->storage;
  bool is_news = false;
  for (const Memory::Handle* tensor : contents.tensors) {
    for (Memory::Storage* source : IsOpen(tensor->storage->block)
                                       ? std::vector{tensor->storage}
                                       : Memory::WithSources(tensor->storage)) {
      Spend(1);
      if (source == own || !IsOpen(source->block) || !derivations_.emplace(own, source).second)
        continue;
      Memory::MayAlias(*own, *source, own->value);
      is_news = true;
    }
  }
  if (contents.containers.empty()) return is_news;
  Data& hidden = hidden_containers_[failed.leaf.AsValue()];
  const absl::flat_hash_set<const Datum*> known(hidden.begin(), hidden.end());
  std::ranges::copy_if(contents.containers, std::back_inserter(hidden),
                       [&](const Datum* container) { return !known.contains(container); });
  return is_news;
}

void ScriptHeap::Spoil(const Data& written, const Datum& failed) {
  for (Memory::Handle* tensor : ContentsOf(written).tensors) {
    if (IsOpen(tensor->storage->block)) memory().Spoil(tensor, FailureOf(failed));
  }
}

void ScriptHeap::SpoilContainer(Datum* container, const Datum& failed) {
  if (!FailureOf(*container)) {
    Mutate(container) = failed;
    return;
  }
  for (Datum* hidden : ContentsOf({container}).containers) {
    if (!FailureOf(*hidden)) Mutate(hidden) = failed;
  }
  Edit(container) = failed;
}

}  // namespace opsmith

// Turns PyTorch's mutable tensors and views into immutable values.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace opsmith {

class Memory {
 public:
  using ViewFunction = std::function<Value(Value)>;

  struct View {
    const View* parent;  // Null for a view of the base.
    ViewFunction function;
    int depth;
  };

  template <typename Item>
  struct Link {
    Item* other;
    Value doubt;  // Only between storages.
  };

  struct Storage {
    Value value;
    const Block* block;
    int version = 0;
    std::vector<Link<Storage>> sources;
    std::vector<Link<Storage>> dependents;
    Dims copied_sizes;  // At a 1 among these, a copy to or from it may be a view instead.
    bool has_views = false;
  };

  using Writes = std::vector<std::pair<Storage*, Value>>;

  // A Python tensor object.
  struct Handle {
    Storage* storage;
    const View* view;
    Value value;  // What it read as at `version`.
    int version;
    const Block* block;
    std::vector<Link<Handle>> originals;  // The objects that it may be, as after `contiguous`.
    std::vector<Link<Handle>> namesakes;  // Those that have it among their originals.
  };

  Handle* New(Value value);
  // `value` is what `view` gives now. A null `view` is the identity.
  Handle* NewView(const Handle* parent, ViewFunction view, Value value);
  // Makes `tensor` itself a view of what it was, as `unsqueeze_` does.
  void Reinterpret(Handle* tensor, ViewFunction view, Value value);
  // `tensor` may or may not share memory with `source`. After a write to one, the other depends on
  // `doubt`, the result of a blocked node, and so is refused if anything reads it.
  static void MayAlias(Handle* tensor, Handle* source, Value doubt) {
    MayAlias(*tensor->storage, *source->storage, doubt);
  }
  static void MayAlias(Storage& storage, Storage& source, Value doubt);
  // `storage`, and all that it may be a view of.
  static std::vector<Storage*> WithSources(Storage* storage);
  // `tensor` may or may not be the same Python object as `original`.
  static void MayBeSame(Handle* tensor, Handle* original);
  // `tensor`, and all that may be the same object.
  static std::vector<Handle*> WithSameObjects(Handle* tensor);
  // `tensor` has perhaps changed its shape, so it reads as the blocked result `doubt` from now on.
  void SpoilObject(Handle* tensor, Value doubt);

  static Value Read(Handle* tensor);
  void Write(Handle* tensor, Value update);
  // `tensor` was perhaps written in a way that the blocked result `cause` stands for.
  void Spoil(Handle* tensor, Value cause);

  // Counts the writes that reached a tensor from outside the block that they happened in.
  size_t outer_write_count() const { return outer_writes_.size(); }
  // Takes back those after the first `kept`, and spoils their tensors instead.
  void UndoOuterWrites(size_t kept, Value cause);
  // Takes them back, and gives each storage's last value.
  Writes TakeOuterWrites(size_t kept);
  // These leave the storages that may be the same alone.
  void Replace(Storage& storage, Value value);
  void SpoilStorage(Storage& storage, Value cause);
  static bool IsSpoiled(Value value) {
    return value->producer != nullptr && value->producer->is_blocked();
  }

 private:
  static Value Apply(const View* view, Value base);
  void SpoilAliases(Storage& written);

  std::deque<Handle> handles_;
  std::deque<Storage> storages_;
  std::deque<View> views_;
  Writes outer_writes_;  // With the values that they replaced.
  size_t aliases_reached_ = 0;
};

// Whether an operator that copies only when it must, such as `reshape`, gave a view of `input`.
// Both are source values. No result if the source does not record enough to tell.
std::optional<bool> SharesMemory(Value input, Value result);
// For a source value that has a layout.
bool IsContiguous(Value tensor);

}  // namespace opsmith

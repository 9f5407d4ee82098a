#include "lower/memory.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "builder/builder.h"
#include "builder/write_back.h"

namespace opsmith {
namespace {

const Block* CurrentBlock() { return &Builder::Current().block(); }

// Sizes and strides with adjacent axes merged, which is the same for any two layouts that visit
// the same addresses in the same order.
Dims Walk(const Dims& shape, const Dims& strides) {
  Dims walk;
  for (const auto [size, stride] : std::views::zip(shape, strides)) {
    if (size == 1) continue;
    if (!walk.empty() && walk.back() == size * stride) {
      walk.back() = stride;
      walk[walk.size() - 2] = walk[walk.size() - 2] * size;
    } else {
      walk.insert(walk.end(), {size, stride});
    }
  }
  return walk;
}

// `start`, and all that links of each of the `kinds` in turn lead to, with the first doubt on the
// way.
template <typename Item, typename... Kinds>
std::vector<Memory::Link<Item>> Reach(Item* start, Kinds... kinds) {
  std::vector<Memory::Link<Item>> reached = {{start}};
  absl::flat_hash_set<const Item*> seen = {start};
  for (const auto links : {kinds...}) {
    for (size_t i = 0; i < reached.size(); ++i) {
      const auto [item, doubt] = reached[i];
      for (const Memory::Link<Item>& link : item->*links) {
        if (seen.insert(link.other).second)
          reached.push_back({link.other, doubt ? doubt : link.doubt});
      }
    }
  }
  return reached;
}

template <typename Item>
std::vector<Item*> Ends(const std::vector<Memory::Link<Item>>& links) {
  return std::ranges::to<std::vector>(std::views::transform(links, &Memory::Link<Item>::other));
}

// Whether different spellings of `dim` mean different values.
bool IsCanonical(Dim dim) {
  return IsNamed(dim) && std::ranges::all_of(TermsOf(dim), [](const Term& term) {
           return std::ranges::all_of(
               term.factors, [](const Atom* atom) { return atom->kind == Atom::Kind::kSymbol; });
         });
}

}  // namespace

Memory::Handle* Memory::New(Value value) {
  return &handles_.emplace_back(&storages_.emplace_back(value, CurrentBlock()), nullptr, value, 0,
                                CurrentBlock());
}

Memory::Handle* Memory::NewView(const Handle* parent, ViewFunction view, Value value) {
  Handle* handle = &handles_.emplace_back(parent->storage, parent->view, value, 0, CurrentBlock());
  Reinterpret(handle, std::move(view), value);
  parent->storage->has_views = true;
  return handle;
}

void Memory::Reinterpret(Handle* tensor, ViewFunction view, Value value) {
  if (tensor->block != CurrentBlock())
    Refuse("it changes the shape of a tensor from outside its block; use the form without _");
  if (view) {
    tensor->view = &views_.emplace_back(tensor->view, std::move(view),
                                        tensor->view == nullptr ? 1 : tensor->view->depth + 1);
  }
  tensor->value = value;
  tensor->version = tensor->storage->version;
}

void Memory::MayAlias(Storage& storage, Storage& source, Value doubt) {
  storage.sources.push_back({&source, doubt});
  source.dependents.push_back({&storage, doubt});
}

std::vector<Memory::Storage*> Memory::WithSources(Storage* storage) {
  return Ends(Reach(storage, &Storage::sources));
}

void Memory::MayBeSame(Handle* tensor, Handle* original) {
  tensor->originals.push_back({original});
  original->namesakes.push_back({tensor});
}

std::vector<Memory::Handle*> Memory::WithSameObjects(Handle* tensor) {
  return Ends(Reach(tensor, &Handle::originals, &Handle::namesakes));
}

void Memory::SpoilObject(Handle* tensor, Value doubt) {
  Storage& storage = storages_.emplace_back(doubt, tensor->block, tensor->storage->version);
  MayAlias(storage, *tensor->storage, doubt);
  tensor->storage = &storage;
  tensor->view = nullptr;
  Reinterpret(tensor, nullptr, doubt);
}

Value Memory::Apply(const View* view, Value base) {
  std::vector<const View*> chain;
  for (; view != nullptr; view = view->parent) chain.push_back(view);
  for (const View* step : std::views::reverse(chain)) base = step->function(base);
  return base;
}

Value Memory::Read(Handle* tensor) {
  if (tensor->version == tensor->storage->version) return tensor->value;
  const Value value = Apply(tensor->view, tensor->storage->value);
  if (tensor->block == CurrentBlock()) {
    tensor->value = value;
    tensor->version = tensor->storage->version;
  }
  return value;
}

void Memory::Write(Handle* tensor, Value update) {
  if (tensor->view != nullptr && tensor->view->depth > kMaxViewDepth) {
    Refuse(Code::kLimitExceeded, "it writes through a chain of over {} views; clone() on the way",
           kMaxViewDepth);
  }
  Builder::Current().AssumeNotOne(std::exchange(tensor->storage->copied_sizes, {}));
  const auto view = [tensor](Value base) { return Apply(tensor->view, base); };
  Replace(*tensor->storage,
          tensor->view == nullptr ? update : WriteBack(tensor->storage->value, view, update));
  if (tensor->block == CurrentBlock()) Reinterpret(tensor, nullptr, update);
  SpoilAliases(*tensor->storage);
}

void Memory::Spoil(Handle* tensor, Value cause) {
  SpoilStorage(*tensor->storage, cause);
  SpoilAliases(*tensor->storage);
}

void Memory::UndoOuterWrites(size_t kept, Value cause) {
  for (const auto& [storage, value] : TakeOuterWrites(kept)) SpoilStorage(*storage, cause);
}

Memory::Writes Memory::TakeOuterWrites(size_t kept) {
  Writes taken;
  absl::flat_hash_set<const Storage*> seen;
  for (const auto& [storage, earlier] : outer_writes_ | std::views::drop(kept)) {
    if (!seen.insert(storage).second) continue;
    taken.emplace_back(storage, std::exchange(storage->value, earlier));
    ++storage->version;
  }
  outer_writes_.resize(kept);
  return taken;
}

void Memory::Replace(Storage& storage, Value value) {
  if (storage.block != CurrentBlock()) outer_writes_.emplace_back(&storage, storage.value);
  storage.value = value;
  ++storage.version;
}

void Memory::SpoilStorage(Storage& storage, Value cause) {
  Replace(storage, Builder::Current()
                       .Blocked(nullptr, {storage.value, cause}, {{storage.value.type()}})
                       .front());
}

// Goes up to whatever `written` may be a view of, and from each of those down to their views.
void Memory::SpoilAliases(Storage& written) {
  if (written.sources.empty() && written.dependents.empty()) return;
  const auto reached = Reach(&written, &Storage::sources, &Storage::dependents);
  aliases_reached_ += reached.size();
  if (aliases_reached_ > kMaxAliasesReached) {
    Refuse(Code::kLimitExceeded,
           "the model's writes reach over {} tensors that may be views; clone() before writing",
           kMaxAliasesReached);
  }
  Checkpoint();
  // Spoiling one again would give a chain of writes a node for each pair of its links.
  for (const auto& [storage, doubt] : reached | std::views::drop(1)) {
    if (storage->version == 0 || !IsSpoiled(storage->value)) SpoilStorage(*storage, doubt);
  }
}

bool IsContiguous(Value tensor) {
  const Dims walk = Walk(tensor.shape(), tensor->layout->strides);
  return walk.empty() || tensor.size() == 0 || (walk.size() == 2 && walk.back() == 1);
}

std::optional<bool> SharesMemory(Value input, Value result) {
  if (input->layout == nullptr || result->layout == nullptr) return std::nullopt;
  if (input->layout->device != result->layout->device) return false;
  const Dims before = Walk(input.shape(), input->layout->strides);
  const Dims after = Walk(result.shape(), result->layout->strides);
  if (before == after) return true;
  const bool surely_differ =
      SurelyDifferent(before.empty() ? 1 : before.back(), after.empty() ? 1 : after.back());
  if (surely_differ ||
      (std::ranges::all_of(before, IsCanonical) && std::ranges::all_of(after, IsCanonical)))
    return false;
  return std::nullopt;
}

}  // namespace opsmith

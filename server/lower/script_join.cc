#include "lower/script_join.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "builder/ops.h"

namespace opsmith {
namespace {

bool HasSameContents(const Datum& a, const Datum& b) {
  return a.kind == b.kind && a.leaf == b.leaf && a.items == b.items && a.keys == b.keys;
}

// The tensor itself, or those of a list.
std::vector<Memory::Handle*> HandlesIn(ScriptHeap& heap, const Datum& datum) {
  std::vector<Memory::Handle*> tensors = {heap.HandleOf(datum)};
  for (const Datum* item : datum.items) tensors.push_back(heap.HandleOf(*item));
  std::erase(tensors, nullptr);
  return tensors;
}

}  // namespace

bool Join::Merge(const Excursion& first, const Excursion& second) {
  sides_ = {&first, &second};
  changed_ = false;
  replaced_.clear();
  for (Phi& phi : phis_) {
    phi.sides[1] =
        phi.is_stack ? Datum{.kind = Datum::Kind::kStack, .items = {phi.result}} : *phi.result;
  }
  Data edited = first.edited;
  std::ranges::copy_if(second.edited, std::back_inserter(edited),
                       [&](const Datum* datum) { return !first.edits.contains(datum); });
  // A loop's own list that its variable no longer holds is not carried on.
  std::ranges::stable_partition(edited, [this](const Datum* datum) { return IsOld(datum); });
  std::vector<std::pair<Datum*, Datum>> merged;
  for (Datum* datum : edited) {
    if (!replaced_.contains(datum))
      merged.emplace_back(datum, JoinedContents(first.View(datum), second.View(datum)));
  }
  for (auto& [datum, contents] : merged) NoteIfFailed(contents, datum, datum);
  for (auto& [datum, contents] : merged) {
    if (HasSameContents(*datum, contents)) continue;
    heap_.Edit(datum) = std::move(contents);
    changed_ = true;
  }
  return changed_;
}

Datum* Join::Mismatch() {
  return heap_.Failed(Code::kUnsupportedUse,
                      "a variable holds values of different kinds, depending on the inputs; only "
                      "tensors, numbers and containers of one form may differ between paths");
}

void Join::NoteIfFailed(const Datum& result, Datum* a, Datum* b) {
  if (!heap_.FailureOf(result)) return;
  changed_ |= heap_.Derive(result, {a}, *sides_[0]);
  changed_ |= heap_.Derive(result, {b}, *sides_[1]);
  failed_.push_back(heap_.New(result));
}

void Join::Fail(const Phi& phi) {
  *phi.result = *heap_.Failed();
  heap_.Derive(*phi.result, {heap_.New(phi.sides[0]), heap_.New(phi.sides[1])});
  failed_.push_back(phi.result);
}

Datum* Join::NewPhi(const Datum& x, const Datum& y, bool is_stack) {
  Datum* result = heap_.New(is_stack ? Datum() : x);
  const auto is_number = [&](const Datum& side) {
    return side.is_number() || side.holds_numbers ||
           std::ranges::any_of(side.items, &Datum::is_number);
  };
  by_result_[result] =
      &phis_.emplace_back(result, std::array{x, y}, is_stack, is_number(x) || is_number(y));
  return result;
}

Datum Join::JoinedContents(const Datum& x, const Datum& y) {
  using enum Datum::Kind;
  if (is_loop_ && heap_.FailureOf(x)) return x;
  for (const Datum* side : {&x, &y}) {
    if (const Value failure = heap_.FailureOf(*side)) return *heap_.Tensor(heap_.Hoisted(failure));
  }
  if (x.kind == kStack && x.items.size() == 1 && by_result_.contains(x.items[0]) && is_loop_) {
    by_result_[x.items[0]]->sides[1] = y;
    return x;
  }
  const Datum& used = x.kind == kUnused ? y : x;
  const bool has_unused = x.kind == kUnused || y.kind == kUnused;
  if (x.kind == kStack || y.kind == kStack ||
      (x.kind == kList && y.kind == kList && x.items.size() != y.items.size())) {
    Datum* head = NewPhi(x, y, true);
    return {.kind = kStack, .items = {head}, .holds_numbers = phis_.back().is_number};
  }
  // The results of an operator are a list, where the code may take them for a tuple.
  const auto form = [](const Datum& side) { return side.kind == kList ? kTuple : side.kind; };
  if (!has_unused && (form(x) != form(y) || x.keys != y.keys || x.items.size() != y.items.size() ||
                      ((x.kind == kInstance || x.kind == kFunction) && x.name != y.name)))
    return *Mismatch();
  Datum contents = used;
  Datum* unused = has_unused ? heap_.New({.kind = kUnused}) : nullptr;
  heap_.Spend(used.items.size() / 4);
  for (size_t i = 0; i < used.items.size(); ++i) {
    contents.items[i] =
        Joined(x.kind == kUnused ? unused : x.items[i], y.kind == kUnused ? unused : y.items[i]);
  }
  return contents;
}

Datum* Join::JoinedOptionals(Datum* a, const Datum& x, Datum* b, const Datum& y) {
  const auto parts = [&](Datum* datum, const Datum& view) -> Data {
    if (view.kind == Datum::Kind::kMaybe) return view.items;
    if (view.kind == Datum::Kind::kUnused) return {datum, datum};
    return {heap_.Leaf(!view.is_none()),
            view.is_none() ? heap_.New({.kind = Datum::Kind::kUnused}) : datum};
  };
  const Data first = parts(a, x);
  const Data second = parts(b, y);
  const Data items = {Joined(first[0], second[0]), Joined(first[1], second[1])};
  return x.kind == Datum::Kind::kMaybe && items == x.items
             ? a
             : heap_.New({.kind = Datum::Kind::kMaybe, .items = items});
}

Datum* Join::JoinedLeaves(Datum* a, const Datum& x, Datum* b, const Datum& y) {
  const Memory::Handle* first = heap_.HandleOf(x);
  const Memory::Handle* second = heap_.HandleOf(y);
  if (first != nullptr && second != nullptr && first->storage == second->storage &&
      first->view == second->view && (IsOld(a) || IsOld(b)))
    return IsOld(a) ? a : b;
  const auto varies = [](const Datum& side) {
    return side.is_tensor() || side.leaf.Is<RuntimeNumber>() ||
           (side.leaf.Is<Dim>() && !side.leaf.AsDim().is_constant());
  };
  if (x.kind == y.kind && x.leaf == y.leaf) return a;
  if (x.kind == Datum::Kind::kUnused && !varies(y)) return b;
  if (y.kind == Datum::Kind::kUnused && !varies(x)) return a;
  if (x.is_text() || y.is_text() || (x.is_tensor() && y.is_number()) ||
      (x.is_number() && y.is_tensor()))
    return Mismatch();
  return NewPhi(x, y, false);
}

Datum* Join::Joined(Datum* a, Datum* b) {
  using enum Datum::Kind;
  if (a == b) return a;
  if (a == nullptr || b == nullptr) return nullptr;
  const auto nested = heap_.Nested();
  const Datum& x = sides_[0]->View(a);
  const Datum& y = sides_[1]->View(b);
  if (y.kind == kUnused && (is_loop_ || x.kind == kUnused || IsOld(a))) return a;
  if (x.kind == kUnused && IsOld(b) && !by_result_.contains(a)) return b;
  if (!is_loop_ && joined_.contains({a, b})) return joined_[{a, b}];
  if (is_loop_ && heap_.FailureOf(x)) {
    NoteIfFailed(x, a, b);
    return a;
  }
  const bool any_failed = heap_.FailureOf(x) || heap_.FailureOf(y);
  const bool is_optional = x.kind == kMaybe || y.kind == kMaybe ||
                           (x.is_none() != y.is_none() && x.kind != kUnused && y.kind != kUnused);
  Datum* result = a;
  if (is_optional && !any_failed) {
    result = JoinedOptionals(a, x, b, y);
  } else if (is_loop_ && by_result_.contains(a)) {
    by_result_[a]->sides[1] = y;
  } else if (!any_failed && (x.kind == kLeaf || x.kind == kUnused) &&
             (y.kind == kLeaf || y.kind == kUnused)) {
    result = JoinedLeaves(a, x, b, y);
  } else {
    Datum contents = JoinedContents(x, y);
    const bool is_mutable =
        contents.is_list() || contents.kind == kDict || contents.kind == kInstance;
    if (!is_loop_ || !HasSameContents(x, contents) || (is_mutable && IsOld(a)))
      result = heap_.New(std::move(contents));
    if (is_loop_ && !IsOld(a)) replaced_.insert(a);
    for (Datum* source : {a, b}) {
      if (is_mutable && source->kind != kUnused)
        changed_ |= heap_.Entangle(result, source) && IsOld(source);
    }
  }
  NoteIfFailed(*result, a, b);
  return joined_[{a, b}] = result;
}

Value Join::ValueOf(const Phi& phi, size_t side) {
  const Datum& datum = phi.sides[side];
  if (datum.kind == Datum::Kind::kUnused) return {};
  const Value value =
      phi.is_stack ? heap_.Stacked(datum, heap_.PooledAxis(phi.result)) : heap_.AsTensor(datum);
  if (value) value.shape();  // Refuses an unknown rank.
  return value;
}

Value Join::Placeholder(const Phi& phi, const Type& type) {
  Dims shape = type.shape.value();
  if (phi.is_stack) shape.front() = 0;
  for (const auto [position, size] : std::views::enumerate(shape)) {
    if (IsComputable(size)) continue;
    if (phi.is_stack) throw RaggedItems::Of(type, position);
    size = 1;
  }
  return Expand(Scalar(type.dtype, 0), shape);
}

void Join::NoteOriginals(const Phi& phi) {
  if (!phi.result->is_tensor()) return;
  for (const Datum& side : phi.sides) {
    for (Memory::Handle* tensor : HandlesIn(heap_, side))
      Memory::MayBeSame(heap_.HandleOf(*phi.result), tensor);
  }
}

std::vector<Memory::Storage*> Join::StoragesOf(const Phi& phi, size_t side) {
  std::vector<Memory::Storage*> storages;
  for (const Memory::Handle* tensor : HandlesIn(heap_, phi.sides[side]))
    storages.append_range(Memory::WithSources(tensor->storage));
  heap_.Spend(storages.size() / 4);
  return storages;
}

void Join::LinkResults(std::span<const std::pair<Datum*, std::vector<Memory::Storage*>>> results) {
  const Value doubt = heap_.builder().Unavailable(
      Code::kUndecidableAliasing,
      "whether its result is also another tensor depends on the inputs, and after a write to one "
      "the other is read; clone() the one that is written");
  for (const Phi& phi : phis_) NoteOriginals(phi);
  // A storage of a block that has ended lives on in the first result that has it.
  absl::flat_hash_map<const Memory::Storage*, Memory::Storage*> heirs;
  for (const auto& [result, storages] : results) {
    if (!result->is_tensor()) continue;
    Memory::Storage* own = heap_.HandleOf(*result)->storage;
    // A link to what another link leads to anyway would make a chain of branches cubic.
    absl::flat_hash_set<const Memory::Storage*> implied;
    for (const Memory::Storage* storage : storages) {
      if (!heap_.IsOpen(storage->block)) continue;
      for (const auto& link : storage->sources) implied.insert(link.other);
    }
    for (Memory::Storage* storage : storages) {
      if (heap_.IsOpen(storage->block) && !implied.insert(storage).second) continue;
      Memory::Storage* other =
          heap_.IsOpen(storage->block) ? storage : heirs.try_emplace(storage, own).first->second;
      if (other != own) Memory::MayAlias(*own, *other, doubt);
    }
  }
  // What a failed result shares with another inside a block is not followed.
  const Data others = std::ranges::to<Data>(std::views::keys(results));
  for (const Datum* failed : failed_) heap_.Derive(*failed, others);
}

}  // namespace opsmith

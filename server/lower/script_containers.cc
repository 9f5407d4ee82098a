// TorchScript's operators on lists, tuples, dicts and strings.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "builder/fold.h"
#include "builder/ops.h"
#include "lower/script_operators.h"

namespace opsmith {
namespace {

using enum Datum::Kind;

// Where Python's slice starts or ends.
int64_t SliceBound(const ScriptCall& call, size_t operand, int64_t size, int64_t step) {
  const Datum* given = call.Optional(operand, "");
  const int64_t lowest = step < 0 ? -1 : 0;
  const int64_t bound = given == nullptr ? kEnd : call.heap.Read(*given).AsInt();
  // Old archives write the largest integer for None.
  if (bound == kEnd) return (operand == 1) == (step > 0) ? lowest : size + lowest;
  return std::clamp(bound < 0 ? bound + size : bound, lowest, size + lowest);
}

template <typename Sequence>
Sequence Sliced(const ScriptCall& call, const Sequence& items) {
  const int64_t size = std::ssize(items);
  const Datum* given_step = call.Optional(3, "step");
  const int64_t step = given_step == nullptr
                           ? 1
                           : std::clamp(call.heap.Read(*given_step).AsInt(), -size - 1, size + 1);
  Require(step != 0, "its step is 0");
  Sequence picked;
  const int64_t end = SliceBound(call, 2, size, step);
  for (int64_t i = SliceBound(call, 1, size, step); step > 0 ? i < end : i > end; i += step)
    picked.push_back(items[i]);
  return picked;
}

// A tensor that holds the elements of the list's, which a write to either must not miss.
Datum* DrawnFrom(ScriptHeap& heap, const Datum& list, Value value, bool is_number) {
  Datum* drawn = heap.Holding(value, is_number);
  if (is_number) return drawn;
  const Value doubt = heap.builder().Unavailable(
      Code::kUndecidableAliasing,
      "it picks from a list at run time, and the item or the list is then written; clone() it");
  for (const Datum* item : list.items) {
    if (!item->is_tensor()) continue;
    Memory::MayAlias(heap.HandleOf(*drawn), heap.HandleOf(*item), doubt);
    Memory::MayBeSame(heap.HandleOf(*drawn), heap.HandleOf(*item));
  }
  return drawn;
}

bool HoldsNumbers(const Datum& list) {
  return list.holds_numbers || std::ranges::any_of(list.items, &Datum::is_number);
}

bool HoldsReals(const Datum& list) {
  return list.holds_reals || (!list.items.empty() && list.items.front()->is_real());
}

Datum* ListLike(ScriptHeap& heap, const Datum& other, Data items) {
  return heap.New({.kind = kList,
                   .items = std::move(items),
                   .holds_reals = HoldsReals(other),
                   .holds_any = other.holds_any});
}

Datum* Fold(ScriptHeap& heap, std::string_view function, Datum* first, const Data& items) {
  heap.Spend(items.size());
  for (const Datum* item : items) first = heap.Apply(function, {first, item});
  return first;
}

Datum* AreEqual(ScriptHeap& heap, const Datum& a, const Datum& b) {
  const auto nested = heap.Nested();
  if (a.kind == kLeaf) {
    if (a.is_number()) return heap.Apply("operator::eq", {&a, &b});
    if (a.is_tensor()) return heap.Apply("aten::is_nonzero", {heap.Apply("aten::eq", {&a, &b})});
    return heap.Leaf(a.leaf == heap.Read(b));
  }
  if (heap.Items(a).size() != heap.Items(b).size()) return heap.Leaf(false);
  Data equalities;
  for (const auto [x, y] : std::views::zip(a.items, b.items))
    equalities.push_back(AreEqual(heap, *x, *y));
  return Fold(heap, "operator::and_", heap.Leaf(true), equalities);
}

Argument KeyOf(ScriptHeap& heap, const Datum& key) {
  Argument content = heap.Read(key);
  if (key.is_tensor() || content.Is<RuntimeNumber>() ||
      (content.Is<Dim>() && !content.AsDim().is_constant()))
    Refuse("its key depends on the inputs");
  return content;
}

void Extend(ScriptHeap& heap, Datum& list, const Datum& tail) {
  if (tail.kind != kStack) {
    heap.Spend(heap.Items(tail).size());
    return list.items.append_range(Data(tail.items));
  }
  const Value end = heap.Stacked(tail);
  const Value start = heap.Stacked(list);
  Datum both = {.items = list.items};
  both.items.append_range(tail.items);
  list = {.kind = kStack,
          .items = {DrawnFrom(heap, both, start ? Concat({start, end}, 0) : end, false)},
          .holds_numbers = tail.holds_numbers};
}

// Only what a comparison of strings could tell apart need be as Python writes it.
std::string TextOf(ScriptHeap& heap, const Datum& datum) {
  const Argument content = heap.Read(datum);
  if (!datum.name.empty()) Refuse("it makes text of a member of an enum; use its value");
  if (content.Is<bool>()) return content.AsBool() ? "True" : "False";
  return datum.is_text() ? std::string(content.AsText()) : absl::StrCat(content.AsInt());
}

Datum* NewText(ScriptHeap& heap, std::string text) {
  heap.Spend(text.size() / sizeof(Datum));
  return heap.Leaf(heap.builder().arena().Keep(std::move(text)));
}

Datum* CallOnText(const ScriptCall& call, std::string_view text) {
  ScriptHeap& heap = call.heap;
  const auto other = [&] { return heap.Read(*call[1]).AsText(); };
  if (call.Is("len")) return heap.Leaf(std::ssize(text));
  if (call.Is("add")) return NewText(heap, absl::StrCat(text, other()));
  if (call.Is("lower")) return NewText(heap, absl::AsciiStrToLower(text));
  if (call.Is("upper")) return NewText(heap, absl::AsciiStrToUpper(text));
  if (call.Is("slice")) return NewText(heap, Sliced(call, std::string(text)));
  if (call.operands.size() == 2 && call.Is("startswith"))
    return heap.Leaf(text.starts_with(other()));
  if (call.operands.size() == 2 && call.Is("endswith")) return heap.Leaf(text.ends_with(other()));
  if (call.operands.size() == 2 && call.Is("find"))
    return heap.Leaf(static_cast<int64_t>(text.find(other())));
  if (!call.Is("format")) return nullptr;
  std::string filled;
  for (size_t i = 0; const std::string_view piece : absl::StrSplit(text, "{}")) {
    const std::string inserted = i > 0 ? TextOf(heap, *call[i]) : "";
    heap.Spend(1 + (inserted.size() / sizeof(Datum)));
    absl::StrAppend(&filled, inserted, piece);
    ++i;
  }
  return NewText(heap, std::move(filled));
}

Datum* CallOnDict(const ScriptCall& call, Datum* dict) {
  ScriptHeap& heap = call.heap;
  if (call.Is("len")) return heap.Leaf(std::ssize(dict->items));
  if (call.Is("values")) return ListLike(heap, *dict, dict->items);
  if (call.IsAnyOf({"copy", "dict"})) return heap.New(*dict);
  if (call.IsAnyOf({"keys", "items"})) {
    Data entries;
    heap.Spend(dict->items.size());
    for (const auto [key, item] : std::views::zip(dict->keys, dict->items)) {
      entries.push_back(call.Is("keys")
                            ? heap.Leaf(key)
                            : heap.New({.kind = kTuple, .items = {heap.Leaf(key), item}}));
    }
    return heap.List(entries);
  }
  if (call.Is("clear"))
    return &(heap.Mutate(dict) = {
                 .kind = kDict, .holds_reals = HoldsReals(*dict), .holds_any = dict->holds_any});
  if (call.Is("update")) {
    const Datum other = *call[1];
    if (other.kind != kDict) heap.Read(other);
    for (const auto [key, item] : std::views::zip(other.keys, other.items))
      SetEntry(heap, dict, key, item);
    return dict;
  }
  if (!call.IsAnyOf({"__contains__", "get", "setdefault", "_set_item", "pop", "Delete"}))
    return nullptr;
  const Argument key = KeyOf(heap, *call[1]);
  const size_t position = PositionOf(*dict, key);
  const bool is_there = position < dict->items.size();
  if (call.Is("__contains__")) return heap.Leaf(is_there);
  if (call.Is("_set_item") || (call.Is("setdefault") && !is_there)) {
    SetEntry(heap, dict, key, call[2]);
    return call.Is("_set_item") ? dict : call[2];
  }
  if (!is_there) return call.operands.size() > 2 ? call[2] : heap.Leaf({});
  Datum* item = dict->items[position];
  if (call.IsAnyOf({"pop", "Delete"})) {
    heap.Mutate(dict).holds_reals = HoldsReals(*dict);
    dict->keys.erase(dict->keys.begin() + static_cast<ptrdiff_t>(position));
    dict->items.erase(dict->items.begin() + static_cast<ptrdiff_t>(position));
  }
  return item;
}

// What a list of any length admits.
Datum* CallOnAnyList(const ScriptCall& call, Datum* list) {
  ScriptHeap& heap = call.heap;
  if (call.Is("append")) {
    heap.Mutate(list).items.push_back(call[1]);
    return list;
  }
  if (call.IsAnyOf({"list", "copy", "Size"})) return heap.New(*list);
  if (call.IsAnyOf({"add", "add_", "extend"})) {
    Datum* result = call.Is("add") ? heap.New(*list) : list;
    Extend(heap, heap.Mutate(result), *call[1]);
    return result;
  }
  if (call.Is("clear")) return &(heap.Mutate(list) = *ListLike(heap, *list, {}));
  if (call.Is("len"))
    return heap.Leaf(list->kind == kStack ? heap.Stacked(*list).dim(0)
                                          : Dim(std::ssize(list->items)));
  if (!call.Is("slice") || list->kind != kStack) return nullptr;
  const auto bound = [&](size_t index, int64_t fallback) {
    const Datum* given = call.Optional(index, "");
    return given == nullptr ? Dim(fallback) : heap.Read(*given).AsDim();
  };
  const int64_t step = bound(3, 1).constant();
  if (step <= 0) Refuse("it steps backwards through a list whose length depends on the inputs");
  const Value part = Slice(heap.Stacked(*list), 0, bound(1, 0), bound(2, kEnd), step);
  return heap.New({.kind = kStack,
                   .items = {DrawnFrom(heap, *list, part, false)},
                   .holds_numbers = list->holds_numbers});
}

Datum* EditList(const ScriptCall& call, Datum* list) {
  ScriptHeap& heap = call.heap;
  if (!call.IsAnyOf({"_set_item", "insert", "pop", "Delete", "reverse"})) return nullptr;
  const int64_t size = std::ssize(heap.Items(*list));
  const int64_t index = call.operands.size() > 1 ? heap.Read(*call[1]).AsInt() : -1;
  Data& items = heap.Mutate(list).items;
  list->holds_reals = HoldsReals(*list);
  heap.Spend(items.size() / sizeof(Datum));
  if (call.Is("reverse")) {
    std::ranges::reverse(items);
  } else if (call.Is("insert")) {
    items.insert(items.begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size),
                 call[2]);
  } else if (call.Is("_set_item")) {
    items[CheckedIndex(index, size)] = call[2];
  } else {
    const auto place = items.begin() + CheckedIndex(index, size);
    Datum* removed = *place;
    items.erase(place);
    return removed;
  }
  return list;
}

Datum* QueryList(const ScriptCall& call, const Datum& list) {
  ScriptHeap& heap = call.heap;
  if (call.Is("slice")) return ListLike(heap, list, Sliced(call, heap.Items(list)));
  if (call.Is("mul")) {
    Datum* repeated = ListLike(heap, list, {});
    for (int64_t count = heap.Read(*call[1]).AsInt(); count > 0 && !heap.Items(list).empty();
         --count)
      Extend(heap, *repeated, list);
    return repeated;
  }
  if (call.Is("sum"))
    return Fold(heap, "operator::add", HoldsReals(list) ? heap.Leaf(0.0) : heap.Leaf(0),
                heap.Items(list));
  if (call.IsAnyOf({"min", "max"}) && call.operands.size() == 1) {
    Datum* first = ItemAt(heap, list, *heap.Leaf(0));
    if (first->is_number() && !first->is_real() && !first->leaf.Is<Dim>())
      return Fold(heap, call.Is("min") ? "operator::and_" : "operator::or_", first,
                  heap.Items(list));
    return Fold(heap, call.Is("min") ? "torch::sym_min" : "torch::sym_max", first,
                heap.Items(list));
  }
  if (call.Is("sorted")) {
    Data items = heap.Items(list);
    const auto rank = [&](const Datum* item) {
      const Argument number = heap.Read(*item);
      if (std::isnan(number.AsDouble())) Refuse("it sorts a NaN, which has no place in the order");
      return std::pair(number.AsDouble(), item->is_real() ? 0 : number.AsInt());
    };
    std::ranges::stable_sort(items, {}, rank);
    return ListLike(heap, list, items);
  }
  if (!call.IsAnyOf({"any", "all", "__contains__", "count", "index"})) return nullptr;
  Data truths;
  for (const Datum* item : heap.Items(list)) {
    truths.push_back(call.operands.size() == 1 ? heap.Apply("operator::truth", {item})
                                               : AreEqual(heap, *item, *call[1]));
    if (call.Is("index") && heap.Read(*truths.back()).AsBool())
      return heap.Leaf(std::ssize(truths) - 1);
  }
  Require(!call.Is("index"), "the list does not hold the item");
  if (call.Is("count")) return Fold(heap, "operator::add", heap.Leaf(0), truths);
  return Fold(heap, call.Is("all") ? "operator::and_" : "operator::or_", heap.Leaf(call.Is("all")),
              truths);
}

Datum* NewDict(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  Datum* dict = heap.New({.kind = kDict});
  for (const Datum* entry : call.operands.empty() ? Data() : heap.Items(*call[0])) {
    Require(heap.Items(*entry).size() == 2, "an entry is not a pair");
    SetEntry(heap, dict, KeyOf(heap, *entry->items[0]), entry->items[1]);
  }
  return dict;
}

}  // namespace

size_t PositionOf(const Datum& container, const Argument& key) {
  return std::ranges::find(container.keys, key) - container.keys.begin();
}

void SetEntry(ScriptHeap& heap, Datum* container, const Argument& key, Datum* item) {
  Datum& changed = heap.Mutate(container);
  heap.Spend(changed.keys.size() / sizeof(Datum));
  const size_t position = PositionOf(changed, key);
  if (position == changed.keys.size()) {
    changed.keys.push_back(key);
    changed.items.emplace_back();
  }
  changed.items[position] = item;
}

Datum* ItemAt(ScriptHeap& heap, const Datum& container, const Datum& index) {
  if (const Value failure = heap.FailureOf(container)) throw FailedOperand(failure);
  if (container.kind == kDict || container.kind == kInstance) {
    const Argument key =
        container.kind == kDict ? KeyOf(heap, index) : NewText(heap, TextOf(heap, index))->leaf;
    const size_t position = PositionOf(container, key);
    Require(position < container.items.size(), "there is no entry '{}'",
            TextOf(heap, *heap.Leaf(index.is_text() || index.leaf.Is<Dim>() ? index.leaf : "")));
    return container.items[position];
  }
  const Dim position = heap.Read(index).AsDim();
  if (container.kind != kStack && position.is_constant())
    return container.items[CheckedIndex(position.constant(), std::ssize(heap.Items(container)))];
  if (container.kind == kStack && SurelyLess(position, 0) && position.is_constant() &&
      position.constant() > -std::ssize(container.items))
    return container.items[container.items.size() + position.constant()];
  const Value all = heap.Stacked(container);
  Require(static_cast<bool>(all), "it takes an item of an empty list");
  return DrawnFrom(heap, container, Select(all, 0, position), HoldsNumbers(container));
}

Datum* CallOnContainer(const ScriptCall& call) {
  ScriptHeap& heap = call.heap;
  if (call.Is("dict") && (call.operands.empty() || call[0]->kind != kDict)) return NewDict(call);
  if (call.operands.empty()) return nullptr;
  Datum* first = call[0];
  if (call.IsAnyOf({"__getitem__", "ModuleContainerIndex"})) return ItemAt(heap, *first, *call[1]);
  if (call.Is("str")) return NewText(heap, TextOf(heap, *first));
  if (const Value failure = heap.FailureOf(*first);
      failure &&
      call.IsAnyOf({"append", "extend", "insert", "pop", "list", "keys", "values", "items", "get",
                    "update", "reverse", "_set_item", "__contains__", "format"}))
    throw FailedOperand(failure);
  if (first->is_tensor() || first->is_number()) return nullptr;
  if (call.Is("eq")) return AreEqual(heap, *first, *call[1]);
  if (call.Is("ne")) return heap.Apply("torch::sym_not", {AreEqual(heap, *first, *call[1])});
  if (first->is_text()) return CallOnText(call, first->leaf.AsText());
  if (first->kind == kDict) return CallOnDict(call, first);
  if (!first->is_list() && first->kind != kTuple) return nullptr;
  if (Datum* result = CallOnAnyList(call, first)) return result;
  if (Datum* result = EditList(call, first)) return result;
  return QueryList(call, *first);
}

}  // namespace opsmith

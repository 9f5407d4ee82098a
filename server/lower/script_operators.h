// What `torch.name(...)` and `ops.domain.name(...)` mean in TorchScript, where one name serves
// tensors, numbers, strings and containers.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "lower/script_heap.h"

namespace opsmith {

struct ScriptCall {
  // Refuses a call that lacks this operand.
  Datum* operator[](size_t index) const;
  // The operand at this position or under this keyword. Null if it is left out or None.
  Datum* Optional(size_t index, std::string_view keyword) const;
  bool Is(std::string_view name) const { return target.name == name; }
  bool IsAnyOf(std::initializer_list<std::string_view> names) const;

  ScriptHeap& heap;
  Target target;
  Data operands;
  std::vector<std::pair<std::string_view, Datum*>> keywords;
  size_t expected = 0;  // As in `ScriptHeap::CallRule`.
};

// Gives a failed datum where it would refuse.
Datum* CallOperator(ScriptCall call);

// Each of these gives null for a call that is not of its kind.
Datum* CallOnContainer(const ScriptCall& call);
Datum* CallOnNumbers(const ScriptCall& call);
Datum* CallOnTensors(const ScriptCall& call);

// Python's `container[index]`.
Datum* ItemAt(ScriptHeap& heap, const Datum& container, const Datum& index);
// The position of `key` among those of a dict or an instance, or their count.
size_t PositionOf(const Datum& container, const Argument& key);
void SetEntry(ScriptHeap& heap, Datum* container, const Argument& key, Datum* item);

}  // namespace opsmith

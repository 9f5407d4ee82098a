// Where two paths through TorchScript code meet: after an If, and at the top of a Loop.
#pragma once

#include <array>
#include <deque>

#include "lower/script_heap.h"

namespace opsmith {

// A tensor or a number that depends on the path. ONNX passes it out of a block.
struct Phi {
  Datum* result;  // Its content is set once the node exists.
  std::array<Datum, 2> sides;
  bool is_stack = false;  // Whether the sides are lists, and the result the head of a stack.
  bool is_number = false;
};

class Join {
 public:
  // A loop's first side is the state at the top of an iteration, and its second that at the end.
  Join(ScriptHeap& heap, bool is_loop) : heap_(heap), is_loop_(is_loop), start_(heap.size()) {}

  // Makes the heap hold what is true on either side. Returns whether that changed it.
  bool Merge(const Excursion& first, const Excursion& second);
  std::deque<Phi>& phis() { return phis_; }
  // Fails the result, for the exception that is being handled.
  void Fail(const Phi& phi);

  // The value of one side, in that side's block. Null where nothing will read it.
  Value ValueOf(const Phi& phi, size_t side);
  // What passes for a value of `type` on a side that has none.
  static Value Placeholder(const Phi& phi, const Type& type);
  // The tensors whose memory the result is, on one side.
  std::vector<Memory::Storage*> StoragesOf(const Phi& phi, size_t side);
  // Notes that the result, as it now stands, may be any tensor of either side.
  void NoteOriginals(const Phi& phi);
  // Notes that each result may share memory with what its storages are shared with.
  void LinkResults(std::span<const std::pair<Datum*, std::vector<Memory::Storage*>>> results);

 private:
  bool IsOld(const Datum* datum) const { return heap_.AgeOf(datum) < start_; }
  Datum* Joined(Datum* a, Datum* b);
  Datum* JoinedOptionals(Datum* a, const Datum& x, Datum* b, const Datum& y);
  Datum* JoinedLeaves(Datum* a, const Datum& x, Datum* b, const Datum& y);
  Datum JoinedContents(const Datum& x, const Datum& y);
  Datum* NewPhi(const Datum& x, const Datum& y, bool is_stack);
  Datum* Mismatch();
  void NoteIfFailed(const Datum& result, Datum* a, Datum* b);

  ScriptHeap& heap_;
  bool is_loop_;
  size_t start_;
  std::array<const Excursion*, 2> sides_ = {};
  bool changed_ = false;
  std::deque<Phi> phis_;
  absl::flat_hash_map<const Datum*, Phi*> by_result_;
  absl::flat_hash_map<std::pair<Datum*, Datum*>, Datum*> joined_;
  absl::flat_hash_set<const Datum*> replaced_;
  Data failed_;
};

}  // namespace opsmith

// Shortens chains of nodes that only move elements: transposes, reshapes and their like.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "ir/schedule.h"

namespace opsmith {

// What such a chain does: it splits the axes of `source` into `parts`, puts those in `order`, and
// merges neighbours.
struct Move {
  Value source;
  Dims parts;  // None is 1.
  Ints order;
  int node_count = 0;
};

class MoveChains {
 public:
  explicit MoveChains(const UseCounts& uses) : uses_(uses) {}

  // For each node of a graph in turn, as `Rebuild` shows them. Null where nothing is gained.
  Value Shorten(const Node& old, const Call& call);

 private:
  const UseCounts& uses_;
  absl::flat_hash_map<Value, Move> moves_;  // By the old value that each gives.
};

}  // namespace opsmith

#include <algorithm>
#include <ranges>

#include "builder/ops.h"
#include "lower/script_flow.h"
#include "lower/script_join.h"

namespace opsmith {
namespace {

class BranchBuilder {
 public:
  BranchBuilder(ScriptHeap& heap, Join& join, std::array<Excursion, 2>& sides)
      : heap_(heap), join_(join), sides_(sides) {}

  void Build(Value condition) {
    std::vector<Phi*> phis;
    std::vector<std::pair<Datum*, std::vector<Memory::Storage*>>> aliases;
    for (Phi& phi : join_.phis()) {
      if (!AddOutput(phi)) continue;
      phis.push_back(&phi);
      aliases.emplace_back(phi.result, join_.StoragesOf(phi, 0))
          .second.append_range(join_.StoragesOf(phi, 1));
    }
    const std::vector<Memory::Storage*> storages = AddWrites();
    if (outputs_[0].empty()) return;
    for (const size_t side : {0, 1}) sides_[side].block->outputs = outputs_[side];
    const Values results =
        Ops("If", outputs_[0].size(), {condition},
            {{"then_branch", sides_[0].block}, {"else_branch", sides_[1].block}});
    for (const auto [phi, result] : std::views::zip(phis, results))
      *phi->result = *heap_.Holding(result, phi->is_number && !phi->is_stack);
    for (const auto [storage, result] :
         std::views::zip(storages, results | std::views::drop(phis.size())))
      heap_.memory().Replace(*storage, result);
    join_.LinkResults(aliases);
  }

 private:
  bool AddOutput(Phi& phi) {
    try {
      std::array<Value, 2> values;
      for (const size_t side : {0, 1})
        heap_.Resume(sides_[side], [&] { values[side] = join_.ValueOf(phi, side); });
      if (!values[0] && !values[1]) Refuse("a list is empty or uninitialized on both paths");
      for (const size_t side : {0, 1}) {
        if (!values[side]) values[side] = Join::Placeholder(phi, values[1 - side].type());
      }
      if (values[0].dtype() != values[1].dtype() || values[0].rank() != values[1].rank()) {
        Refuse("a variable is {} on one path and {} on the other; give it one dtype and rank",
               ToString(values[0].type()), ToString(values[1].type()));
      }
      for (const size_t side : {0, 1}) outputs_[side].push_back(values[side]);
      return true;
    } catch (const RaggedItems& ragged) {
      if (!std::exchange(heap_.PooledAxis(phi.result), ragged.axis)) return AddOutput(phi);
      join_.Fail(phi);
    } catch (const std::exception&) {
      join_.Fail(phi);
    }
    return false;
  }

  // Each tensor from outside that a branch writes to leaves the If as a further result.
  std::vector<Memory::Storage*> AddWrites() {
    std::vector<std::pair<Memory::Storage*, std::array<Value, 2>>> writes;
    absl::flat_hash_map<Memory::Storage*, size_t> positions;
    for (const size_t side : {0, 1}) {
      for (const auto& [storage, value] : sides_[side].writes) {
        const auto [position, is_new] = positions.try_emplace(storage, writes.size());
        if (is_new) writes.emplace_back(storage, std::array{storage->value, storage->value});
        writes[position->second].second[side] = value;
      }
    }
    std::vector<Memory::Storage*> storages;
    for (const auto& [storage, values] : writes) {
      const auto* spoiled = std::ranges::find_if(values, Memory::IsSpoiled);
      if (spoiled != values.end()) {
        heap_.memory().SpoilStorage(*storage, heap_.Hoisted(*spoiled));
        continue;
      }
      storages.push_back(storage);
      for (const size_t side : {0, 1}) outputs_[side].push_back(values[side]);
    }
    return storages;
  }

  ScriptHeap& heap_;
  Join& join_;
  std::array<Excursion, 2>& sides_;
  std::array<Values, 2> outputs_;
};

}  // namespace

void RunEitherBranch(ScriptHeap& heap, Value condition, absl::FunctionRef<void(bool)> branch) {
  Join join(heap, false);
  std::array<Excursion, 2> sides;
  for (const size_t side : {0, 1}) {
    try {
      sides[side] = heap.Explore([&] { branch(side == 0); });
    } catch (const Raised&) {
      return branch(side != 0);
    }
  }
  join.Merge(sides[0], sides[1]);
  BranchBuilder(heap, join, sides).Build(condition);
}

}  // namespace opsmith

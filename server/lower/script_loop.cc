// Runs a loop's body on ever more general states, until one holds at the top of every iteration.

#include <algorithm>
#include <ranges>

#include "builder/ops.h"
#include "lower/script_flow.h"
#include "lower/script_join.h"

namespace opsmith {
namespace {

using Storages = std::vector<Memory::Storage*>;

// A phi as a state of the Loop.
struct Carried {
  Phi* phi;
  Datum start;  // What the phi's result holds outside the loop.
  Value initial;
  std::vector<bool> varies;  // For each axis.
  bool is_failed = false;
  // Of the latest run:
  Value input;
  Memory::Storage* input_storage = nullptr;
  Value final;
  std::optional<RaggedItems> ragged;  // Why it must be pooled from now on.
  int64_t appended = 0;  // If it is a list that the body only appends to: by how many items.
};

class LoopBuilder {
 public:
  LoopBuilder(ScriptHeap& heap, const LoopHeader& header, absl::FunctionRef<Value(Dim)> body)
      : heap_(heap), header_(header), body_(body), join_(heap, true) {}

  bool Build() {
    for (changed_ = true; std::exchange(changed_, false);) {
      const size_t failures = heap_.failure_count();
      RunBody();
      if (header_.may_decline && (declines_ || heap_.failure_count() > failures)) return false;
    }
    Emit();
    return true;
  }

 private:
  void Bind(Carried& state) {
    Symbols& symbols = heap_.builder().arena().symbols();
    Facts facts = {state.initial.type()};
    for (const auto [size, varies] : std::views::zip(*facts.type.shape, state.varies)) {
      if (varies) size = symbols.Anonymous();
    }
    const bool is_number = state.phi->is_number && !state.phi->is_stack;
    if (is_number && facts.type.dtype == DType::kInt64)
      facts.contents = {symbols.Anonymous(Range())};
    state.input = heap_.builder().Input(facts);
    *state.phi->result = *heap_.Holding(state.input, is_number);
    state.input_storage = is_number ? nullptr : heap_.HandleOf(*state.phi->result)->storage;
    join_.NoteOriginals(*state.phi);
    heap_.ForgetStacked(state.phi->result);
  }

  void RunBody() {
    Builder& builder = heap_.builder();
    run_ = heap_.Explore([&] {
      const Dim iteration = builder.arena().symbols().Anonymous();
      builder.Input({{DType::kInt64, Dims()}, Dims{iteration}, true});
      builder.Input({{DType::kBool, Dims()}});
      for (Carried& state : Live()) Bind(state);
      for (auto& [storage, input] : written_) {
        input = builder.Input({storage->value.type()});
        heap_.memory().Replace(*storage, input);
      }
      goes_on_ = body_(iteration);
    });
    changed_ |= join_.Merge({}, run_);
    const size_t known = states_.size();
    for (Phi& phi : join_.phis() | std::views::drop(known)) states_.push_back({&phi, *phi.result});
    // Whether a list is only appended to is known once the others have been read.
    for (const bool lists : {false, true}) {
      for (Carried& state : Live()) {
        if (MayOnlyAppend(state) == lists) OrFail(state, [&] { ReadFinal(state); });
      }
    }
    NoteWrites();
    if (!changed_) CheckAliases();
    aliases_ = ResultAliases();
    for (Carried& state : Live()) *state.phi->result = state.start;
    for (Carried& state : Live()) {
      if (!state.ragged) OrFail(state, [&] { Widen(state); });
      if (!state.ragged) continue;
      heap_.PooledAxis(state.phi->result) = state.ragged->axis;
      OrFail(state, [&] { Start(state, std::exchange(state.ragged, std::nullopt)->pooled); });
    }
  }

  std::vector<std::reference_wrapper<Carried>> Live() {
    std::vector<std::reference_wrapper<Carried>> live;
    for (Carried& state : states_) {
      if (!state.is_failed) live.emplace_back(state);
    }
    return live;
  }

  void OrFail(Carried& state, absl::FunctionRef<void()> step) {
    try {
      return step();
    } catch (const RaggedItems& ragged) {
      if (!heap_.PooledAxis(state.phi->result)) return static_cast<void>(state.ragged = ragged);
      join_.Fail(*state.phi);
    } catch (const std::exception&) {
      join_.Fail(*state.phi);
    }
    state.is_failed = changed_ = true;
  }

  static bool MayOnlyAppend(const Carried& state) {
    const Datum& end = state.phi->sides[1];
    return end.kind == Datum::Kind::kStack && end.items.size() > 1 &&
           end.items[0] == state.phi->result;
  }

  void ReadFinal(Carried& state) {
    const Datum& end = state.phi->sides[1];
    const bool is_scanned = MayOnlyAppend(state) && !heap_.WasStacked(state.phi->result) &&
                            !heap_.PooledAxis(state.phi->result);
    state.appended = is_scanned ? std::ssize(end.items) - 1 : 0;
    heap_.Resume(run_, [&] {
      state.final = is_scanned ? heap_.Stacked({.kind = Datum::Kind::kList,
                                                .items = {end.items.begin() + 1, end.items.end()}})
                               : join_.ValueOf(*state.phi, 1);
      if (!state.final && state.initial)
        state.final = Join::Placeholder(*state.phi, state.initial.type());
    });
  }

  // `type` is that of a later value, for a state that starts without one.
  void Start(Carried& state, const Type& type) {
    const Phi& phi = *state.phi;
    state.initial = join_.ValueOf(phi, 0);
    if (!state.initial && !type.shape) Refuse("a list is empty or uninitialized in each iteration");
    if (!state.initial) state.initial = Join::Placeholder(phi, type);
    state.varies.assign(state.initial.rank(), false);
    changed_ = true;
    if (!phi.is_stack) return;
    state.varies.front() = true;
    *phi.result = state.start = *heap_.Tensor(state.initial);
  }

  void Widen(Carried& state) {
    const bool is_new = !state.initial;
    if (is_new) Start(state, state.final ? state.final.type() : Type());
    if (!state.final) return;
    const Value before = is_new ? state.initial : state.input;
    if (state.phi->is_stack) RequireSameItems(before.type(), state.final.type());
    if (before.dtype() != state.final.dtype() || before.rank() != state.final.rank()) {
      Refuse("a variable is {} before an iteration and {} after it; keep its dtype and rank",
             ToString(before.type()), ToString(state.final.type()));
    }
    for (int64_t axis = 0; axis < before.rank(); ++axis) {
      if (state.varies[axis] || before.dim(axis) == state.final.dim(axis)) continue;
      state.varies[axis] = changed_ = true;
    }
  }

  // What the loop may have written to is not to be read, from before its first iteration on.
  void Spoil(Memory::Storage* storage, Value cause) {
    if (!heap_.IsOpen(storage->block) || !spoiled_.insert(storage).second) return;
    changed_ = declines_ = true;
    if (header_.may_decline) return;
    std::erase_if(written_, [&](const auto& write) { return write.first == storage; });
    heap_.memory().SpoilStorage(*storage, heap_.Hoisted(cause));
  }

  void NoteWrites() {
    for (const auto& write : run_.writes) {
      const auto [storage, value] = write;
      if (std::erase(written_, write) > 0) {
        changed_ = true;  // What an earlier run wrote to has since become a state.
      } else if (Memory::IsSpoiled(value) || spoiled_.contains(storage)) {
        Spoil(storage, value);
      } else if (value != storage->value &&
                 !std::ranges::contains(written_ | std::views::keys, storage)) {
        written_.emplace_back(storage, Value());
        changed_ = true;
      }
    }
  }

  Storages AllStorages(const Carried& state) {
    Storages storages = join_.StoragesOf(*state.phi, 0);
    storages.append_range(join_.StoragesOf(*state.phi, 1));
    if (state.input_storage != nullptr) storages.push_back(state.input_storage);
    return storages;
  }

  // A state is a copy, so it must share its memory with nothing that an iteration writes to.
  void CheckAliases() {
    constexpr std::string_view kReason =
        "it writes to a tensor that goes by several names from one iteration to the next; write "
        "x = x + y for x += y, or clone() it";
    absl::flat_hash_map<const Memory::Storage*, const Carried*> writers;
    for (const auto& [storage, input] : written_) writers[storage] = nullptr;
    absl::flat_hash_set<const Memory::Storage*> contested;
    for (const Carried& state : Live()) {
      if (state.input_storage == nullptr || state.input_storage->version == 0) continue;
      for (Memory::Storage* storage : AllStorages(state)) {
        if (writers.try_emplace(storage, &state).first->second != &state) contested.insert(storage);
        Spoil(storage,
              heap_.builder().Unavailable(Code::kUndecidableAliasing, std::string(kReason)));
      }
    }
    for (Carried& state : Live()) {
      OrFail(state, [&] {
        for (const Memory::Storage* storage : AllStorages(state)) {
          if (contested.contains(storage) ||
              (writers.contains(storage) && writers[storage] != &state))
            Refuse(Code::kUndecidableAliasing, "{}", kReason);
        }
      });
    }
  }

  // A result is its last value, which may be what any state was at the top of that iteration.
  std::vector<std::pair<Datum*, Storages>> ResultAliases() {
    absl::flat_hash_map<const Memory::Storage*, const Carried*> by_input;
    for (const Carried& state : Live()) by_input[state.input_storage] = &state;
    std::vector<std::pair<Datum*, Storages>> aliases;
    for (const Carried& state : Live()) {
      Storages storages =
          header_.surely_runs ? join_.StoragesOf(*state.phi, 1) : AllStorages(state);
      absl::flat_hash_set<const Carried*> followed;
      for (size_t i = 0; i < storages.size(); ++i) {
        const auto earlier = by_input.find(storages[i]);
        if (earlier != by_input.end() && followed.insert(earlier->second).second)
          storages.append_range(AllStorages(*earlier->second));
      }
      aliases.emplace_back(state.phi->result, std::move(storages));
    }
    return aliases;
  }

  // A scan output has an axis for the iterations, and one for the items of each.
  Value Appended(const Carried& state, Value scanned) {
    Dims shape = state.initial.shape();
    const bool is_counted = header_.count && header_.count.contents();
    shape.front() = (is_counted ? Max(ToDim(header_.count), 0) : scanned.dim(0)) * state.appended;
    return Concat({state.initial, Reshape(scanned, shape)}, 0);
  }

  void Emit() {
    Block& block = *run_.block;
    Values operands = {header_.count, header_.condition};
    block.outputs = {goes_on_};
    auto live = Live();
    const auto scans = std::ranges::stable_partition(
        live, [](const Carried& state) { return state.appended == 0; });
    for (const Carried& state : std::span(live.begin(), scans.begin())) {
      operands.push_back(state.initial);
      block.outputs.push_back(state.final);
    }
    for (const auto& [storage, input] : written_) {
      operands.push_back(storage->value);
      block.outputs.push_back(
          std::ranges::find(run_.writes, storage, &Memory::Writes::value_type::first)->second);
    }
    if (operands.size() == 2) {
      if (live.empty()) return;
      // Old opsets need a state.
      operands.push_back(header_.condition);
      heap_.Resume(run_, [&] { heap_.builder().Input({{DType::kBool, Dims()}}); });
      block.outputs = {goes_on_, header_.condition};
    }
    for (const Carried& state : scans) {
      block.inputs.erase(std::ranges::find(block.inputs, state.input));
      block.outputs.push_back(state.final);
    }
    const Values results = Ops("Loop", block.outputs.size() - 1, operands, {{"body", &block}});
    const auto* result = results.begin();
    for (const Carried& state : std::span(live.begin(), scans.begin()))
      *state.phi->result = *heap_.Holding(*result++, state.phi->is_number && !state.phi->is_stack);
    for (const auto& [storage, input] : written_)
      heap_.memory().Replace(*storage, WithShape(*result++, input.shape()));
    result = results.end() - scans.size();
    for (const Carried& state : scans)
      *state.phi->result = *heap_.Tensor(Appended(state, *result++));
    join_.LinkResults(aliases_);
  }

  ScriptHeap& heap_;
  const LoopHeader& header_;
  absl::FunctionRef<Value(Dim)> body_;
  Join join_;
  std::deque<Carried> states_;
  Memory::Writes written_;  // The tensors from outside that it writes to, with the body's inputs.
  absl::flat_hash_set<const Memory::Storage*> spoiled_;
  Excursion run_;
  Value goes_on_;
  std::vector<std::pair<Datum*, Storages>> aliases_;
  bool changed_ = false;
  bool declines_ = false;
};

}  // namespace

bool RunAsLoop(ScriptHeap& heap, const LoopHeader& header, absl::FunctionRef<Value(Dim)> body) {
  bool is_built = false;
  try {
    Excursion attempt =
        heap.Tentatively([&] { is_built = LoopBuilder(heap, header, body).Build(); });
    for (Datum* datum : is_built ? attempt.edited : Data()) heap.Edit(datum) = attempt.edits[datum];
  } catch (const Raised&) {
    if (header.surely_runs) throw;
    return true;
  }
  return is_built;
}

}  // namespace opsmith

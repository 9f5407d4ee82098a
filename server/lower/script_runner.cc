#include "lower/script_runner.h"

#include <ranges>

#include "absl/strings/str_cat.h"
#include "builder/ops.h"
#include "lower/script_flow.h"

namespace opsmith {
namespace {

// Flattens what the model returns. The names are those that torch.export would give.
class ResultCollector {
 public:
  ResultCollector(ScriptHeap& heap, Graph& graph) : heap_(heap), graph_(graph) {}

  void Add(const Datum& result, const std::string& name, const Expression* type) {
    using enum Datum::Kind;
    const auto nested = heap_.Nested();
    if (result.is_none()) return;
    if (result.kind == kLeaf || result.kind == kStack || result.kind == kMaybe ||
        result.kind == kUnused)
      return AddLeaf(result, name);
    const auto& classes = heap_.script().classes;
    const auto named =
        classes.find(result.name.empty() && type != nullptr ? type->name : result.name);
    for (size_t i = 0; i < result.items.size(); ++i) {
      std::string key = name.empty() ? "" : absl::StrCat(i);
      if (i < result.keys.size() && result.keys[i].Is<std::string_view>()) {
        key = result.keys[i].AsText();
      } else if (result.kind == kTuple && named != classes.end() &&
                 i < named->second.fields.size()) {
        key = named->second.fields[i].name;
      }
      constexpr size_t kLongestName = 1024;
      Add(*result.items[i],
          absl::StrCat(name, name.empty() ? "" : "_", key).substr(0, kLongestName), nullptr);
    }
  }

  // ONNX keeps no state, so what the code has changed in the module is returned too. An attribute
  // that is assigned before it is read is only a scratch variable.
  void AddState(const ScriptRunner& runner, std::vector<Diagnostic>& warnings) {
    for (const auto& [now, before] : heap_.imported()) {
      if (now->kind != Datum::Kind::kInstance) {
        if (!IsSame(*now, before)) AddUpdated(*now, std::string(before.path), warnings);
        continue;
      }
      for (const auto [key, item, old] : std::views::zip(before.keys, now->items, before.items)) {
        if (item == old || !runner.WasRead(old) || item->is_text() || item->leaf.Is<bool>() ||
            IsSame(*item, *old))
          continue;
        AddUpdated(*item, absl::StrCat(before.path, before.path.empty() ? "" : ".", key.AsText()),
                   warnings);
      }
    }
  }

 private:
  bool IsSame(const Datum& a, const Datum& b) {
    const auto nested = heap_.Nested();
    if (a.is_tensor() && b.is_tensor()) {
      const Memory::Handle* first = heap_.HandleOf(a);
      const Memory::Handle* second = heap_.HandleOf(b);
      return first->storage == second->storage && first->view == second->view;
    }
    return a.leaf == b.leaf && a.keys == b.keys &&
           std::ranges::equal(a.items, b.items, [this](const Datum* x, const Datum* y) {
             return x == y || IsSame(*x, *y);
           });
  }

  void AddLeaf(const Datum& result, std::string name) {
    Value value;
    try {
      const Datum* leaf = &result;
      if (result.kind == Datum::Kind::kStack) {
        const Value all = heap_.Stacked(result);
        leaf = heap_.Tensor(
            result.holds_numbers && IsFloat(all.dtype()) ? Cast(all, DType::kFloat32) : all);
      }
      value = heap_.AsResult(*leaf);
    } catch (const FailedOperand& operand) {
      value = operand.value;
    } catch (const Refusal& refusal) {
      if (refusal.code() == Code::kLimitExceeded) throw;
      value = heap_.builder().Unavailable(
          refusal.code(), Format("the model's result is no ONNX output: {}", refusal.what()));
    }
    if (std::ssize(graph_.body->outputs) == kMaxResults)
      Refuse(Code::kLimitExceeded, "the model has over {} results", kMaxResults);
    graph_.body->outputs.push_back(value);
    graph_.output_names.push_back(heap_.builder().arena().Keep(std::move(name)));
  }

  void AddUpdated(const Datum& state, const std::string& name, std::vector<Diagnostic>& warnings) {
    const size_t first = graph_.output_names.size();
    Add(state, absl::StrCat(name, "_updated"), nullptr);
    if (first < graph_.output_names.size())
      warnings.push_back(MutationWarning(name, graph_.output_names[first]));
  }

  ScriptHeap& heap_;
  Graph& graph_;
};

}  // namespace

void RunScript(Interpreter& interpreter, const Script& script, const ScriptCut& cut, Graph& graph,
               std::vector<Diagnostic>& warnings) {
  ScriptHeap heap(interpreter, script);
  ScriptTaps taps(heap, cut, graph);
  ScriptRunner runner(heap, taps);
  bool ran_to_end = false;
  static constexpr Origin kResult = {.op = "return"};
  // The run cannot go on, so whatever was refused before may be in the way as well.
  const auto stop = [&](Code code, std::string reason) {
    heap.builder().set_origin(runner.origin());
    Values causes = heap.failures();
    causes.push_back(heap.builder().Unavailable(code, std::move(reason)));
    graph.body->outputs = heap.builder().Blocked(nullptr, causes, {Facts()});
    graph.output_names = {"output"};
  };
  heap.builder().set_origin(&kResult);
  try {
    Data arguments;
    for (const Object* argument : script.arguments)
      arguments.push_back(argument == nullptr ? nullptr : heap.Import(*argument, ""));
    const Datum* result = runner.Invoke(*script.entry, arguments);
    heap.builder().set_origin(&kResult);
    ResultCollector results(heap, graph);
    results.Add(*result, "", &script.entry->result_type);
    NumberUnnamedOutputs(graph, heap.builder().arena());
    results.AddState(runner, warnings);
    ran_to_end = true;
  } catch (const Raised& raised) {
    stop(Code::kInvalidGraph,
         Format("on inputs of these types the model raises an exception{}{}; check --input",
                raised.message.empty() ? "" : ": ", raised.message));
  } catch (const Refusal& refusal) {
    stop(refusal.code(), refusal.what());
  } catch (const FailedOperand&) {
    stop(Code::kUnsupportedUse, "it depends on a call that was refused");
  }
  taps.Finish(graph, ran_to_end);
}

}  // namespace opsmith

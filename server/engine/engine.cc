#include "engine/engine.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/supervisor.h"
#include "engine/job.h"
#include "engine/status.h"
#include "formats/native_graph.h"

namespace opsmith {
namespace {

// Whether the checker finds no type that the translation's opset lacks.
bool TakesItsTypes(const Job& job, const Translation& translation) {
  try {
    job.Write(translation, {.external_data_name = "model.onnx.data"});
    return true;
  } catch (const Refusal& refusal) {
    return refusal.code() != Code::kNotInOpset;
  }
}

// Those of `blockers` that `opset` does not have.
std::vector<Diagnostic*> GoneAt(Job& job, int opset, std::vector<Diagnostic*> blockers) {
  const Translation later = job.Translate(opset);
  if (later.blockers.empty() && !TakesItsTypes(job, later)) return {};
  absl::flat_hash_set<const Origin*> blocked;
  for (const Diagnostic& blocker : later.blockers) blocked.insert(blocker.origin);
  // A blocker without an origin is the checker's, which runs only when nothing else blocks.
  if (!later.blockers.empty()) blocked.insert(nullptr);
  std::erase_if(blockers, [&](const Diagnostic* each) { return blocked.contains(each->origin); });
  return blockers;
}

// Tries the later opsets, so that the number is one that was seen to work. The last comes first, or
// a blocker that never goes would cost a translation at each.
void FindLowestOpsets(Job& job, std::vector<Diagnostic>& blockers) {
  std::vector<Diagnostic*> open;
  for (Diagnostic& blocker : blockers) {
    if (blocker.code != Code::kNotInOpset) continue;
    blocker.code = Code::kUnsupportedUse;
    open.push_back(&blocker);
  }
  if (open.empty() || job.opset() == kMaxOpset) return;
  open = GoneAt(job, kMaxOpset, std::move(open));
  for (int opset = job.opset() + 1; opset <= kMaxOpset && !open.empty(); ++opset) {
    for (Diagnostic* blocker : GoneAt(job, opset, open)) {
      blocker->code = Code::kNotInOpset;
      blocker->lowest_opset = opset;
    }
    std::erase_if(open, [](const Diagnostic* each) { return each->lowest_opset.has_value(); });
  }
}

v1::Statistics StatisticsOf(const OnnxFiles& files, int opset) {
  v1::Statistics statistics;
  statistics.set_opset(opset);
  statistics.set_ir_version(files.ir_version);
  for (const auto& [op, count] : files.node_counts)
    statistics.set_node_count(statistics.node_count() + count);
  statistics.set_weight_bytes(files.weight_bytes);
  return statistics;
}

absl::Status RunJob(Job::Reader read, const v1::ConvertOptions& options, Conversion& owner,
                    absl::FunctionRef<absl::Status(Job&)> body) {
  if (absl::Status status = CheckOptions(options); !status.ok()) return status;
  return Guarded([&] {
    NoteStage(Stage::kRead);
    Job job(read, options, owner);
    NoteStage(Stage::kTranslate);
    return body(job);
  });
}

absl::StatusOr<Conversion> RunConvert(Job::Reader read, const v1::ConvertOptions& options,
                                      const EngineSettings& settings) {
  Conversion conversion;
  absl::Status status = RunJob(read, options, conversion, [&](Job& job) {
    Translation translation = job.Translate(job.opset());
    OnnxFiles files;
    if (translation.blockers.empty()) {
      NoteStage(Stage::kWrite);
      try {
        files = job.Write(translation, settings);
      } catch (const Refusal& refusal) {
        if (refusal.code() != Code::kNotInOpset) throw;
        translation.blockers.push_back({refusal.code(), refusal.what()});
      }
    }
    if (!translation.blockers.empty()) {
      FindLowestOpsets(job, translation.blockers);
      job.Locate(translation.blockers);
      return Failure(translation.blockers);
    }
    conversion.statistics = StatisticsOf(files, job.opset());
    conversion.model = std::move(files.model);
    conversion.external_data = std::move(files.external_data);
    conversion.warnings = ToList(translation.warnings, kMaxWarningBytes);
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return conversion;
}

absl::StatusOr<v1::Inspection> RunInspect(Job::Reader read, const v1::ConvertOptions& options) {
  Conversion owner;
  v1::Inspection inspection;
  absl::Status status = RunJob(read, options, owner, [&](Job& job) {
    inspection = InspectJob(job);
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return inspection;
}

auto ReaderOf(const SourceFile& file) {
  return [&](Arena& arena, Conversion& owner, const ReadOptions& request) {
    return ReadSource(file, owner.parsed_source, arena, request);
  };
}

auto ReaderOf(const v1::Graph& graph) {
  return
      [&](Arena& arena, Conversion&, const ReadOptions&) { return ReadNativeGraph(graph, arena); };
}

}  // namespace

absl::Status CheckOpset(int opset) {
  if (opset >= kMinOpset && opset <= kMaxOpset) return absl::OkStatus();
  return Failure(Code::kInvalidOption, Format("opset {} is not supported; choose one from {} to {}",
                                              opset, kMinOpset, kMaxOpset));
}

absl::Status CheckOptions(const v1::ConvertOptions& options) {
  // Skipping an option of a later release would give another model than was asked for.
  if (const auto& unknown = options.unknown_fields(); !unknown.empty()) {
    return Failure(Code::kInvalidOption,
                   Format("`options` has the unknown field {}; upgrade the server",
                          unknown.field(0).number()));
  }
  return options.has_opset() ? CheckOpset(options.opset()) : absl::OkStatus();
}

absl::StatusOr<Conversion> Convert(const SourceFile& file, const v1::ConvertOptions& options,
                                   const EngineSettings& settings) {
  return RunConvert(ReaderOf(file), options, settings);
}

absl::StatusOr<Conversion> Convert(const v1::Graph& graph, const v1::ConvertOptions& options,
                                   const EngineSettings& settings) {
  return RunConvert(ReaderOf(graph), options, settings);
}

absl::StatusOr<v1::Inspection> Inspect(const SourceFile& file, const v1::ConvertOptions& options) {
  return RunInspect(ReaderOf(file), options);
}

absl::StatusOr<v1::Inspection> Inspect(const v1::Graph& graph, const v1::ConvertOptions& options) {
  return RunInspect(ReaderOf(graph), options);
}

}  // namespace opsmith

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/engine.h"
#include "formats/onnx_writer.h"
#include "ir/graph.h"
#include "lower/lower.h"

namespace opsmith {

// A source graph at one opset.
struct Translation {
  int opset = 0;
  Graph graph;
  std::vector<Diagnostic> blockers;
  std::vector<Diagnostic> warnings;
};

// A source and a request's options, ready to go to any opset. Failures are refusals.
class Job {
 public:
  using Reader = absl::FunctionRef<Graph(Arena&, Conversion&, const ReadOptions&)>;

  // `owner` keeps what the written files point into.
  Job(Reader read, const v1::ConvertOptions& options, Conversion& owner);

  const Graph& source() const { return source_; }
  const Labels& labels() const { return labels_; }
  // The one asked for, or else the source's default.
  int opset() const { return options_.has_opset() ? options_.opset() : source_.opset; }

  Translation Translate(int opset);
  // Adds the source lines that are too costly to look up for every node.
  void Locate(const std::vector<Diagnostic>& blockers) const;
  // For a translation without blockers.
  OnnxFiles Write(const Translation& translation, const EngineSettings& settings) const;

 private:
  Graph Lowered(int opset, std::vector<Diagnostic>& warnings);
  Graph Legalized(Graph graph, int opset, std::vector<Diagnostic>& warnings);

  const v1::ConvertOptions& options_;
  Arena arena_;
  RuleOverlay overlay_;
  Labels labels_;
  std::vector<std::string_view> avoided_;
  std::vector<std::string> cut_from_;
  std::vector<std::string> cut_at_;
  Graph source_;
  ScriptCut script_cut_;
};

// The rest of `Inspect`, once the source is read.
v1::Inspection InspectJob(Job& job);

}  // namespace opsmith

// The one engine behind the CLI and the server. Thread-safe; nothing here throws.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/source.h"
#include "formats/spliced_file.h"
#include "opsmith/v1/conversion.pb.h"

namespace opsmith {

namespace v1 {
class Graph;
}

// What the caller's place allows. None of it changes a model that fits in one file.
struct EngineSettings {
  std::string external_data_name;  // As in `WriteOptions`.
  int64_t max_model_bytes = kMaxMessageBytes;
};

struct Conversion {
  // Recipes, which may point into the source.
  SplicedFile model;
  SplicedFile external_data;
  v1::Diagnostics warnings;
  v1::Statistics statistics;
  std::shared_ptr<const void> parsed_source;
  std::vector<std::shared_ptr<const void>> parsed_rules;
};

// The source must outlive the result.
absl::StatusOr<Conversion> Convert(const SourceFile& file, const v1::ConvertOptions& options,
                                   const EngineSettings& settings = {});
absl::StatusOr<Conversion> Convert(const v1::Graph& graph, const v1::ConvertOptions& options,
                                   const EngineSettings& settings = {});

// Converts the source at every opset, and writes nothing. A model that is refused is no failure.
absl::StatusOr<v1::Inspection> Inspect(const SourceFile& file, const v1::ConvertOptions& options);
absl::StatusOr<v1::Inspection> Inspect(const v1::Graph& graph, const v1::ConvertOptions& options);

absl::Status CheckOpset(int opset);
absl::Status CheckOptions(const v1::ConvertOptions& options);

// See ListOperatorsRequest for `name`.
absl::StatusOr<std::vector<v1::OperatorInfo>> ListOperators(std::string_view name, int opset);

}  // namespace opsmith

// The same calls in-process or through a server.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/supervisor.h"
#include "client/progress.h"
#include "engine/engine.h"
#include "opsmith/remote_settings.h"

namespace opsmith {

struct ConversionReport {
  v1::Diagnostics warnings;
  v1::Statistics statistics;
  int64_t file_bytes = 0;
  std::filesystem::path external_data;                  // Empty unless it was written.
  std::vector<std::filesystem::path> external_sources;  // What the model named.
};

// The checks of a source's weights. They are put off, so that they can run beside the writing.
using PendingChecks = std::vector<CrcCheck>;

class Converter {
 public:
  static std::unique_ptr<Converter> InProcess();
  // Each program defines this, by way of `OpsmithConnect`.
  static std::unique_ptr<Converter> Remote(const RemoteSettings& settings);

  virtual ~Converter() = default;

  // Replaces `output` whole, or leaves it as it was. Either path may be `kStandardStream`.
  absl::StatusOr<ConversionReport> ConvertFile(const std::filesystem::path& model,
                                               const std::filesystem::path& output,
                                               const v1::ConvertOptions& options,
                                               const OnProgress& on_progress = IgnoreProgress);
  absl::StatusOr<v1::Inspection> InspectFile(const std::filesystem::path& model,
                                             const v1::ConvertOptions& options);
  virtual absl::StatusOr<std::vector<v1::OperatorInfo>> ListOperators(std::string_view name,
                                                                      int opset) = 0;
  // OK if a replica says that it is serving.
  virtual absl::Status CheckHealth() { return absl::OkStatus(); }

 private:
  // The caller runs the `checks` that these leave before it reports or commits their outcome.
  virtual absl::StatusOr<v1::Inspection> Inspect(const SourceFile& file,
                                                 const v1::ConvertOptions& options,
                                                 PendingChecks& checks) = 0;
  virtual absl::StatusOr<Conversion> Convert(const SourceFile& file,
                                             const v1::ConvertOptions& options,
                                             const EngineSettings& settings, PendingChecks& checks,
                                             const OnProgress& on_progress) = 0;
};

// All that client/remote offers. The caller owns the result.
extern "C" Converter* OpsmithConnect(const RemoteSettings& settings);

}  // namespace opsmith

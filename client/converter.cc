#include "client/converter.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "base/byte_ranges.h"
#include "base/files.h"
#include "base/parallel.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "client/model_file.h"
#include "engine/status.h"
#include "formats/archive.h"
#include "formats/onnx_writer.h"

namespace opsmith {
namespace {

class CheckDeferrer final : public Supervisor {
 public:
  CheckDeferrer(std::string_view file, PendingChecks& checks) : file_(file), checks_(checks) {}

  bool TakesCrcCheck(const CrcCheck& check) override {
    // What was inflated does not outlive the engine's run.
    if (check.is_parsed || !RangeWithin(file_, check.bytes)) return false;
    checks_.push_back(check);
    return true;
  }

 private:
  std::string_view file_;
  PendingChecks& checks_;
};

class InProcessConverter final : public Converter {
 public:
  absl::StatusOr<std::vector<v1::OperatorInfo>> ListOperators(std::string_view name,
                                                              int opset) override {
    return opsmith::ListOperators(name, opset);
  }

 private:
  absl::StatusOr<v1::Inspection> Inspect(const SourceFile& file, const v1::ConvertOptions& options,
                                         PendingChecks& checks) override {
    const CheckDeferrer deferrer(file.bytes, checks);
    return opsmith::Inspect(file, options);
  }

  absl::StatusOr<Conversion> Convert(const SourceFile& file, const v1::ConvertOptions& options,
                                     const EngineSettings& settings, PendingChecks& checks,
                                     const OnProgress&) override {
    const CheckDeferrer deferrer(file.bytes, checks);
    return opsmith::Convert(file, options, settings);
  }
};

// Threads pay off only on large files, and memory bandwidth feeds no more than a few.
int ThreadsFor(size_t file_bytes) {
  constexpr size_t kBytesPerThread = size_t{4} << 20;
  constexpr int kMostThreads = 8;
  return static_cast<int>(std::min<size_t>(1 + (file_bytes / kBytesPerThread),
                                           std::min(AvailableCores(), kMostThreads)));
}

void RunChecks(const PendingChecks& checks, int busy_cores = 0) {
  size_t bytes = 0;
  for (const CrcCheck& check : checks) bytes += check.bytes.size();
  ParallelFor(checks.size(), std::max(1, ThreadsFor(bytes) - busy_cores),
              [&](size_t i) { CheckCrc(checks[i]); });
}

void Fill(AtomicFile& file, const SplicedFile& contents, int threads,
          const OnProgress& on_progress) {
  std::atomic<int64_t> written = 0;
  contents.Write(threads, [&](int64_t offset, std::string_view bytes) {
    file.WriteAt(offset, bytes);
    on_progress("writing", written += std::ssize(bytes), contents.size());
  });
}

// Two renames are not one step. So while the weights take their name, the output is a model that
// finds them under a hidden one.
void ReplacePair(const SplicedFile& model, AtomicFile& model_file, AtomicFile& data_file,
                 const std::filesystem::path& output) {
  const std::filesystem::path hidden = data_file.Link();
  absl::Cleanup unneeded = [&] { unlink(hidden.c_str()); };
  const std::string interim = WithDataLocation(
      model.ToString(),
      std::filesystem::proximate(hidden, std::filesystem::absolute(output).parent_path()).native());
  AtomicFile interim_file(output, std::ssize(interim));
  interim_file.WriteAt(0, interim);
  interim_file.Commit();
  std::move(unneeded).Cancel();
  data_file.Commit();
  model_file.Commit();
  unlink(hidden.c_str());
}

void RequireDataBeside(const std::filesystem::path& output,
                       const std::filesystem::path& data_path) {
  if (weakly_canonical(
          absolute(LinkTarget(LinkTarget(output).parent_path() / data_path.filename()))) !=
      weakly_canonical(absolute(LinkTarget(data_path)))) {
    Refuse(Code::kFileError,
           "{} is a link to another folder, where the model would not find its weights; name "
           "that file itself",
           output.native());
  }
}

void WriteFiles(const Conversion& conversion, const ModelFile& source, const PendingChecks& checks,
                const std::filesystem::path& output, const std::filesystem::path& data_path,
                const OnProgress& on_progress) {
  source.Protect(output);
  AtomicFile model_file(output, conversion.model.size());
  std::optional<AtomicFile> data_file;
  if (conversion.external_data.size() > 0) {
    source.Protect(data_path);
    RequireDataBeside(output, data_path);
    data_file.emplace(data_path, conversion.external_data.size(), output);
  }
  // Writes to one file take turns, which leaves a core for the checks.
  const int threads = ThreadsFor(conversion.model.size() + conversion.external_data.size());
  ParallelFor(2, threads, [&](size_t job) {
    if (job == 0) return RunChecks(checks, /*busy_cores=*/threads > 1 ? 1 : 0);
    Fill(model_file, conversion.model, threads, on_progress);
    if (data_file) Fill(*data_file, conversion.external_data, threads, on_progress);
  });
  source.CheckUnchanged();
  if (data_file && exists(output) && exists(data_path))
    return ReplacePair(conversion.model, model_file, *data_file, output);
  if (data_file) data_file->Commit();
  model_file.Commit();
}

// A model that changed underfoot is the true cause of whatever failed.
absl::Status WithModelFile(const std::filesystem::path& model,
                           absl::FunctionRef<absl::Status(ModelFile&)> use) {
  return Guarded([&] {
    ModelFile file(model);
    absl::Status status = Guarded([&] { return use(file); });
    if (!status.ok()) file.CheckUnchanged();
    return status;
  });
}

void WriteToStandardOutput(const SplicedFile& contents) {
  contents.Write(1, [](int64_t /*offset*/, std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
        std::fflush(stdout) != 0)
      Refuse(Code::kFileError, "cannot write standard output: {}",
             std::generic_category().message(errno));
  });
}

}  // namespace

std::unique_ptr<Converter> Converter::InProcess() { return std::make_unique<InProcessConverter>(); }

absl::StatusOr<ConversionReport> Converter::ConvertFile(const std::filesystem::path& model,
                                                        const std::filesystem::path& output,
                                                        const v1::ConvertOptions& options,
                                                        const OnProgress& on_progress) {
  ConversionReport report;
  absl::Status status = WithModelFile(model, [&](ModelFile& file) {
    const bool is_piped = output == kStandardStream;
    if (!is_piped) file.Protect(output);
    const std::filesystem::path data_path = is_piped ? "" : output.native() + ".data";
    PendingChecks checks;
    const auto conversion =
        Convert(file.source(), options, {data_path.filename()}, checks, on_progress);
    if (!conversion.ok() || is_piped) RunChecks(checks);
    if (!conversion.ok()) return conversion.status();

    report = {conversion->warnings, conversion->statistics,
              conversion->model.size() + conversion->external_data.size(),
              conversion->external_data.size() > 0 ? data_path : "", file.external_paths()};
    if (is_piped) {
      WriteToStandardOutput(conversion->model);
      file.CheckUnchanged();
    } else {
      WriteFiles(*conversion, file, checks, output, data_path, on_progress);
    }
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return report;
}

absl::StatusOr<v1::Inspection> Converter::InspectFile(const std::filesystem::path& model,
                                                      const v1::ConvertOptions& options) {
  absl::StatusOr<v1::Inspection> inspection;
  const absl::Status status = WithModelFile(model, [&](ModelFile& file) {
    PendingChecks checks;
    inspection = Inspect(file.source(), options, checks);
    RunChecks(checks);
    file.CheckUnchanged();
    return absl::OkStatus();
  });
  return status.ok() ? inspection : status;
}

}  // namespace opsmith

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>

#include "base/files.h"
#include "base/parallel.h"
#include "base/refusal.h"
#include "client/depfile.h"
#include "client/flags.h"
#include "client/model_file.h"
#include "client/report.h"
#include "client/session.h"
#include "engine/status.h"

namespace opsmith {
namespace {

namespace fs = std::filesystem;

int Print(const v1::Report& report, const Flags& flags, bool is_output_taken = false) {
  std::cerr << ProblemsText(report, flags.models.size() > 1);
  std::ostream& out = is_output_taken ? std::cerr : std::cout;
  out << (flags.json ? JsonText(report) : ResultText(report, !flags.operator_name.empty()))
      << std::flush;
  return report.status();
}

fs::path OutputOf(const fs::path& model, const Flags& flags) {
  if (!flags.output.empty()) return flags.output;
  if (model == kStandardStream) return model;
  const fs::path beside = fs::path(model).replace_extension(".onnx");
  return flags.output_dir.empty() ? beside : flags.output_dir / beside.filename();
}

fs::path Resolved(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : resolved;
}

// Finds what is wrong with the call as a whole, before any file is written.
void CheckPaths(const Flags& flags) {
  const auto require = [](bool condition, std::string_view fault) {
    if (!condition) Refuse(Code::kInvalidOption, "{}", fault);
  };
  const bool is_batch = flags.models.size() > 1;
  require(!is_batch || flags.output.empty(),
          "-o names one file; for several models, use --output-dir");
  std::map<fs::path, std::string> roles;
  const auto claim = [&](const fs::path& path, const std::string& role) {
    const auto [entry, is_new] = roles.try_emplace(Resolved(path), role);
    if (!is_new)
      Refuse(Code::kInvalidOption, "{} would be both {} and {}; rename one", path.native(),
             entry->second, role);
  };
  for (const fs::path& model : flags.models) {
    require(!model.empty(), "a model's name is empty");
    const fs::path output = OutputOf(model, flags);
    require(model != kStandardStream || (!is_batch && flags.output_dir.empty()),
            "a model on standard input has no name; convert it alone, with -o");
    require(flags.depfile.empty() || (model != kStandardStream && output != kStandardStream),
            "--depfile needs files; name the model and the output");
    require(output != kStandardStream || isatty(STDOUT_FILENO) == 0,
            "standard output is a terminal; redirect it, or name a file with -o");
    claim(output, Format("the output of {}", model.native()));
    claim(output.native() + ".data", Format("the external data of {}", output.native()));
  }
  for (const fs::path& rules : flags.options.rules) {
    if (roles.contains(Resolved(rules))) claim(rules, "a file of rules");
  }
  if (flags.depfile.empty()) return;
  for (const auto* sources : {&flags.models, &flags.options.rules}) {
    for (const fs::path& source : *sources) roles.try_emplace(Resolved(source), "a source");
  }
  claim(flags.depfile, "the depfile");
}

void CreateFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) Refuse(Code::kFileError, "cannot create {}: {}", folder.native(), error.message());
}

// Retrying is the advice only if it would mend every failure.
int Worse(int a, int b) {
  constexpr ExitStatus kFromBestToWorst[] = {kDone, kRetry, kRefused, kUsage, kFault};
  return std::ranges::max(a, b, {},
                          [&](int status) { return std::ranges::find(kFromBestToWorst, status); });
}

// Prints the reports in the order of the models, each as soon as it can.
std::vector<Session::Converted> ConvertAll(const Flags& flags) {
  const Session session(flags.options, flags.remote);
  std::vector<Session::Converted> results(flags.models.size());
  std::mutex mutex;
  size_t printed = 0;
  ParallelFor(results.size(), flags.jobs > 0 ? flags.jobs : AvailableCores(), [&](size_t i) {
    const fs::path output = OutputOf(flags.models[i], flags);
    Session::Converted result = session.Convert(
        flags.models[i], output, results.size() == 1 ? TerminalProgress() : IgnoreProgress);
    const std::scoped_lock lock(mutex);
    results[i] = std::move(result);
    for (; printed < results.size() && !results[printed].report.model().empty(); ++printed)
      Print(results[printed].report, flags, output == kStandardStream);
  });
  return results;
}

std::string DepfileText(const Flags& flags, const std::vector<Session::Converted>& results) {
  std::string text;
  for (size_t i = 0; i < results.size(); ++i) {
    std::vector<fs::path> sources = {flags.models[i]};
    sources.append_range(results[i].external_sources);
    if (std::ranges::contains(sources, Resolved(flags.depfile)))
      Refuse(Code::kFileError, "{} holds the model's weights; name another depfile",
             flags.depfile.native());
    sources.append_range(flags.options.rules);
    text += DepfileRule(OutputOf(flags.models[i], flags), sources);
  }
  return text;
}

int RunConvert(const Flags& flags) {
  int status = kDone;
  const absl::Status fault = Guarded([&] {
    CheckPaths(flags);
    if (!flags.output_dir.empty()) CreateFolder(flags.output_dir);
    std::optional<AtomicFile> depfile;
    if (!flags.depfile.empty()) depfile.emplace(flags.depfile, 0);
    const std::vector<Session::Converted> results = ConvertAll(flags);
    for (const Session::Converted& result : results) status = Worse(status, result.report.status());
    if (depfile && status == kDone) {
      depfile->WriteAt(0, DepfileText(flags, results));
      depfile->Commit();
    }
    return absl::OkStatus();
  });
  if (fault.ok()) return status;
  return Print(ReportOf(fault), {.json = flags.json},
               OutputOf(flags.models.front(), flags) == kStandardStream);
}

int RunHealth(const Flags& flags) {
  RemoteSettings anonymous = flags.remote;
  anonymous.token_file.clear();
  const int status = Print(ReportOf(Converter::Remote(anonymous)->CheckHealth()), flags);
  if (status == kDone && !flags.json) std::cout << "SERVING\n";
  return status;
}

}  // namespace

int Run(const Flags& flags) try {
  switch (flags.command) {
    case Flags::Command::kConvert:
      return RunConvert(flags);
    case Flags::Command::kInspect:
      return Print(Session(flags.options, flags.remote).Inspect(flags.models.front()), flags);
    case Flags::Command::kOps:
      return Print(Session(flags.options, flags.remote).ListOperators(flags.operator_name), flags);
    case Flags::Command::kHealth:
      return RunHealth(flags);
  }
  std::unreachable();
} catch (const Refusal& refusal) {
  return Print(ReportOf(Failure(refusal.code(), refusal.what())), flags);
}

int FailUsage(const std::string& message, bool json) {
  return Print(ReportOf(Failure(Code::kInvalidOption, message)), {.json = json});
}

}  // namespace opsmith

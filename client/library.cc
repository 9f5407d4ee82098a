#include "client/report.h"
#include "client/session.h"
#include "opsmith/client.h"

std::unique_ptr<opsmith::Converter> opsmith::Converter::Remote(const RemoteSettings& settings) {
  return std::unique_ptr<Converter>(OpsmithConnect(settings));
}

namespace opsmith::client {
namespace {

std::vector<Diagnostic> Plain(const google::protobuf::RepeatedPtrField<v1::Diagnostic>& messages) {
  std::vector<Diagnostic> diagnostics;
  for (const v1::Diagnostic& each : messages) {
    diagnostics.push_back(
        {each.code(), each.message(), each.op(), each.module_path(), each.source_line(),
         each.has_lowest_opset() ? std::optional(each.lowest_opset()) : std::nullopt,
         each.count()});
  }
  return diagnostics;
}

}  // namespace

Result Convert(const std::filesystem::path& model, const std::filesystem::path& output,
               const Options& options, const RemoteSettings& server) {
  const v1::Report report = Session(options, server).Convert(model, output).report;
  if (report.status() != kDone) {
    std::string text = ProblemsText(report);
    text.pop_back();
    throw Error(text, report.status(), Plain(report.errors()));
  }
  const v1::Statistics& statistics = report.statistics();
  return {report.external_data(),  statistics.opset(),        statistics.ir_version(),
          statistics.node_count(), statistics.weight_bytes(), Plain(report.warnings())};
}

}  // namespace opsmith::client

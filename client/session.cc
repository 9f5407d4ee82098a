#include "client/session.h"

#include "base/files.h"
#include "base/refusal.h"
#include "base/text.h"
#include "engine/status.h"
#include "utf8_validity.h"

namespace opsmith {
namespace {

// Protobuf's strings, and so ONNX's names, are UTF-8.
std::string RequireUtf8(std::string text) {
  if (!utf8_range::IsStructurallyValid(text))
    Refuse(Code::kInvalidOption, "'{}' is not UTF-8; give names and other text in that", text);
  return text;
}

void FillOptions(const client::Options& options, v1::ConvertOptions& proto) {
  const auto copy = [](const std::vector<std::string>& texts, auto* field) {
    for (const std::string& text : texts) *field->Add() = RequireUtf8(text);
  };
  if (options.opset) proto.set_opset(*options.opset);
  if (options.ir_version) proto.set_ir_version(*options.ir_version);
  copy(options.inputs, proto.mutable_inputs());
  proto.set_method(RequireUtf8(options.method));
  copy(options.input_names, proto.mutable_input_names());
  copy(options.output_names, proto.mutable_output_names());
  proto.set_fp16(options.fp16);
  proto.set_int32(options.int32);
  copy(options.cut_from, proto.mutable_cut_from());
  copy(options.cut_at, proto.mutable_cut_at());
  copy(options.avoid_ops, proto.mutable_avoid_ops());
  proto.set_external_data(static_cast<v1::ExternalData>(options.external_data));
  for (const auto& [key, value] : options.metadata)
    (*proto.mutable_metadata())[RequireUtf8(key)] = RequireUtf8(value);
  proto.set_warnings_as_errors(options.warnings_as_errors);
  proto.set_simplify(options.simplify);
  for (const std::filesystem::path& path : options.rules) proto.add_rules(MappedFile(path).bytes());
  copy(options.keep_ops, proto.mutable_keep_ops());
  proto.set_aten_fallback(options.aten_fallback);
}

std::string PathText(const std::filesystem::path& path) {
  return utf8_range::IsStructurallyValid(path.native()) ? path.native() : Printable(path.native());
}

ExitStatus ExitStatusOf(const absl::Status& status, const v1::Diagnostics& all) {
  if (IsRetryable(status)) return kRetry;
  if (all.diagnostics().empty())
    return absl::IsResourceExhausted(status) ? kRefused : kRetry;  // Not opsmith's answer.
  if (absl::IsInternal(status)) return kFault;
  if (absl::IsUnauthenticated(status)) return kUsage;
  return all.diagnostics(0).code() == Name(Code::kInvalidOption) ? kUsage : kRefused;
}

}  // namespace

v1::Report ReportOf(const absl::Status& status) {
  v1::Report report;
  if (status.ok()) return report;
  const v1::Diagnostics all = DiagnosticsOf(status);
  report.set_status(ExitStatusOf(status, all));
  *report.mutable_errors() = all.diagnostics();
  report.set_omitted_errors(all.omitted());
  if (!report.errors().empty()) return report;
  v1::Diagnostic& error = *report.add_errors();
  error.set_code(absl::StatusCodeToString(status.code()));
  error.set_message(Printable(status.message()));
  error.set_count(1);
  return report;
}

Session::Session(const client::Options& options, const RemoteSettings& server)
    : converter_(server.address.empty() ? Converter::InProcess() : Converter::Remote(server)),
      options_status_(Guarded([&] {
        FillOptions(options, options_);
        return CheckOptions(options_);
      })) {}

Session::Converted Session::Convert(const std::filesystem::path& model,
                                    const std::filesystem::path& output,
                                    const OnProgress& on_progress) const {
  const absl::StatusOr<ConversionReport> done =
      options_status_.ok() ? converter_->ConvertFile(model, output, options_, on_progress)
                           : options_status_;
  v1::Report report = ReportOf(done.status());
  report.set_model(PathText(model));
  if (!done.ok()) return {report};
  report.set_output(PathText(output));
  report.set_external_data(PathText(done->external_data));
  report.set_file_bytes(done->file_bytes);
  *report.mutable_statistics() = done->statistics;
  *report.mutable_warnings() = done->warnings.diagnostics();
  return {report, done->external_sources};
}

v1::Report Session::Inspect(const std::filesystem::path& model) const {
  const absl::StatusOr<v1::Inspection> inspection =
      options_status_.ok() ? converter_->InspectFile(model, options_) : options_status_;
  v1::Report report = ReportOf(inspection.status());
  report.set_model(PathText(model));
  if (inspection.ok()) *report.mutable_inspection() = *inspection;
  return report;
}

v1::Report Session::ListOperators(std::string_view name) const {
  const auto operators =
      converter_->ListOperators(name, options_.has_opset() ? options_.opset() : kDefaultOpset);
  v1::Report report = ReportOf(operators.status());
  if (operators.ok()) report.mutable_operators()->Add(operators->begin(), operators->end());
  return report;
}

}  // namespace opsmith

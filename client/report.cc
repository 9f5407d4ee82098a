#include "client/report.h"

#include <google/protobuf/json/json.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/refusal.h"
#include "base/text.h"

namespace opsmith {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

std::string Line(std::string_view text) { return Printable(text) + "\n"; }

std::string ByteCount(int64_t bytes) {
  constexpr double kThousand = 1000;
  auto amount = static_cast<double>(bytes) / kThousand;
  for (const std::string_view unit : {"kB", "MB"}) {
    if (amount < kThousand) return Format("{:.1f} {}", amount, unit);
    amount /= kThousand;
  }
  return Format("{:.1f} GB", amount);
}

std::string BlockerText(const v1::Diagnostic& blocker, std::string_view indent) {
  const std::string lowest =
      blocker.has_lowest_opset()
          ? Line(Format("{}  converts from opset {}", blocker.op().empty() ? "" : indent,
                        blocker.lowest_opset()))
          : "";
  if (blocker.op().empty())
    return Line(Format("{}{} [{}]", indent, blocker.message(), blocker.code())) + lowest;
  std::string text =
      Line(Format("{}{}: {} [{}]", indent, blocker.op(), blocker.message(), blocker.code()));
  const std::string others =
      blocker.count() > 1 ? Format(", and {} more like it", blocker.count() - 1) : "";
  text += Line(
      Format("{}  in {}{}", indent,
             blocker.module_path().empty() ? "the model itself" : "module " + blocker.module_path(),
             others));
  if (!blocker.source_line().empty())
    text += Line(Format("{}  at {}", indent, blocker.source_line()));
  return text + lowest;
}

std::string ErrorsText(const v1::Report& report, bool is_batch) {
  const v1::Diagnostic& first = report.errors(0);
  std::string text;
  if (first.op().empty()) {
    const bool is_about_model =
        is_batch || (!report.model().empty() && first.code() != Name(Code::kFileError) &&
                     first.code() != Name(Code::kInvalidOption));
    text = BlockerText(first, is_about_model ? Format("error: {}: ", report.model()) : "error: ");
  } else {
    const int count = report.errors_size() + report.omitted_errors();
    text = Line(Format("error: {}: refused, with {} {} in the way", report.model(), count,
                       count == 1 ? "blocker" : "blockers"));
  }
  for (int i = first.op().empty() ? 1 : 0; i < report.errors_size(); ++i)
    text += BlockerText(report.errors(i), "  ");
  if (report.omitted_errors() > 0)
    text += Line(Format("  and {} more; deal with those above first", report.omitted_errors()));
  return text;
}

std::string SummaryText(const v1::Report& report) {
  return Line(Format("wrote {}{}: opset {}, {} nodes, {}",
                     report.output() == "-" ? "standard output" : report.output(),
                     report.external_data().empty() ? "" : " and " + report.external_data(),
                     report.statistics().opset(), report.statistics().node_count(),
                     ByteCount(report.file_bytes())));
}

std::string OperatorText(const v1::OperatorInfo& info, bool with_schemas) {
  std::string text = Line(Format("{:44} {}", info.name(),
                                 !info.supported()       ? "blocked: " + info.reason()
                                 : info.limits().empty() ? "supported"
                                                         : "supported: " + info.limits()));
  if (!with_schemas) return text;
  for (const std::string& schema : info.schemas()) text += Line("  " + schema);
  return text;
}

// As --input takes them.
std::string TensorsText(std::string_view title, const Repeated<v1::TensorInfo>& tensors) {
  std::string text = Line(title);
  for (const v1::TensorInfo& tensor : tensors) {
    text += Line(Format("  {}:{}[{}]", tensor.name(), tensor.dtype().empty() ? "?" : tensor.dtype(),
                        tensor.has_rank() ? absl::StrJoin(tensor.dims(), ",") : "..."));
  }
  return text;
}

std::string CountsText(std::string_view title, const Repeated<v1::OperatorCount>& counts) {
  std::string text = counts.empty() ? "" : Line(title);
  for (const v1::OperatorCount& entry : counts)
    text += Line(Format("  {:5} {}", entry.count(), entry.name()));
  return text;
}

std::string InspectionText(const v1::Inspection& inspection) {
  std::string text = TensorsText("inputs", inspection.inputs());
  text += TensorsText("outputs", inspection.outputs());
  text += Line("weights") + Line("  " + ByteCount(inspection.weight_bytes()));
  text += CountsText("operators in the source", inspection.source_operators());
  text += CountsText(Format("operators at opset {}", inspection.opset()), inspection.operators());
  text += Line("opsets");
  for (const v1::OpsetRange& range : inspection.opsets()) {
    text +=
        Line(Format("  {:9} {}",
                    range.first() == range.last() ? Format("{}", range.first())
                                                  : Format("{} to {}", range.first(), range.last()),
                    range.converts() ? "converts" : "refused"));
    for (const v1::Diagnostic& blocker : range.blockers()) text += BlockerText(blocker, "    ");
  }
  return text;
}

}  // namespace

std::string ResultText(const v1::Report& report, bool with_schemas) {
  if (report.has_statistics()) return SummaryText(report);
  if (report.has_inspection()) return InspectionText(report.inspection());
  std::string text;
  for (const v1::OperatorInfo& info : report.operators()) text += OperatorText(info, with_schemas);
  return text;
}

std::string ProblemsText(const v1::Report& report, bool is_batch) {
  std::string text = report.errors().empty() ? "" : ErrorsText(report, is_batch);
  for (const v1::Diagnostic& warning : report.warnings()) {
    text += Line(Format("warning: {}{} [{}]", is_batch ? report.model() + ": " : "",
                        warning.message(), warning.code()));
  }
  return text;
}

std::string JsonText(const v1::Report& report) {
  std::string text;
  const absl::Status status =
      google::protobuf::json::MessageToJsonString(report, &text,
                                                  {.always_print_fields_with_no_presence = true,
                                                   .preserve_proto_field_names = true,
                                                   .unquote_int64_if_possible = true});
  Expect(status.ok(), "a report has no JSON form: {}", status.message());
  return text + "\n";
}

}  // namespace opsmith

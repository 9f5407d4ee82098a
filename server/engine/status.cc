#include "engine/status.h"

#include <algorithm>
#include <array>
#include <new>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/cord.h"
#include "base/refusal.h"
#include "base/text.h"

namespace opsmith {
namespace {

std::string Shown(std::string_view text, size_t longest = 1000) {
  const std::string escaped = Printable(text.substr(0, longest + 1));
  // The cut may split a character.
  return escaped.size() <= longest ? escaped : Printable(escaped.substr(0, longest)) + "...";
}

}  // namespace

void Shorten(v1::Diagnostics& all, size_t max_bytes) {
  constexpr size_t kFramingBytes = 3;
  auto& entries = *all.mutable_diagnostics();
  size_t bytes = 0;
  const auto rest = std::ranges::find_if(entries, [&](const v1::Diagnostic& entry) {
    return (bytes += entry.ByteSizeLong() + kFramingBytes) > max_bytes;
  });
  all.set_omitted(all.omitted() + static_cast<int>(entries.end() - rest));
  entries.erase(rest, entries.end());
}

v1::Diagnostics ToList(std::span<const Diagnostic> diagnostics, size_t max_bytes) {
  v1::Diagnostics list = ToProto(diagnostics);
  Shorten(list, max_bytes);
  if (list.omitted() == 0) return list;
  v1::Diagnostic& last = *list.add_diagnostics();
  last.set_code(Name(diagnostics.back().code));
  last.set_count(list.omitted());
  last.set_message(Format("{} more are left out; deal with those above first", list.omitted()));
  return list;
}

v1::Diagnostics ToProto(std::span<const Diagnostic> diagnostics) {
  v1::Diagnostics all;
  absl::flat_hash_map<std::array<std::string_view, 3>, v1::Diagnostic*> merged;
  for (const Diagnostic& diagnostic : diagnostics) {
    const Origin origin = diagnostic.origin == nullptr ? Origin() : *diagnostic.origin;
    v1::Diagnostic*& proto =
        merged[{diagnostic.message, origin.op,
                origin.source_line.empty() ? origin.module_path : origin.source_line}];
    if (proto == nullptr) {
      proto = all.add_diagnostics();
      proto->set_code(Name(diagnostic.code));
      proto->set_message(Shown(diagnostic.message));
      proto->set_op(Shown(origin.op));
      proto->set_module_path(Shown(origin.module_path));
      proto->set_source_line(Shown(origin.source_line));
    }
    proto->set_count(proto->count() + 1);
    if (diagnostic.lowest_opset)
      proto->set_lowest_opset(std::max(proto->lowest_opset(), *diagnostic.lowest_opset));
  }
  return all;
}

absl::Status Failure(std::span<const Diagnostic> diagnostics) {
  constexpr size_t kLongestSummary = 500;
  // The lowest code is the most basic fault: a wrong graph comes before what an opset lacks.
  absl::StatusCode code = StatusCodeOf(diagnostics.front().code);
  for (const Diagnostic& each : diagnostics) {
    if (StatusCodeOf(each.code) != absl::StatusCode::kOk)  // A warning may come along.
      code = std::min(code, StatusCodeOf(each.code));
  }
  v1::Diagnostics all = ToProto(diagnostics);
  const Diagnostic& first = diagnostics.front();
  std::string summary = Shown(
      first.origin == nullptr ? first.message : Format("{}: {}", first.origin->op, first.message),
      kLongestSummary);
  if (all.diagnostics_size() > 1)
    summary += Format(" (and {} more in the status details)", all.diagnostics_size() - 1);
  absl::Status status(code, summary);
  Shorten(all, kMaxFailureBytes);
  status.SetPayload(kDiagnosticsUrl, all.SerializeAsCord());
  return status;
}

absl::Status Failure(Code code, std::string message) {
  return Failure({{Diagnostic{code, std::move(message)}}});
}

v1::Diagnostics DiagnosticsOf(const absl::Status& status) {
  v1::Diagnostics diagnostics;
  if (!diagnostics.ParseFromString(status.GetPayload(kDiagnosticsUrl).value_or(absl::Cord())))
    diagnostics.Clear();
  return diagnostics;
}

bool IsRetryable(const absl::Status& status) {
  const v1::Diagnostics diagnostics = DiagnosticsOf(status);
  if (!diagnostics.diagnostics().empty())
    return diagnostics.diagnostics(0).code() == Name(Code::kBusy);
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

absl::Status Guarded(absl::FunctionRef<absl::Status()> body) {
  try {
    return body();
  } catch (const Refusal& refusal) {
    return Failure(refusal.code(), refusal.what());
  } catch (const std::bad_alloc&) {
    return Failure(Code::kLimitExceeded, "the conversion ran out of memory; give it more");
  } catch (const std::exception& fault) {
    return Failure(
        Code::kInternal,
        Format("opsmith has a fault; please report it with the model: {}", fault.what()));
  }
}

}  // namespace opsmith

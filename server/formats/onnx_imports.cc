#include "formats/onnx_imports.h"

#include "base/refusal.h"

namespace opsmith {

bool IsDefaultDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Of several imports, ONNX takes the highest and ONNX Runtime the last.
std::optional<int64_t> ImportedVersion(const Imports& imports, std::string_view domain) {
  std::optional<int64_t> last;
  std::optional<int64_t> highest;
  for (const onnx::OperatorSetIdProto& import : imports) {
    if (IsDefaultDomain(domain) ? !IsDefaultDomain(import.domain()) : import.domain() != domain)
      continue;
    last = import.version();
    highest = std::max(highest, last);
  }
  Require(last == highest, "the domain '{}' is imported at version {} and then at {}; keep one",
          domain, highest.value_or(0), last.value_or(0));
  return last;
}

}  // namespace opsmith

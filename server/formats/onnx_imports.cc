#include "formats/onnx_imports.h"

#include "base/refusal.h"

namespace opsmith {

bool IsDefaultDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Of several imports, ONNX takes the highest and ONNX Runtime the last.
Versions ImportedVersions(const Imports& imports) {
  const auto key = [](const onnx::OperatorSetIdProto& import) {
    return IsDefaultDomain(import.domain()) ? "" : std::string_view(import.domain());
  };
  Versions last;
  for (const onnx::OperatorSetIdProto& import : imports) last[key(import)] = import.version();
  for (const onnx::OperatorSetIdProto& import : imports) {
    Require(import.version() <= last[key(import)],
            "the domain '{}' is imported at version {} and then at {}; keep one", import.domain(),
            import.version(), last[key(import)]);
  }
  return last;
}

}  // namespace opsmith

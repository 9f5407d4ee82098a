// Steps of BatchNormalization and Gemm.

#include <algorithm>
#include <span>

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// The version before takes its first `count` operands in one dtype.
Results InOneDType(const OnnxNode& node, size_t count) {
  Values operands = node.inputs;
  const std::span shared = std::span(operands).first(count);
  const Type own = {operands.front().dtype()};
  if (std::ranges::none_of(shared, [&](Value x) { return Contradicts({x.dtype()}, own); }))
    return node.Previous(operands);
  const bool has_double = std::ranges::contains(shared, DType::kFloat64, &Value::dtype);
  for (Value& x : shared) x = Cast(x, has_double ? DType::kFloat64 : DType::kFloat32);
  Results results = node.Previous(operands);
  results.front() = Cast(results.front(), own.dtype);
  return results;
}

// Only inference means the same on both sides of these changes.
Value InferenceOnly(const OnnxNode& node, bool down) {
  if (node.output_count > 1)
    Refuse("BatchNormalization in training mode cannot change its version");
  return down ? InOneDType(node, node.inputs.size()) : node.Next(node.inputs);
}

Value GemmBelow11(const OnnxNode& node, Value a, Value b, Value c) {
  return node.Previous({a, b, c ? c : Like(a, 0)});
}

}  // namespace

void RegisterLayerSteps(OnnxSteps& steps) {
  steps.Down("BatchNormalization", 15, {},
             [](const OnnxNode& node) { return InOneDType(node, 3); });
  for (const int version : {9, 14}) {
    steps.Down("BatchNormalization", version, {},
               [](const OnnxNode& node) { return InferenceOnly(node, true); });
    steps.Up("BatchNormalization", version, {},
             [](const OnnxNode& node) { return InferenceOnly(node, false); });
  }
  steps.Down("Gemm", 11, {}, GemmBelow11);
}

}  // namespace opsmith

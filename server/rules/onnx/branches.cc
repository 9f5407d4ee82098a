#include <ranges>

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

Results IfBelow11(const OnnxNode& node) {
  const Block& yes = *node.attribute("then_branch").AsBlock();
  const Block& no = *node.attribute("else_branch").AsBlock();
  for (const auto [a, b] : std::views::zip(yes.outputs, no.outputs)) {
    if (a.type().shape != b.type().shape)
      Refuse("before 11, the branches of If must give results of one shape");
  }
  return node.Previous(node.inputs);
}

// From 18, these also take a plain tensor, or nothing.
Value OptionalBelow18(const OnnxNode& node, Value x) {
  if (x && x.dtype() == DType::kUnknown && !x.type().shape) return node.Previous({x});
  return node.Is("OptionalGetElement") ? x : Scalar(DType::kBool, static_cast<bool>(x));
}

}  // namespace

void RegisterBranchSteps(OnnxSteps& steps) {
  steps.Down("If", 11, {}, IfBelow11);
  steps.Down("OptionalGetElement OptionalHasElement", 18, {}, OptionalBelow18);
}

}  // namespace opsmith

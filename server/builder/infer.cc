#include "builder/infer.h"

#include <algorithm>

namespace opsmith {
namespace {

DType OutputDType(const Call& call, size_t index) {
  if (call.Is("Cast")) return FindDType(call.attribute("to").AsInt());
  const OnnxSchema::Parameter& output = call.schema->output(index);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const bool shares =
        call.inputs[i] && !output.group.empty() && call.schema->input(i).group == output.group;
    if (shares && call.inputs[i].dtype() != DType::kUnknown) return call.inputs[i].dtype();
  }
  if (call.schema->attribute("output_datatype") != nullptr)
    return DTypeFromOnnx(call.attribute("output_datatype").AsInt());
  return output.SoleDType();
}

OutputFacts InferTypes(const Call& call, Symbols& symbols) {
  if (call.Is("If") || call.Is("Loop") || call.Is("Scan")) return InferFromBlocks(call, symbols);
  const bool ranked =
      std::ranges::all_of(call.inputs, [](Value input) { return !input || input.type().shape; });
  // Before 7, these broadcast in a way of their own.
  if (ranked && call.schema->attribute("broadcast") != nullptr && !call.Is("Gemm")) {
    return {{{OutputDType(call, 0), call.input(0).shape()}}};
  }
  // With an empty list of axes, ONNX squeezes none and ONNX Runtime all.
  if (ranked && call.Is("Squeeze") && (call.input(1) || !call.attribute("axes").is_none()) &&
      call.FixedListOperand("axes", 1) == Ints())
    return {{{OutputDType(call, 0)}}};
  const std::vector<Dims> shapes = ranked ? InferShapes(call, symbols) : std::vector<Dims>();
  OutputFacts facts =
      shapes.empty() ? InferWithLibonnx(call, symbols) : OutputFacts(call.output_count);
  for (size_t i = 0; i < facts.size(); ++i) {
    Type& type = facts[i].type;
    if (type.dtype == DType::kUnknown) type.dtype = OutputDType(call, i);
    if (!shapes.empty()) type.shape = shapes[std::min(i, shapes.size() - 1)];
  }
  return facts;
}

}  // namespace

OutputFacts Infer(const Call& call, Symbols& symbols) {
  OutputFacts facts = InferTypes(call, symbols);
  Facts& first = facts.front();
  if (first.type.dtype == DType::kInt64 && first.type.shape && first.type.shape->size() <= 1) {
    const Dim size = Product(*first.type.shape);
    if (size.is_constant() && size.constant() <= kMaxContents) first.contents = InferContents(call);
  }
  first.non_negative = IsInteger(first.type.dtype) && InferNonNegative(call);
  return facts;
}

}  // namespace opsmith

#include "ir/onnx_guards.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "ir/einsum_labels.h"
#include "onnx/defs/schema.h"

namespace opsmith {
namespace {

using Context = onnx::InferenceContext;

const onnx::TensorShapeProto& ShapeOfInput(const Context& context, size_t index) {
  const bool is_given = index < context.getNumInputs() && context.getInputType(index) != nullptr;
  return is_given ? context.getInputType(index)->tensor_type().shape()
                  : onnx::TensorShapeProto::default_instance();
}

void RequireDivisor(const Context& context, const char* name) {
  const onnx::AttributeProto* given = context.getAttribute(name);
  Require(given == nullptr || (given->i() > 0 && given->i() <= kMaxResults),
          "{} must be from 1 to {}", name, kMaxResults);
}

void CheckDivisors(std::string_view op, const Context& context) {
  if (op == "DepthToSpace" || op == "SpaceToDepth") RequireDivisor(context, "blocksize");
  for (size_t i = 0; op.ends_with("Attention") && i < 3; ++i) {
    if (ShapeOfInput(context, i).dim_size() != 3) continue;
    RequireDivisor(context, "q_num_heads");
    RequireDivisor(context, "kv_num_heads");
  }
  if (op != "SplitToSequence" || context.getNumInputs() < 2) return;
  const onnx::TensorProto* split = context.getInputData(1);
  if (split == nullptr || split->dims_size() > 0) return;
  const auto is_set = [](auto part) { return part != 0; };
  Require(std::ranges::any_of(split->raw_data(), is_set) ||
              std::ranges::any_of(split->int32_data(), is_set) ||
              std::ranges::any_of(split->int64_data(), is_set),
          "the length of each part must be positive");
}

// libonnx looks up the output's letters without checking that an input has them, and goes through
// each ellipsis before it checks that it is as long as the first.
void CheckEquation(const Context& context) {
  Ints ranks;
  for (size_t i = 0; i < context.getNumInputs(); ++i) {
    if (!onnx::hasInputShape(context, i)) return;
    ranks.push_back(ShapeOfInput(context, i).dim_size());
  }
  const onnx::AttributeProto* equation = context.getAttribute("equation");
  if (equation == nullptr) return;
  ParseEinsum(equation->s(), ranks);
  const std::string_view inputs =
      std::string_view(equation->s()).substr(0, equation->s().find('-'));
  std::optional<int64_t> first;
  for (size_t i = 0; const std::string_view term : absl::StrSplit(inputs, ',')) {
    const int64_t unnamed = ranks[i++] - std::ranges::count_if(term, absl::ascii_isalpha);
    if (!term.contains('.')) continue;
    Require(first.value_or(unnamed) == unnamed, "each ellipsis must stand for as many axes");
    first = unnamed;
  }
}

// libonnx reads its first element unchecked.
void CheckDepth(const Context& context) {
  const onnx::TensorProto* depth = context.getNumInputs() > 1 ? context.getInputData(1) : nullptr;
  Require(depth == nullptr || !std::ranges::contains(depth->dims(), 0), "its depth is empty");
}

using AttributeRanges = std::vector<std::tuple<std::string, int64_t, int64_t>>;

// libonnx narrows these to int before it checks them, if it does.
AttributeRanges SmallAttributes(const onnx::OpSchema& schema) {
  constexpr int64_t kAxes = kMaxRank;
  constexpr int64_t kTypes = onnx::TensorProto::DataType_MAX;
  AttributeRanges ranges = {{"axis", -kAxes, kAxes},    {"batch_dims", 0, kAxes},
                            {"to", 1, kTypes},          {"dtype", 1, kTypes},
                            {"stash_type", 1, kTypes},  {"output_datatype", 1, kTypes},
                            {"output_dtype", 0, kTypes}};
  std::erase_if(
      ranges, [&](const auto& range) { return !schema.attributes().contains(std::get<0>(range)); });
  return ranges;
}

void CheckRanges(const AttributeRanges& ranges, const Context& context) {
  for (const auto& [name, lowest, highest] : ranges) {
    const onnx::AttributeProto* given = context.getAttribute(name);
    Require(given == nullptr || (given->i() >= lowest && given->i() <= highest),
            "{} must be from {} to {}", name, lowest, highest);
  }
}

// The positions of the inputs that have an element for each axis of the result.
std::vector<size_t> ShapeOperands(const onnx::OpSchema& schema) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < schema.inputs().size(); ++i) {
    const std::string_view name = schema.inputs()[i].GetName();
    if (name.ends_with("shape") || name == "size" || name == "sizes" ||
        schema.Name() == "ConstantOfShape")
      positions.push_back(i);
  }
  return positions;
}

}  // namespace

void GuardInference(onnx::OpSchema& schema) {
  if (!schema.has_type_and_shape_inference_function()) return;
  schema.TypeAndShapeInferenceFunction(
      [op = schema.Name(), shapes = ShapeOperands(schema), ranges = SmallAttributes(schema),
       infer = schema.GetTypeAndShapeInferenceFunction()](Context& context) {
        CheckRanges(ranges, context);
        CheckDivisors(op, context);
        if (op == "Einsum") CheckEquation(context);
        if (op == "OneHot") CheckDepth(context);
        for (const size_t position : shapes) {
          for (const auto& length : ShapeOfInput(context, position).dim()) {
            Require(length.dim_value() <= kMaxResults, "a tensor has over {} axes", kMaxRank);
          }
        }
        infer(context);
      });
}

}  // namespace opsmith

// The steps up from opset 6, which is a source but never a target.

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

// Before 7, `axis` says where the second operand's axes start among the first's.
Value BroadcastFrom7(const OnnxNode& node, Value a, Value b, bool broadcasts,
                     std::optional<Axis> axis) {
  if (broadcasts && axis) b = Unsqueeze(b, AxisRange(b.rank(), a.rank() - *axis));
  return node.Next({a, b});
}

Value GemmFrom7(const OnnxNode& node, bool /*broadcast*/) { return node.Next(node.inputs); }

// Before 7, a slope of several elements has one for each channel.
Value PReluFrom7(const OnnxNode& node, Value x, Value slope) {
  return node.Next({x, slope.rank() == 1 && x.rank() > 2 ? AlongAxis(slope, 1, x.rank()) : slope});
}

Results InferenceFrom7(const OnnxNode& node, bool is_test) {
  if (!is_test) Refuse("it is in training mode; set is_test, or export the model for inference");
  // From 7, `spatial` also says that the parameters have one number for each element.
  const bool is_per_channel = node.Is("BatchNormalization") && node.input(1).rank() == 1;
  return node.Next(node.inputs, is_per_channel ? Attributes{{"spatial", {}}} : Attributes());
}

Results RecurrentFrom7(const OnnxNode& node, bool /*output_sequence*/) {
  return node.Next(node.inputs);
}

Value UpsampleFrom7(const OnnxNode& node, Value x, double height, double width,
                    std::string_view mode) {
  return node.Next({x}, {{"scales", Argument::List{1.0, 1.0, height, width}},
                         {"mode", mode == "bilinear" ? "linear" : mode}});
}

}  // namespace

void RegisterOpset6Steps(OnnxSteps& steps) {
  steps.Up("Add And Div Equal Greater Less Mul Or Pow Sub Xor", 7, {"broadcast", "axis"},
           BroadcastFrom7);
  steps.Up("Gemm", 7, {"broadcast"}, GemmFrom7);
  steps.Up("PRelu", 7, {}, PReluFrom7);
  steps.Up("BatchNormalization Dropout", 7, {"is_test"}, InferenceFrom7);
  steps.Up("GRU LSTM RNN", 7, {"output_sequence"}, RecurrentFrom7);
  steps.Up("Upsample", 7, {"height_scale", "width_scale", "mode"}, UpsampleFrom7);
  steps.Compatible("AveragePool", 7);
}

}  // namespace opsmith

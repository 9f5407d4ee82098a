// Steps of Fourier transforms and their windows.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "builder/ops.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

constexpr int64_t kMaxMatrixElements = int64_t{1} << 24;

// A transform along one axis. An element has one part if it is real, and two if it is complex.
struct Transform {
  bool gives_real() const { return inverse && onesided; }
  int64_t half() const { return (length / 2) + 1; }
  int64_t most_inputs() const { return gives_real() ? half() : length; }
  int64_t outputs() const { return onesided && !inverse ? half() : length; }
  int64_t output_parts() const { return gives_real() ? 1 : 2; }

  double Weight(int64_t input) const {
    if (!inverse) return 1;
    const bool stands_for_its_mirror = onesided && input != 0 && 2 * input != length;
    return (stands_for_its_mirror ? 2 : 1) / static_cast<double>(length);
  }

  // It has a row for each part of each input, and a column for each part of each output.
  Tensor Matrix(DType dtype, int64_t inputs, int64_t input_parts) const {
    if (length > kMaxMatrixElements ||
        inputs * input_parts * outputs() * output_parts() > kMaxMatrixElements) {
      Refuse(Code::kLimitExceeded, "before 17, a DFT of length {} needs too large a matrix",
             length);
    }
    const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    std::vector<double> elements;
    for (int64_t row = 0; row < inputs * input_parts; ++row) {
      const int64_t input = row / input_parts;
      const bool imaginary = row % input_parts == 1;
      for (int64_t output = 0; output < outputs(); ++output) {
        const double angle = turn * static_cast<double>(input * output % length);
        const double cos = Weight(input) * std::cos(angle);
        const double sin = Weight(input) * std::sin(angle);
        elements.push_back(imaginary ? -sin : cos);
        if (!gives_real()) elements.push_back(imaginary ? cos : sin);
      }
    }
    return Tensor::Of(dtype, {inputs * input_parts, outputs() * output_parts()}, elements);
  }

  int64_t length;
  bool inverse;
  bool onesided;
};

Value DftByMatrix(const OnnxNode& /*node*/, Value self, Value length, Axis axis, bool inverse,
                  bool onesided) {
  const Dim given = self.dim(axis);
  const Dim points = length ? ToDim(length) : (inverse && onesided ? (given - 1) * 2 : given);
  if (!points.is_constant()) Refuse("before 17, a DFT needs a fixed length");
  const int64_t parts = self.dim(-1).constant();
  Require(axis < self.rank() - 1 && (parts == 1 || parts == 2),
          "its last axis must hold the parts of real or complex numbers");
  Require(points.constant() > 0 && given != 0, "it needs a positive length");
  const Transform transform = {points.constant(), inverse, onesided};

  // Rows for the zeros that pad a short signal are left out, where their number is known.
  int64_t inputs = transform.most_inputs();
  if (given.is_constant()) inputs = std::min(inputs, given.constant());
  Value x = Slice(MoveAxis(Widened(self), axis, -2), -2, 0, inputs);
  const Value matrix = Builder::Current().Constant(transform.Matrix(x.dtype(), inputs, parts));
  x = Pad(x, Replaced(Dims(2 * x.rank(), 0), -2, Max(inputs - given, 0)));
  const Dims batch = Before(x.shape(), -2);
  const Value y = Reshape(Op("MatMul", {Reshape(x, Joined(batch, {inputs * parts})), matrix}),
                          Joined(batch, {transform.outputs(), transform.output_parts()}));
  return Cast(MoveAxis(y, -2, axis), self.dtype());
}

Value DftBelow20(const OnnxNode& node, Value x, Value length, Value axis) {
  const Dim index = axis ? ToDim(axis) : -2;
  if (!index.is_constant()) Refuse("before 20, a DFT needs a fixed axis");
  return node.Previous({x, length}, {{"axis", NormalizeAxis(index.constant(), x.rank())}});
}

Value DftFrom20(const OnnxNode& node, Value x, Value length, int64_t axis) {
  return node.Next({x, length, SizeScalar(axis)});
}

Value Stft(const OnnxNode& /*node*/, Value signal, Value step, Value window, Value frame_length,
           bool onesided) {
  Require(signal.rank() == 3, "its signal must be of rank 3");
  const Dim length = window ? window.dim(0) : (frame_length ? ToDim(frame_length) : signal.dim(1));
  Value frames = Windows(Widened(signal), 1, length, ToDim(step));
  if (window) frames = frames * Unsqueeze(Widened(window), {1});
  return Cast(Op("DFT", {frames}, {{"onesided", onesided}}), signal.dtype());
}

// Each window is a polynomial in Hann's, which as a squared sine loses no digits near its ends.
Value CosineWindow(const OnnxNode& node, Value size, bool periodic) {
  const DType dtype = node.result().dtype;
  if (!IsFloat(dtype)) Refuse("before 17, a window must be of floats");
  const DType wide = IsHalf(dtype) ? DType::kFloat32 : dtype;
  const Dim count = ToDim(Cast(size, DType::kInt64));
  const Value period = Cast(SizeScalar(periodic ? count : count - 1), wide);
  const Value sine = Sin(Cast(Iota(count), wide) / period * std::numbers::pi);
  const Value hann = sine * sine;
  if (node.Is("HammingWindow")) return Cast(hann * (21.0 / 23) + 2.0 / 23, dtype);
  return Cast(node.Is("BlackmanWindow") ? hann * (hann * 0.64 + 0.36) : hann, dtype);
}

}  // namespace

void RegisterSignalSteps(OnnxSteps& steps) {
  steps.Down("DFT", 17, {"axis", "inverse", "onesided"}, DftByMatrix);
  steps.Down("DFT", 20, {}, DftBelow20);
  steps.Up("DFT", 20, {"axis"}, DftFrom20);
  steps.Down("STFT", 17, {"onesided"}, Stft);
  steps.Down("BlackmanWindow HammingWindow HannWindow", 17, {"periodic"}, CosineWindow);
}

}  // namespace opsmith

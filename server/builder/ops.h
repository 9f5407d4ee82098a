// The vocabulary of rules and steps: ONNX at the pinned opset, emitted through the current builder.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "base/refusal.h"
#include "builder/sizes.h"
#include "ir/argument.h"
#include "ir/value.h"

namespace opsmith {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
// As the end of a slice: up to the end of the axis.
inline constexpr int64_t kEnd = INT64_MAX;

// An attribute that is None is left out.
Value Op(std::string_view op, Values inputs, Attributes attributes = {});
Values Ops(std::string_view op, size_t output_count, Values inputs, Attributes attributes = {});

Value FloatScalar(DType dtype, double number);
Value IntScalar(DType dtype, int64_t number);

template <typename T>
concept Number = std::is_arithmetic_v<T>;

// A 0-d constant.
template <Number T>
Value Scalar(DType dtype, T number) {
  if constexpr (std::integral<T>) {
    return IntScalar(dtype, static_cast<int64_t>(number));
  } else {
    return FloatScalar(dtype, number);
  }
}

// A 0-d constant of the dtype of `x`.
Value Like(Value x, Number auto number) { return Scalar(x.dtype(), number); }
// `size` as a scalar of the dtype of `x`.
Value SizeLike(Value x, Dim size);

// The number in a constant of one element.
std::optional<double> FixedNumber(Value x);
// The same for a float, if an attribute, which is a float32, holds it exactly.
std::optional<double> AsFloatAttribute(Value number);

// ONNX's arithmetic: one dtype, and integer division that truncates.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator-(Value a);
Value operator+(Value a, Number auto b) { return a + Like(a, b); }
Value operator-(Value a, Number auto b) { return a - Like(a, b); }
Value operator*(Value a, Number auto b) { return a * Like(a, b); }
Value operator/(Value a, Number auto b) { return a / Like(a, b); }
Value operator-(Number auto a, Value b) { return Like(b, a) - b; }
Value operator/(Number auto a, Value b) { return Like(b, a) / b; }

Value Abs(Value x);
Value Exp(Value x);
Value Log(Value x);
Value Sqrt(Value x);
Value Floor(Value x);
Value Sin(Value x);
Value Cos(Value x);

Value Equal(Value a, Value b);
Value Less(Value a, Value b);
Value Greater(Value a, Value b);
Value Equal(Value a, Number auto b) { return Equal(a, Like(a, b)); }
Value Less(Value a, Number auto b) { return Less(a, Like(a, b)); }
Value Greater(Value a, Number auto b) { return Greater(a, Like(a, b)); }
Value Not(Value a);
Value And(Value a, Value b);
Value Or(Value a, Value b);
Value Where(Value condition, Value a, Value b);
Value Where(Value condition, Value a, Number auto b) { return Where(condition, a, Like(a, b)); }
Value Where(Value condition, Number auto a, Value b) { return Where(condition, Like(b, a), b); }

Value Cast(Value x, DType dtype);
// Half-precision values as float32, where intermediate results would overflow or lose digits.
Value Widened(Value x);

// `shape` may hold one -1. A 0 means 0.
Value Reshape(Value x, const Dims& shape);
Value Flat(Value x);
Value Unsqueeze(Value x, const Ints& axes);
Value Squeeze(Value x, const Ints& axes);
// Adds leading axes.
Value WithRank(Value x, int64_t rank);
// Adds trailing axes, so that a vector broadcasts along `axis` of a tensor of rank `rank`.
Value AlongAxis(Value vector, int64_t axis, int64_t rank);
Value Transpose(Value x, const Ints& permutation);
Value SwapAxes(Value x, int64_t a, int64_t b);
Value MoveAxis(Value x, int64_t from, int64_t to);
// Broadcasts `x` to exactly `shape`.
Value Expand(Value x, const Dims& shape);
Dims BroadcastShape(const Values& values);

// Python's x[start:end:step] along `axis`.
Value Slice(Value x, int64_t axis, Dim start, Dim end, int64_t step = 1);
// Python's x[index] along `axis`.
Value Select(Value x, int64_t axis, Dim index);
Value Gather(Value x, int64_t axis, Value indices);
// Leaves out the parts that are empty along `axis`.
Value Concat(Values parts, int64_t axis);
Values Split(Value x, int64_t axis, const Dims& sizes);
// `pads` has every beginning, then every end.
Value Pad(Value x, const Dims& pads, Value fill = {}, std::string_view mode = "constant");

// 0, 1, ..., count - 1 as int64.
Value Iota(Dim count);
// `indices` into an axis of length `size`, with the negative ones counted from its end.
Value WrapNegative(Value indices, Dim size);
// Records that the source fails on a negative element of `indices`.
Value AssumeNonNegative(Value indices);
// Replaces `axis` with two: one over the windows, and one over each window's elements.
Value Windows(Value x, int64_t axis, Dim size, Dim step, int64_t dilation = 1);
// Says that `x` has `shape`, where inference cannot tell.
Value WithShape(Value x, Dims shape);

// `op` is a Reduce operator. No axes reduce nothing.
Value Reduce(std::string_view op, Value x, const Ints& axes, bool keep_dims);

// Pieces of shapes.
Dims Before(const Dims& shape, int64_t axis);
Dims From(const Dims& shape, int64_t axis);
Dims Joined(Dims first, const Dims& second);
Dims Replaced(Dims shape, int64_t axis, Dim size);

}  // namespace opsmith

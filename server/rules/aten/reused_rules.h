// The rules that other families build on, by the file that has them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/argument.h"
#include "registry/parameters.h"
#include "rules/aten/promotion.h"

namespace opsmith {

using OptionalAxes = const std::optional<Ints>&;
using OptionalDType = std::optional<DType>;

// unary.cc
Value Sign(Value x);
Value Trunc(Value x);
Value IsInf(Value x);
Value SignBit(Value x);
Value Log1p(Value x);
Value Expm1(Value x);

// arithmetic.cc
Value FloorDivide(Operand a, Operand b);
Value Remainder(Operand a, Operand b);
Value Pow(Operand base, Operand exponent);

// binary.cc
Value Atan2(Value y, Value x);
Value Hypot(Value a, Value b);
Value XLogY(Value x, Value y);
Value LogAddExp(Value a, Value b);
Value IsClose(Value a, Value b, double relative, double absolute, bool equal_nan);
Value Lerp(Value start, Value end, Operand weight);

// comparisons.cc
Value Maximum(Value a, Value b);
Value Minimum(Value a, Value b);
Value Clamp(Value self, Operand low, Operand high);

// activations.cc
Value LogSigmoid(Value x);

// reductions.cc
// To torch, no axes mean all.
Ints ReducedAxes(Value x, OptionalAxes axes);
// Torch adds up bool and integers as int64.
Value Summable(Value x, OptionalDType dtype);
Value Sum(Value x, OptionalAxes axes, bool keep, OptionalDType dtype = {});
Value Mean(Value x, OptionalAxes given, bool keep, OptionalDType dtype = {});
Value Any(Value x, const Ints& axes, bool keep);
Value Extreme(std::string_view op, Value x, OptionalAxes given, bool keep);
Value ArgExtreme(std::string_view op, Value x, std::optional<Axis> axis, bool keep,
                 bool last_nan_wins = false);

// cumulative.cc
Value CumSum(Value x, Axis axis, OptionalDType dtype = {});
Value CumProd(Value x, Axis axis, OptionalDType dtype = {});

// norms.cc
Value Renorm(Value x, double order, Axis axis, double limit);
Value PairwiseDistance(Value a, Value b, double order, double epsilon, bool keep);

// sorting.cc
Values Sort(Value self, Axis axis, bool descending);
Value SearchSorted(Value sorted, Value values, bool right);

// views.cc
Value AtLeast(Value self, int64_t rank);
Value Diagonal(Value self, int64_t offset, Axis row, Axis column);
Value AsStrided(Value self, const Dims& shape, const Dims& strides, std::optional<Dim> offset);

// splitting.cc
Values MeshGrid(Values vectors, std::string_view indexing);

// joining.cc
Value Cat(Values parts, int64_t axis);
Value Stack(Values parts, int64_t axis);
Value Flip(Value self, const Ints& axes);
Value Roll(Value self, const Dims& shifts, const Ints& axes);
Value PadInMode(Value self, const Dims& pads, std::string_view mode, Operand fill);

// creation.cc
Value Eye(Dim rows, Dim columns, DType dtype);

// indexing.cc
// NumPy's advanced indexing as one index into one axis.
struct MergedIndex {
  Value source;  // With the indexed axes merged into `axis`.
  int64_t axis = 0;
  Value position;
  Ints order;  // Of the axes, before they were merged.
};
MergedIndex MergeIndices(Value self, const Values& given);
Values ClampIndices(Value self, Values indices);
// `indices` has the shape of the result.
Value TakeAlong(Value x, int64_t axis, Value indices);

// scatter.cc
// Writes or, with one of ONNX's reductions, combines `rows[i]` into `self[index[i]]` along `axis`.
Value ScatterRows(Value self, int64_t axis, Value index, Value rows, std::string_view reduction);

// linear.cc
Value MatMul(Value a, Value b);
Value Linear(Value x, Value weight, Value bias);

// normalization.cc
Value LayerNorm(Value x, const Dims& shape, Value weight, Value bias, double epsilon);

}  // namespace opsmith

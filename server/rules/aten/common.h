// What several families of aten rules need.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "builder/ops.h"
#include "registry/aten_rules.h"
#include "rules/aten/families.h"
#include "rules/aten/promotion.h"
#include "rules/aten/reused_rules.h"
#include "rules/numbers.h"

namespace opsmith {

// Python's name and ONNX's.
inline constexpr std::pair<std::string_view, std::string_view> kComparisons[] = {
    {"eq", "Equal"},
    {"lt", "Less"},
    {"le", "LessOrEqual"},
    {"gt", "Greater"},
    {"ge", "GreaterOrEqual"}};

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr RuleOptions kUnlessCopied = {.aliasing = Aliasing::kUnlessCopied};
inline constexpr RuleOptions kMaybeView = {.aliasing = Aliasing::kUnknown};
inline constexpr std::string_view kTrainingMode =
    "it was exported in training mode; call model.eval() and export again";
inline constexpr RuleOptions kMaybeViewIfAlone = {.aliasing = Aliasing::kUnknownIfAlone};
inline constexpr std::string_view kTensorOptions =
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";

// Torch treats a 0-d tensor as one element along its only axis.
Value AtLeast1D(Value x);
// Axes of `x` as torch takes them, where a 0-d tensor has an axis 0 that is left out.
Ints AxesOf(Value x, const Ints& axes);
// Torch lets one number stand for all `count` axes.
Ints PerAxis(const Ints& values, int64_t count);
// Torch's symmetric padding as ONNX's beginnings and ends.
Ints Twice(const Ints& pads);
// The 0-d `element`, broadcast to `shape`.
Value Full(const Dims& shape, Operand element, DType dtype);
Value IsNaN(Value x);
// Refuses `x` unless it has `shape`. The null value passes.
void RequireShape(Value x, const Dims& shape, std::string_view what);
void RequireIndices(Value indices);
// Applies `op` to `x` with a batch axis, which torch lets the caller leave out.
Value Batched(Value x, int64_t spatial_rank, const std::function<Value(Value)>& op);
[[noreturn]] void RefuseTraining();
// A result that only gradients need.
Value Auxiliary();
// The choice that torch numbers `index`.
std::string_view Pick(int64_t index, std::initializer_list<std::string_view> choices);
// Applies `function` in float32 or float64, as torch does for integers and half floats.
Value InFloat(Value x, absl::FunctionRef<Value(Value)> function);
Value InFloat(Operand a, Operand b, absl::FunctionRef<Value(Value, Value)> function);
// The coefficients rise from the constant one.
Value Horner(Value x, const std::vector<double>& coefficients);

// The patches that a convolution reads, as [batch, channels * patch elements, patches].
Value Patches(Value x, const Ints& kernel, const Ints& dilations, const Ints& pads,
              const Ints& strides);

using FloatFunction = std::pair<std::string_view, Value (*)(Value)>;
// Registers each `name(Tensor self)` as its function `InFloat`.
void AddFloatFunctions(AtenRules& rules, std::initializer_list<FloatFunction> functions);

// Registers one rule for `name.Tensor` and `name.Scalar`.
template <typename Function>
void AddBinary(AtenRules& rules, std::string_view name, Function function) {
  for (const std::string_view kind : {"Tensor", "Scalar"}) {
    rules.Add(rules.Keep(Format("aten::{0}.{1}(Tensor self, {1} other) -> Tensor", name, kind)),
              function);
  }
}

}  // namespace opsmith

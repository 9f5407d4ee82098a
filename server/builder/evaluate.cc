// Computes only what IEEE 754 or two's complement defines exactly, so that the result does not
// depend on the machine's math library.

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "builder/fold.h"

namespace opsmith {
namespace {

template <typename T>
using Kernel = T (*)(T, T, T);

// Integers wrap around, as they do in a runtime.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
Kernel<T> FindKernel(const Call& call) {
  using W = Wrapping<T>;
  if (call.Is("Add")) return [](T a, T b, T) { return T(W(a) + W(b)); };
  if (call.Is("Sub")) return [](T a, T b, T) { return T(W(a) - W(b)); };
  if (call.Is("Mul")) return [](T a, T b, T) { return T(W(a) * W(b)); };
  if (call.Is("Neg")) return [](T a, T, T) { return T(-W(a)); };
  if (call.Is("Div")) return [](T a, T b, T) { return b == -1 ? T(-W(a)) : a / b; };
  if (call.Is("Equal")) return [](T a, T b, T) { return T(a == b); };
  if (call.Is("Less")) return [](T a, T b, T) { return T(a < b); };
  if (call.Is("LessOrEqual")) return [](T a, T b, T) { return T(a <= b); };
  if (call.Is("Greater")) return [](T a, T b, T) { return T(a > b); };
  if (call.Is("GreaterOrEqual")) return [](T a, T b, T) { return T(a >= b); };
  if (call.Is("Not")) return [](T a, T, T) { return T(a == 0); };
  if (call.Is("And")) return [](T a, T b, T) { return T(a != 0 && b != 0); };
  if (call.Is("Or")) return [](T a, T b, T) { return T(a != 0 || b != 0); };
  if (call.Is("Xor")) return [](T a, T b, T) { return T(a != b); };
  if (call.Is("Where")) return [](T condition, T a, T b) { return condition != 0 ? a : b; };
  if constexpr (std::is_integral_v<T>) {
    if (call.Is("Abs")) return [](T a, T, T) { return a < 0 ? T(-W(a)) : a; };
    if (call.Is("Min") && call.inputs.size() == 2)
      return [](T a, T b, T) { return std::min(a, b); };
    if (call.Is("Max") && call.inputs.size() == 2)
      return [](T a, T b, T) { return std::max(a, b); };
  } else {
    if (call.Is("Abs")) return [](T a, T, T) { return std::abs(a); };
    if (call.Is("Sqrt")) return [](T a, T, T) { return std::sqrt(a); };
    if (call.Is("Reciprocal")) return [](T a, T, T) { return 1 / a; };
    if (call.Is("Floor")) return [](T a, T, T) { return std::floor(a); };
    if (call.Is("Ceil")) return [](T a, T, T) { return std::ceil(a); };
  }
  return nullptr;
}

template <typename T>
std::optional<Tensor> EvaluateAs(const Call& call, DType dtype, const Ints& shape) {
  const Kernel<T> kernel = FindKernel<T>(call);
  if (kernel == nullptr && !call.Is("Range")) return std::nullopt;
  std::vector<std::vector<T>> operands;
  for (const Value input : call.inputs)
    operands.push_back(input.constant()->Packed().Expanded(shape).value().template Read<T>());
  if (std::is_integral_v<T> && call.Is("Div") && std::ranges::contains(operands[1], 0))
    return std::nullopt;
  const auto operand = [&](size_t which, size_t i) {
    return which < operands.size() ? operands[which][i] : T();
  };
  std::vector<T> results(operands.front().size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = kernel == nullptr ? operand(0, i) + (T(i) * operand(2, i))
                                   : kernel(operand(0, i), operand(1, i), operand(2, i));
  }
  return Tensor::Of(dtype, shape, results);
}

}  // namespace

std::optional<Tensor> Evaluate(const Call& call, DType dtype, const Ints& shape) {
  const DType operands = call.input(call.Is("Where") ? 1 : 0).dtype();
  // Before 7, operators broadcast in a way of their own.
  if (operands == DType::kUInt64 || call.schema->attribute("broadcast") != nullptr)
    return std::nullopt;
  return IsFloat(operands) ? EvaluateAs<double>(call, dtype, shape)
                           : EvaluateAs<int64_t>(call, dtype, shape);
}

}  // namespace opsmith

#include "rules/aten/common.h"
#include "builder/builder.h"

namespace opsmith {

Value AtLeast1D(Value x) { return WithRank(x, 1); }

Ints AxesOf(Value x, const Ints& axes) {
  const Ints normalized = NormalizeAxes(axes, std::max<int64_t>(x.rank(), 1));
  return x.rank() == 0 ? Ints() : normalized;
}

Ints PerAxis(const Ints& values, int64_t count) {
  Require(count > 0, "its weight needs at least three axes");
  Require(values.size() == 1 || std::ssize(values) == count,
          "it needs 1 or {} numbers in a list, not {}", count, values.size());
  return values.size() == 1 ? Ints(count, values.front()) : values;
}

Ints Twice(const Ints& pads) {
  Ints both = pads;
  both.insert(both.end(), pads.begin(), pads.end());
  return both;
}

Value Full(const Dims& shape, Operand element, DType dtype) {
  return Expand(ToTensor(element, dtype), shape);
}

Value IsNaN(Value x) {
  return IsFloat(x.dtype()) ? Op("IsNaN", {x}) : Full(x.shape(), false, DType::kBool);
}

void RequireShape(Value x, const Dims& shape, std::string_view what) {
  if (x && Contradicts({.shape = x.shape()}, {.shape = shape})) {
    Refuse(Code::kInvalidGraph, "its {} has the shape {}, not {}", what, ToString(x.shape()),
           ToString(shape));
  }
}

void RequireIndices(Value indices) {
  Require(IsInteger(indices.dtype()), "its indices are {}, not integers", Name(indices.dtype()));
}

Value Batched(Value x, int64_t spatial_rank, const std::function<Value(Value)>& op) {
  Require(x.rank() == spatial_rank + 1 || x.rank() == spatial_rank + 2,
          "its input has rank {}, not {}", x.rank(), spatial_rank + 2);
  return x.rank() == spatial_rank + 2 ? op(x) : Squeeze(op(Unsqueeze(x, {0})), {0});
}

Value Patches(Value x, const Ints& kernel, const Ints& dilations, const Ints& pads,
              const Ints& strides) {
  const int64_t spatial = x.rank() - 2;
  Require(std::ssize(kernel) == spatial && std::ssize(strides) == spatial &&
              std::ssize(pads) == 2 * spatial,
          "its window does not have {} axes", spatial);
  const Dims sides = ToDims(pads);
  x = Pad(x, Joined(Joined({0, 0}, Before(sides, spatial)), Joined({0, 0}, From(sides, spatial))));
  Ints order = AxisRange(0, 2 + (2 * spatial));
  for (int64_t i = 0; i < spatial; ++i) {
    x = Windows(x, 2 + (2 * i), kernel[i], strides[i], dilations[i]);
    order[2 + i] = 3 + (2 * i);
    order[2 + spatial + i] = 2 + (2 * i);
  }
  x = Transpose(x, order);
  return Reshape(
      x, {x.dim(0), x.dim(1) * Product(ToDims(kernel)), Product(From(x.shape(), 2 + spatial))});
}

Value Auxiliary() {
  return Builder::Current().Unavailable(
      Code::kUnsupportedUse, "the model uses a result of it that is meant for gradients alone");
}

std::string_view Pick(int64_t index, std::initializer_list<std::string_view> choices) {
  Require(index >= 0 && index < std::ssize(choices), "it has no mode {}", index);
  return std::data(choices)[index];
}

Value InFloat(Value x, absl::FunctionRef<Value(Value)> function) {
  return Cast(function(Widened(ToFloat(x))), FloatType(x.dtype()));
}

Value InFloat(Operand a, Operand b, absl::FunctionRef<Value(Value, Value)> function) {
  const DType dtype = FloatType(ResultType({a, b}));
  return Cast(function(Widened(ToTensor(a, dtype)), Widened(ToTensor(b, dtype))), dtype);
}

Value Horner(Value x, const std::vector<double>& coefficients) {
  Value sum = Like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

void AddFloatFunctions(AtenRules& rules, std::initializer_list<FloatFunction> functions) {
  for (const auto& [name, function] : functions) {
    rules.Add(rules.Keep(Format("aten::{}(Tensor self) -> Tensor", name)),
              [function](Value x) { return InFloat(x, function); });
  }
}

void RefuseTraining() { Refuse("{}", kTrainingMode); }

}  // namespace opsmith

// New tensors, and copies.

#include <cmath>
#include <numbers>

#include "rules/aten/common.h"

namespace opsmith {
namespace {

Value Clone(Value self) { return self; }

Value ToCopy(Value self, OptionalDType dtype) { return Cast(self, dtype.value_or(self.dtype())); }

Value Fill(Value self, Operand source) {
  const Value elements = ToTensor(source, self.dtype());
  return Expand(Squeeze(elements, AxisRange(0, elements.rank() - self.rank())), self.shape());
}

Value Zero(Value self) { return Fill(self, 0); }

Value FullOfSize(const Dims& shape, Operand element, OptionalDType dtype) {
  return Full(shape, element, dtype.value_or(ResultType({element})));
}

Value NewFull(Value self, const Dims& shape, Operand element, OptionalDType dtype) {
  return Full(shape, element, dtype.value_or(self.dtype()));
}

Value FullLike(Value self, Operand element, OptionalDType dtype) {
  return NewFull(self, self.shape(), element, dtype);
}

Value ScalarTensor(Operand element, OptionalDType dtype) {
  return ToTensor(element, dtype.value_or(DType::kFloat32));
}

Value Arange(Operand start, Operand end, Operand step, OptionalDType dtype) {
  const DType natural = ResultType({start, end, step, 0});
  if (!IsFloat(natural)) {
    return Cast(
        Op("Range", {SizeScalar(start.AsDim()), SizeScalar(end.AsDim()), SizeScalar(step.AsDim())}),
        dtype.value_or(natural));
  }
  const auto is_whole = [](Operand number) {
    return std::fmod(FixedNumber(number).value_or(0.5), 1) == 0;
  };
  if (dtype && !IsFloat(*dtype) && !(is_whole(start) && is_whole(end) && is_whole(step)))
    Refuse("torch rounds the float bounds of an integer range in its own way; pass integers");
  // Range adds up its steps, and their errors. Torch multiplies, in float64.
  const auto wide = [](Operand number) { return ToTensor(number, DType::kFloat64); };
  const bool whole_steps = FixedNumber(step) == 1 && FixedNumber(start) == 0 && end.Is<Dim>();
  const Dim count =
      whole_steps
          ? end.AsDim()
          : ToDim(Cast(Op("Ceil", {(wide(end) - wide(start)) / wide(step)}), DType::kInt64));
  return Cast(Cast(Iota(count), DType::kFloat64) * wide(step) + wide(start),
              dtype.value_or(natural));
}

// Each half counts from its own end.
Value Spaced(Operand start, Operand end, Dim steps, DType bounds, DType step_type) {
  if (steps == 1) return Full({1}, start, DType::kFloat64);
  const auto wide = [&](Operand bound) { return Cast(ToTensor(bound, bounds), DType::kFloat64); };
  const Value span =
      Cast(ToTensor(end, bounds), step_type) - Cast(ToTensor(start, bounds), step_type);
  const Value index = Cast(Iota(steps), DType::kFloat64);
  const Value step = Cast(span / SizeLike(span, Max(steps - 1, 1)), DType::kFloat64);
  return Where(Less(index, SizeLike(index, Max(FloorDiv(steps, 2), 1))), wide(start) + step * index,
               wide(end) - step * (SizeLike(index, steps - 1) - index));
}

// Models truncate the result to indices, so a float32 step is rounded as torch's is.
Value Linspace(Operand start, Operand end, Dim steps, OptionalDType given) {
  const DType dtype = given.value_or(DType::kFloat32);
  return Cast(Spaced(start, end, steps, dtype, dtype == DType::kFloat32 ? dtype : DType::kFloat64),
              dtype);
}

Value Logspace(Operand start, Operand end, Dim steps, double base, OptionalDType dtype) {
  return Cast(
      Pow(base, Spaced(start, end, steps, dtype.value_or(DType::kFloat32), DType::kFloat64)),
      dtype.value_or(DType::kFloat32));
}

Value TriangleIndices(Dim rows, Dim columns, Dim offset, OptionalDType dtype,
                      std::string_view keeps) {
  const Value inside = Op(keeps, {Iota(columns), Unsqueeze(Iota(rows), {1}) + SizeScalar(offset)});
  return Cast(Op("NonZero", {inside}), dtype.value_or(DType::kInt64));
}

// Where each element of a window lies, from 0 to 1. A lone one lies in the middle.
Value WindowPhase(Dim length, bool periodic) {
  const Value index = Cast(Iota(length), DType::kFloat64);
  return Where(Equal(SizeScalar(length), 1), 0.5,
               index / SizeLike(index, Max(periodic ? length : length - 1, 1)));
}

Value CosineWindow(Dim length, bool periodic, const std::vector<double>& weights,
                   OptionalDType dtype) {
  const Value angle = Cast(WindowPhase(length, periodic) * (2 * std::numbers::pi),
                           PromoteTypes(dtype.value_or(DType::kFloat32), DType::kFloat32));
  Value window = Like(angle, weights[0]);
  for (size_t i = 1; i < weights.size(); ++i) window = window + Cos(angle * i) * weights[i];
  return Cast(Where(Equal(SizeScalar(length), 1), 1, window), dtype.value_or(DType::kFloat32));
}

Value NamedWindow(std::string_view name, Dim length, bool periodic, OptionalDType dtype) {
  if (name == "hann") return CosineWindow(length, periodic, {0.5, -0.5}, dtype);
  if (name == "hamming") return CosineWindow(length, periodic, {0.54, -0.46}, dtype);
  if (name == "blackman") return CosineWindow(length, periodic, {0.42, -0.5, 0.08}, dtype);
  return Cast(1 - Abs(WindowPhase(length, periodic) * 2 - 1), dtype.value_or(DType::kFloat32));
}

}  // namespace

Value Eye(Dim rows, Dim columns, DType dtype) {
  return Cast(Equal(Unsqueeze(Iota(rows), {1}), Iota(columns)), dtype);
}

void RegisterCreation(AtenRules& rules) {
  rules.Add("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor", Clone);
  rules.Add("aten::lift_fresh_copy(Tensor self) -> Tensor", Clone);
  rules.Add("aten::conj_physical(Tensor self) -> Tensor", Clone);
  rules.Add("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor", Fill);
  rules.Add("aten::fill.Scalar(Tensor self, Scalar value) -> Tensor", Fill);
  rules.Add("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor", Fill);
  rules.Add("aten::zero(Tensor self) -> Tensor", Zero);

  constexpr std::string_view kFormat = ", MemoryFormat? memory_format=None";
  const auto add = [&](std::string_view head, const auto& rule, std::string_view tail = "") {
    rules.Add(rules.Keep(Format("aten::{}, *, {}{}) -> Tensor", head, kTensorOptions, tail)), rule);
  };
  add("_to_copy(Tensor self", &ToCopy,
      ", bool non_blocking=False, MemoryFormat? memory_format=None");
  add("full(SymInt[] size, Scalar fill_value", &FullOfSize);
  add("full_like(Tensor self, Scalar fill_value", &FullLike, kFormat);
  add("new_full(Tensor self, SymInt[] size, Scalar fill_value", &NewFull);
  add("scalar_tensor(Scalar s", &ScalarTensor);
  // Any contents are right for an empty tensor.
  for (const auto& [name, element] :
       {std::pair("zeros", 0.0), std::pair("ones", 1.0), std::pair("empty", 0.0)}) {
    const bool is_empty = std::string_view(name) == "empty";
    add(
        Format("{}{}(SymInt[] size", name, is_empty ? ".memory_format" : ""),
        [element](const Dims& shape, OptionalDType dtype) {
          return FullOfSize(shape, element, dtype);
        },
        is_empty ? kFormat : "");
    add(
        Format("{}_like(Tensor self", name),
        [element](Value self, OptionalDType dtype) { return FullLike(self, element, dtype); },
        kFormat);
    add(Format("new_{}(Tensor self, SymInt[] size", name),
        [element](Value self, const Dims& shape, OptionalDType dtype) {
          return NewFull(self, shape, element, dtype);
        });
  }
  add("arange(Scalar end",
      [](Operand end, OptionalDType dtype) { return Arange(0, end, 1, dtype); });
  add("arange.start(Scalar start, Scalar end",
      [](Operand start, Operand end, OptionalDType dtype) { return Arange(start, end, 1, dtype); });
  add("arange.start_step(Scalar start, Scalar end, Scalar step=1", &Arange);
  add("empty_strided(SymInt[] size, SymInt[] stride",
      [](const Dims& shape, Operand, OptionalDType dtype) {
        return FullOfSize(shape, 0.0, dtype);
      });
  add("empty_permuted(SymInt[] size, int[] physical_layout",
      [](const Dims& shape, Operand, OptionalDType dtype) {
        return FullOfSize(shape, 0.0, dtype);
      });
  add("new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride",
      [](Value self, const Dims& shape, Operand, OptionalDType dtype) {
        return NewFull(self, shape, 0, dtype);
      });
  add("eye(SymInt n", [](Dim size, OptionalDType dtype) {
    return Eye(size, size, dtype.value_or(DType::kFloat32));
  });
  add("eye.m(SymInt n, SymInt m", [](Dim rows, Dim columns, OptionalDType dtype) {
    return Eye(rows, columns, dtype.value_or(DType::kFloat32));
  });
  for (const std::string_view bounds :
       {"(Scalar start, Scalar", ".Tensor_Tensor(Tensor start, Tensor",
        ".Tensor_Scalar(Tensor start, Scalar", ".Scalar_Tensor(Scalar start, Tensor"}) {
    add(Format("linspace{} end, int steps", bounds), &Linspace);
    add(Format("logspace{} end, int steps, float base=10.", bounds), &Logspace);
  }
  for (const auto& [name, keeps] :
       {std::pair("tril", "LessOrEqual"), std::pair("triu", "GreaterOrEqual")}) {
    rules.Add(rules.Keep(Format(
                  "aten::{}_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, "
                  "Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
                  name)),
              [keeps](Dim rows, Dim columns, Dim offset, OptionalDType dtype) {
                return TriangleIndices(rows, columns, offset, dtype, keeps);
              });
  }
  for (const std::string_view name : {"hann", "hamming", "blackman", "bartlett"}) {
    add(Format("{}_window(int window_length", name),
        [name](Dim length, OptionalDType dtype) { return NamedWindow(name, length, true, dtype); });
    add(Format("{}_window.periodic(int window_length, bool periodic", name),
        [name](Dim length, bool periodic, OptionalDType dtype) {
          return NamedWindow(name, length, periodic, dtype);
        });
  }
  add("hamming_window.periodic_alpha_beta(int window_length, bool periodic, float alpha, float "
      "beta",
      [](Dim length, bool periodic, double alpha, double beta, OptionalDType dtype) {
        return CosineWindow(length, periodic, {alpha, -beta}, dtype);
      });
}

}  // namespace opsmith

// Random numbers. They have torch's distributions, but come from the runtime's generator.

#include "rules/aten/common.h"

namespace opsmith {
namespace {

using enum DType;

Value Draw(std::string_view op, const Dims& shape, DType dtype) {
  return WithShape(Op(op, {Full(shape, 0, dtype == kFloat64 ? dtype : kFloat32)}), shape);
}

Value Unit(const Dims& shape, DType dtype = kFloat32) {
  return Draw("RandomUniformLike", shape, dtype);
}

Value Uniform(const Dims& shape, DType dtype, double low, double high) {
  // Rounding to fewer digits must not reach 1.
  const Value unit =
      IsHalf(dtype) ? Floor(Unit(shape) / Epsilon(dtype)) * Epsilon(dtype) : Unit(shape, dtype);
  return Cast(unit * (high - low) + low, dtype);
}

Value Normal(const Dims& shape, DType dtype, Operand mean, Operand deviation) {
  const Value standard = Draw("RandomNormalLike", shape, dtype);
  return Cast(standard * ToTensor(deviation, standard.dtype()) + ToTensor(mean, standard.dtype()),
              dtype);
}

Value NormalAround(Operand mean, Operand deviation) {
  const auto [center, spread] = Promote(mean, deviation);
  return Normal(BroadcastShape({center, spread}),
                mean.Is<Value>() ? mean.AsValue().dtype() : center.dtype(), center, spread);
}

Value Integers(Dim low, Dim high, const Dims& shape, OptionalDType dtype) {
  if (SurelyLess(int64_t{1} << 53, high - low))
    Refuse("ONNX draws at most 53 random bits; narrow the range");
  const DType wide = SurelyLessEqual(high - low, int64_t{1} << 12) ? kFloat32 : kFloat64;
  const Value unit = Unit(shape, wide);
  return Cast(
      Cast(Minimum(unit * SizeLike(unit, high - low), SizeLike(unit, high - low - 1)), kInt64) +
          SizeScalar(low),
      dtype.value_or(kInt64));
}

Value Bernoulli(Value self, Operand chance) {
  return Cast(Less(Unit(self.shape()), ToTensor(chance, kFloat32)), self.dtype());
}

Value Exponential(Value self, double rate) {
  const Value unit = Unit(self.shape(), self.dtype());
  // Torch's is never 0.
  return Cast(Clamp(-Log(1 - unit), Epsilon(unit.dtype()) / 4, {}) / rate, self.dtype());
}

// Without replacement, the winners of a race with exponential times.
Value Multinomial(Value self, Dim count, bool replaces) {
  const Value weights = Widened(self);
  const Axis last(self.rank() - 1);
  if (!replaces)
    return Slice(Sort(weights / Exponential(weights, 1), last, true)[1], last, 0, count);
  const Value bounds = CumSum(weights, last);
  const Value draws = (1 - Unit(Replaced(self.shape(), last, count), weights.dtype())) *
                      Slice(bounds, last, -1, kEnd);
  return SearchSorted(bounds, draws, false);
}

Values NativeDropout(Value x, double chance, std::optional<bool> train) {
  if (train.value_or(true) && chance != 0) RefuseTraining();
  return {x, Full(x.shape(), true, kBool)};
}

}  // namespace

void RegisterRandom(AtenRules& rules) {
  rules.Add(
      "aten::rand(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, bool? pin_memory=None) -> Tensor",
      +[](const Dims& shape, OptionalDType dtype) {
        return Uniform(shape, dtype.value_or(kFloat32), 0, 1);
      });
  rules.Add(
      "aten::randn(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, bool? pin_memory=None) -> Tensor",
      +[](const Dims& shape, OptionalDType dtype) {
        return Normal(shape, dtype.value_or(kFloat32), 0, 1);
      });
  rules.Add(
      "aten::rand_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
      +[](Value x, OptionalDType dtype) {
        return Uniform(x.shape(), dtype.value_or(x.dtype()), 0, 1);
      });
  rules.Add(
      "aten::randn_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
      +[](Value x, OptionalDType dtype) {
        return Normal(x.shape(), dtype.value_or(x.dtype()), 0, 1);
      });
  rules.Add(
      "aten::uniform(Tensor self, float from=0., float to=1., *, Generator? generator=None) -> "
      "Tensor",
      +[](Value x, double low, double high) { return Uniform(x.shape(), x.dtype(), low, high); });
  rules.Add(
      "aten::normal_(Tensor(a!) self, float mean=0., float std=1., *, Generator? generator=None) "
      "-> Tensor(a!)",
      +[](Value x, double mean, double deviation) {
        return Normal(x.shape(), x.dtype(), mean, deviation);
      });
  rules.Add(
      "aten::normal_functional(Tensor self, float mean=0., float std=1., *, Generator? "
      "generator=None) -> Tensor",
      +[](Value x, double mean, double deviation) {
        return Normal(x.shape(), x.dtype(), mean, deviation);
      });
  rules.Add(
      "aten::normal.Tensor_float(Tensor mean, float std=1., *, Generator? generator=None) -> "
      "Tensor",
      NormalAround);
  rules.Add(
      "aten::normal.float_Tensor(float mean, Tensor std, *, Generator? generator=None) -> Tensor",
      NormalAround);
  rules.Add(
      "aten::normal.Tensor_Tensor(Tensor mean, Tensor std, *, Generator? generator=None) -> Tensor",
      NormalAround);
  rules.Add(
      "aten::normal.float_float(float mean, float std, SymInt[] size, *, Generator? "
      "generator=None, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
      "pin_memory=None) -> Tensor",
      [](double mean, double deviation, const Dims& shape, OptionalDType dtype) {
        return Normal(shape, dtype.value_or(kFloat32), mean, deviation);
      });
  rules.Add(
      "aten::randint(SymInt high, SymInt[] size, *, ScalarType? dtype=4, Layout? layout=None, "
      "Device? device=None, bool? pin_memory=None) -> Tensor",
      [](Dim high, const Dims& shape, OptionalDType dtype) {
        return Integers(0, high, shape, dtype);
      });
  rules.Add(
      "aten::randint.low(SymInt low, SymInt high, SymInt[] size, *, ScalarType? dtype=4, Layout? "
      "layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
      Integers);
  rules.Add(
      "aten::randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None, Layout? "
      "layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) "
      "-> Tensor",
      [](Value x, Dim high, OptionalDType dtype) {
        return Integers(0, high, x.shape(), dtype.value_or(x.dtype()));
      });
  rules.Add(
      "aten::randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, ScalarType? "
      "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? "
      "memory_format=None) -> Tensor",
      [](Value x, Dim low, Dim high, OptionalDType dtype) {
        return Integers(low, high, x.shape(), dtype.value_or(x.dtype()));
      });
  rules.Add(
      "aten::randperm(SymInt n, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None) -> Tensor",
      [](Dim count, OptionalDType dtype) {
        return Cast(Sort(Unit({count}), Axis(0), true)[1], dtype.value_or(kInt64));
      });
  rules.Add(
      "aten::bernoulli(Tensor self, *, Generator? generator=None) -> Tensor",
      +[](Value chance) { return Bernoulli(chance, chance); });
  rules.Add("aten::bernoulli.p(Tensor self, float p, *, Generator? generator=None) -> Tensor",
            Bernoulli);
  rules.Add("aten::bernoulli.Tensor(Tensor self, Tensor p, *, Generator? generator=None) -> Tensor",
            Bernoulli);
  rules.Add(
      "aten::bernoulli_.float(Tensor(a!) self, float p=0.5, *, Generator? generator=None) -> "
      "Tensor(a!)",
      Bernoulli);
  rules.Add(
      "aten::bernoulli_.Tensor(Tensor(a!) self, Tensor p, *, Generator? generator=None) -> "
      "Tensor(a!)",
      Bernoulli);
  rules.Add(
      "aten::exponential(Tensor self, float lambd=1., *, Generator? generator=None) -> Tensor",
      Exponential);
  rules.Add(
      "aten::multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, Generator? "
      "generator=None) -> Tensor",
      Multinomial);
  rules.Add("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
            NativeDropout);
}

}  // namespace opsmith

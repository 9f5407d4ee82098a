// Inverses, determinants and solvers. Where torch raises an error for a singular matrix, the graph
// gives infinities or NaN.

#include <numbers>
#include <ranges>

#include "builder/loops.h"
#include "rules/aten/factorization.h"

namespace opsmith {
namespace {

Value Identity(Value a) { return Eye(a.dim(-1), a.dim(-1), a.dtype()); }

Value ReduceLast(std::string_view op, Value x) { return Reduce(op, x, {x.rank() - 1}, false); }

// LAPACK's `info`: the first step that failed, counted from 1, or 0.
Value FirstFailure(Value failed) {
  if (failed.size() == 0) return Full(Before(failed.shape(), -1), 0, DType::kInt32);
  const Value flags = Cast(failed, DType::kFloat32);
  const Value padded =
      Concat({Full(Replaced(flags.shape(), -1, 1), 0, DType::kFloat32), flags}, -1);
  return Cast(Op("ArgMax", {padded}, {{"axis", flags.rank() - 1}, {"keepdims", false}}),
              DType::kInt32);
}

Value Info(const Lu& lu) { return FirstFailure(Equal(MainDiagonal(lu.factors), 0)); }

Values LuFactorEx(Value a, bool pivots) {
  if (!pivots) Refuse("an LU factorization without pivoting is not supported; pass pivot=True");
  const Lu lu = FactorLu(a);
  return {lu.factors, lu.pivots, Info(lu)};
}

Values LuFactor(Value a, bool pivots) {
  Values results = LuFactorEx(a, pivots);
  results.pop_back();
  return results;
}

Values LuUnpack(Value factors, Value pivots, bool unpacks_factors, bool unpacks_pivots) {
  const Dim steps = Min(factors.dim(-2), factors.dim(-1));
  Values results(3, Full({0}, 0, factors.dtype()));
  if (unpacks_pivots) results[0] = PermutationMatrix(pivots, factors.dim(-2), factors.dtype());
  if (unpacks_factors) {
    results[1] = KeepTriangle(Slice(factors, -1, 0, steps), {.unit = true});
    results[2] = KeepTriangle(Slice(factors, -2, 0, steps), {.upper = true});
  }
  return results;
}

Values LuParts(Value a, bool pivots) {
  const Values lu = LuFactor(a, pivots);
  return LuUnpack(lu[0], lu[1], true, true);
}

// X A = B is the transpose of a system with A on the left.
Value LuSolve(Value factors, Value pivots, Value b, bool left, bool transposed) {
  return left ? SolveLu({factors, pivots}, b, transposed)
              : Transposed(SolveLu({factors, pivots}, Transposed(b), !transposed));
}

Values SolveEx(Value a, Value b, bool left) {
  const Lu lu = FactorLu(a);
  const bool is_vector = b.rank() == 1 || b.shape() == Before(a.shape(), -1);
  const Value x =
      LuSolve(lu.factors, lu.pivots, is_vector ? Unsqueeze(b, {b.rank()}) : b, left, false);
  return {is_vector ? Squeeze(x, {-1}) : x, Info(lu)};
}

Value Solve(Value a, Value b, bool left) { return SolveEx(a, b, left)[0]; }

Values InverseEx(Value a) {
  const Lu lu = FactorLu(a);
  return {SolveLu(lu, Identity(a)), Info(lu)};
}

Value Inverse(Value a) { return InverseEx(a)[0]; }

// Their product is the determinant: U's diagonal, negated where rows were swapped.
Value DeterminantFactors(Value a) {
  RequireSquare(a);
  const Lu lu = FactorLu(a);
  const Value diagonal = MainDiagonal(lu.factors);
  return Where(Equal(Cast(lu.pivots, DType::kInt64), Iota(a.dim(-1)) + 1), diagonal, -diagonal);
}

Value Determinant(Value a) { return ReduceLast("ReduceProd", DeterminantFactors(a)); }

Values SignAndLogDeterminant(Value a) {
  const Value factors = DeterminantFactors(a);
  return {ReduceLast("ReduceProd", Sign(factors)), ReduceLast("ReduceSum", Log(Abs(factors)))};
}

Value LogDeterminant(Value a) {
  const Values parts = SignAndLogDeterminant(a);
  return Where(Less(parts[0], 0), kNaN, parts[1]);
}

Values CholeskyEx(Value a, bool upper) {
  const Value lower = FactorCholesky(upper ? Transposed(a) : a);
  return {upper ? Transposed(lower) : lower, FirstFailure(Not(Greater(MainDiagonal(lower), 0)))};
}

Value Cholesky(Value a, bool upper) { return CholeskyEx(a, upper)[0]; }

Value CholeskySolve(Value b, Value factor, bool upper) {
  const Value lower = upper ? Transposed(factor) : factor;
  return SolveTriangular(Transposed(lower), SolveTriangular(lower, b, {}), {.upper = true});
}

Value SolveTriangularOnSide(Value a, Value b, bool upper, bool left, bool unit) {
  return left ? SolveTriangular(a, b, {upper, unit})
              : Transposed(SolveTriangular(Transposed(a), Transposed(b), {!upper, unit}));
}

Values TriangularSolve(Value b, Value a, bool upper, bool transposed, bool unit) {
  const Value x = SolveTriangular(transposed ? Transposed(a) : a, b, {upper != transposed, unit});
  return {x, Expand(a, Replaced(x.shape(), -1, a.dim(-1)))};
}

Value MatrixPower(Value a, int64_t exponent) {
  Require(a.rank() >= 2 && !SurelyDifferent(a.dim(-2), a.dim(-1)), "it needs square matrices");
  Value power = exponent < 0 ? Inverse(a) : a;
  Value product;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) product = product ? MatMul(product, power) : power;
    power = MatMul(power, power);
  }
  return product ? product : Expand(Identity(a), a.shape());
}

// Taylor's series of a matrix halved until its norm is below 1, squared as often. Float64 keeps the
// digits that squaring loses.
Value MatrixExp(Value self) {
  constexpr int kDegree = 18;
  RequireSquare(self);
  if (self.size() == 0) return self;
  const Value a = Cast(self, DType::kFloat64);
  const Value norm = Reduce("ReduceSum", Abs(a), {a.rank() - 2, a.rank() - 1}, true);
  const Value halvings = Where(And(Greater(norm, 1), Less(norm, kInfinity)),
                               Floor(Log(norm) * std::numbers::log2e) + 1, 0);
  const Value small = a / Op("Pow", {Like(a, 2), halvings});
  Value sum = Identity(a) + small / kDegree;
  for (int k = kDegree - 1; k > 0; --k) sum = Identity(a) + MatMul(small, sum) / k;
  const Value most = Cast(ReduceLast("ReduceMax", Flat(halvings)), DType::kInt64);
  return Cast(Repeat(most, {sum},
                     [&](Value k, const Values& now) {
                       return Values{Where(Less(Cast(k, a.dtype()), halvings),
                                           MatMul(now[0], now[0]), now[0])};
                     })[0],
              self.dtype());
}

Value TensorInverse(Value a, int64_t split) {
  Require(split > 0 && split <= a.rank(), "it cannot split {} axes after {}", a.rank(), split);
  const Dims front = Before(a.shape(), split);
  const Dims back = From(a.shape(), split);
  return Reshape(Inverse(Reshape(a, {Product(front), Product(back)})), Joined(back, front));
}

Value TensorSolve(Value a, Value b, OptionalAxes moved) {
  Require(b.rank() <= a.rank(), "its right side has too many axes");
  const Ints last = NormalizeAxes(moved.value_or(Ints()), a.rank());
  Ints order = AxisRange(0, a.rank());
  absl::erase_if(order, [&](int64_t axis) { return std::ranges::contains(last, axis); });
  order.insert(order.end(), last.begin(), last.end());
  a = Transpose(a, order);
  const Dims shape = From(a.shape(), b.rank());
  return Reshape(Solve(Reshape(a, {b.size(), Product(shape)}), Flat(b), true), shape);
}

// The core forms also give a factorization, of either A or its transpose, for the gradient.
Values WithFactorization(Values results, size_t place) {
  results.insert(results.begin() + place, {Auxiliary(), Auxiliary()});
  return results;
}

void AddSolvers(AtenRules& rules) {
  rules.Add("aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor", Solve);
  rules.Add(
      "aten::linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> "
      "(Tensor result, Tensor info)",
      SolveEx);
  rules.Add(
      "aten::_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> "
      "(Tensor result, Tensor LU, Tensor pivots, Tensor info)",
      [](Value a, Value b, bool left) { return WithFactorization(SolveEx(a, b, left), 1); });
  rules.Add(
      "aten::linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool "
      "adjoint=False) -> Tensor",
      LuSolve);
  rules.Add("aten::lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor",
            [](Value b, Value factors, Value pivots) { return SolveLu({factors, pivots}, b); });
  rules.Add("aten::cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor",
            CholeskySolve);
  rules.Add(
      "aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool "
      "unitriangular=False) -> Tensor",
      SolveTriangularOnSide);
  rules.Add(
      "aten::triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool "
      "unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)",
      TriangularSolve);
  rules.Add("aten::linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor",
            TensorSolve);
  rules.Add("aten::linalg_inv(Tensor A) -> Tensor", Inverse);
  rules.Add("aten::inverse(Tensor self) -> Tensor", Inverse);
  rules.Add(
      "aten::linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
      InverseEx);
  rules.Add("aten::linalg_tensorinv(Tensor self, int ind=2) -> Tensor", TensorInverse);
  rules.Add(
      "aten::cholesky_inverse(Tensor self, bool upper=False) -> Tensor",
      [](Value factor, bool upper) { return CholeskySolve(Identity(factor), factor, upper); });
  rules.Add("aten::_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()",
            [](Operand, Operand, Operand) { return Values(); });
}

void AddFactorizations(AtenRules& rules) {
  rules.Add("aten::linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)",
            LuParts);
  rules.Add("aten::linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
            LuFactor);
  rules.Add(
      "aten::linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor "
      "LU, Tensor pivots, Tensor info)",
      LuFactorEx);
  rules.Add(
      "aten::_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, "
      "Tensor pivots, Tensor info)",
      LuFactorEx);
  rules.Add(
      "aten::lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool "
      "unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)",
      LuUnpack);
  rules.Add("aten::cholesky(Tensor self, bool upper=False) -> Tensor", Cholesky);
  rules.Add("aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor", Cholesky);
  rules.Add(
      "aten::linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> "
      "(Tensor L, Tensor info)",
      CholeskyEx);
  for (const std::string_view name : {"aten::linalg_qr", "aten::qr", "aten::geqrf", "aten::ormqr",
                                      "aten::orgqr", "aten::linalg_householder_product"})
    rules.Block(name, "ONNX has no QR decomposition; compute it outside the model");
  for (const std::string_view name : {"aten::linalg_pinv", "aten::pinverse", "aten::linalg_lstsq",
                                      "aten::linalg_matrix_rank", "aten::linalg_cond"})
    rules.Block(name,
                "it rests on singular values, which ONNX cannot compute; use linalg.solve or "
                "linalg.inv if the matrix has full rank");
  for (const std::string_view name :
       {"aten::linalg_ldl_factor", "aten::linalg_ldl_factor_ex", "aten::linalg_ldl_solve"})
    rules.Block(name, "ONNX has no LDL decomposition; use linalg.cholesky or linalg.lu_factor");
}

}  // namespace

void RegisterLinearSystems(AtenRules& rules) {
  AddSolvers(rules);
  AddFactorizations(rules);
  rules.Add("aten::det(Tensor self) -> Tensor", Determinant);
  rules.Add("aten::linalg_det(Tensor A) -> Tensor", Determinant);
  rules.Add("aten::_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)",
            [](Value a) { return WithFactorization({Determinant(a)}, 1); });
  rules.Add("aten::logdet(Tensor self) -> Tensor", LogDeterminant);
  rules.Add("aten::slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)", SignAndLogDeterminant);
  rules.Add("aten::linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)",
            SignAndLogDeterminant);
  rules.Add(
      "aten::_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor "
      "pivots)",
      [](Value a) { return WithFactorization(SignAndLogDeterminant(a), 2); });
  for (const std::string_view prefix : {"", "linalg_"}) {
    rules.Add(rules.Keep(Format("aten::{}matrix_power(Tensor self, int n) -> Tensor", prefix)),
              MatrixPower);
    rules.Add(rules.Keep(Format("aten::{}matrix_exp(Tensor self) -> Tensor", prefix)), MatrixExp);
  }
}

}  // namespace opsmith

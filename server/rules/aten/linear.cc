#include <algorithm>
#include <cmath>
#include <ranges>

#include "builder/builder.h"
#include "builder/geometry.h"
#include "rules/aten/common.h"
#include "rules/onnx/einsum.h"

namespace opsmith {
namespace {

// With beta at 0, torch ignores `self`, and so any NaN in it.
Value AddMatMul(Value self, Value a, Value b, Operand beta, Operand alpha) {
  // Torch scales its sums before it rounds them, so they may be beyond float16 until then.
  const bool widens = a.dtype() == DType::kFloat16 && FixedNumber(alpha) != 1;
  const Value plain = widens ? MatMul(Widened(a), Widened(b)) : MatMul(a, b);
  const Value product = Cast(plain * ToTensor(alpha, plain.dtype()), a.dtype());
  return FixedNumber(beta) == 0 ? product : product + self * ToTensor(beta, a.dtype());
}

// With alpha at 0, BLAS does not look at the matrices.
Value AddBlasProduct(Value self, Value a, Value b, Operand beta, Operand alpha) {
  if (FixedNumber(alpha) != 0 || IsHalf(a.dtype())) return AddMatMul(self, a, b, beta, alpha);
  return AddMatMul(self, Full(a.shape(), 0, a.dtype()), Full(b.shape(), 0, b.dtype()), beta, alpha);
}

Value AddMm(Value self, Value a, Value b, Operand beta, Operand alpha) {
  const bool plain = FixedNumber(beta) == 1 && FixedNumber(alpha) == 1 && IsFloat(a.dtype()) &&
                     a.size() != 0 && b.size() != 0;
  return plain ? Op("Gemm", {a, b, self}) : AddBlasProduct(self, a, b, beta, alpha);
}

Value Outer(Value a, Value b) {
  Require(a.rank() == 1 && b.rank() == 1, "it needs two vectors");
  const auto [column, row] = Promote(Unsqueeze(a, {1}), b);
  return column * row;
}

Value AddBatchedProducts(Value self, Value a, Value b, Operand beta, Operand alpha) {
  const Dim terms = a.dim(0) * a.dim(2);
  return AddMatMul(self, Reshape(SwapAxes(a, 0, 1), {a.dim(1), terms}),
                   Reshape(b, {terms, b.dim(2)}), beta, alpha);
}

Value AddOuter(Value self, Value a, Value b, Operand beta, Operand alpha) {
  const DType dtype = ResultType({self, a, b});
  const Value product = Outer(Cast(a, dtype), Cast(b, dtype)) * ToTensor(alpha, dtype);
  return FixedNumber(beta) == 0 ? product : product + Cast(self, dtype) * ToTensor(beta, dtype);
}

Value TensorDot(Value a, Value b, const Ints& a_axes, const Ints& b_axes) {
  Require(a_axes.size() == b_axes.size(), "it needs as many axes of each operand");
  // An axis of length 1 broadcasts against its partner.
  for (const auto [i, j] : std::views::zip(a_axes, b_axes)) {
    if (a.dim(i) == 1) b = Reduce("ReduceSum", b, {j}, true);
    if (b.dim(j) == 1) a = Reduce("ReduceSum", a, {i}, true);
    if (a.dim(i) == b.dim(j)) continue;
    const Dim length =
        Broadcast({a.dim(i)}, {b.dim(j)}, Builder::Current().arena().symbols()).front();
    if (!IsComputable(length)) continue;
    a = Expand(a, Replaced(a.shape(), i, length));
    b = Expand(b, Replaced(b.shape(), j, length));
  }
  Dims shape;
  const auto as_matrix = [&](Value x, const Ints& given) {
    const Ints summed = NormalizeAxes(given, x.rank());
    Ints order = AxisRange(0, x.rank());
    absl::erase_if(order, [&](int64_t axis) { return std::ranges::contains(summed, axis); });
    const int64_t kept = std::ssize(order);
    order.insert(order.end(), summed.begin(), summed.end());
    x = Transpose(x, order);
    shape = Joined(shape, Before(x.shape(), kept));
    return Reshape(x, {Product(Before(x.shape(), kept)), Product(From(x.shape(), kept))});
  };
  const Value rows = as_matrix(a, a_axes);
  const Value columns = SwapAxes(as_matrix(b, b_axes), 0, 1);
  return Reshape(MatMul(rows, columns), shape);
}

Value Inner(Value a, Value b) {
  if (a.rank() > 0 && b.rank() > 0) return TensorDot(a, b, {-1}, {-1});
  const auto [x, y] = Promote(a, b);
  return x * y;
}

Value Kron(Value self, Value other) {
  const int64_t rank = std::max(self.rank(), other.rank());
  const auto [a, b] = Promote(WithRank(self, rank), WithRank(other, rank));
  Ints odd;
  Ints even;
  Dims shape;
  for (int64_t i = 0; i < rank; ++i) {
    even.push_back(2 * i);
    odd.push_back((2 * i) + 1);
    shape.push_back(a.dim(i) * b.dim(i));
  }
  return Reshape(Unsqueeze(a, odd) * Unsqueeze(b, even), shape);
}

// Runtimes fuse and tune MatMul, but not Einsum, so it is decomposed at every opset.
Value Einsum(std::string_view equation, Values operands, Operand /*path*/) {
  DType dtype = DType::kUnknown;
  for (const Value operand : operands) dtype = PromoteTypes(dtype, operand.dtype());
  for (Value& operand : operands) operand = Cast(operand, dtype);
  return EinsumAsProducts(equation, operands);
}

Value Bilinear(Value a, Value b, Value weight, Value bias) {
  const Value product =
      Sum(TensorDot(a, weight, {-1}, {1}) * Unsqueeze(b, {b.rank() - 1}), Ints{-1}, false);
  return bias ? product + bias : product;
}

Value Cross(Value a, Value b, std::optional<Axis> given) {
  const int64_t axis =
      given ? given->index : std::ranges::find(a.shape(), Dim(3)) - a.shape().begin();
  const auto turned = [&](Value x, int64_t by) {
    return Gather(x, axis, SizeVector({by, (by + 1) % 3, (by + 2) % 3}));
  };
  return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1);
}

Value MultiDot(const Values& operands) {
  Require(!operands.empty(), "it needs a matrix");
  return std::ranges::fold_left(operands | std::views::drop(1), operands.front(), MatMul);
}

Value Vander(Value given, std::optional<Dim> count) {
  const Value column = Unsqueeze(Summable(AtLeast1D(given), {}), {-1});
  const Value powers =
      CumProd(Expand(column, Replaced(column.shape(), -1, count.value_or(column.dim(-2)) - 1)),
              Axis(column.rank() - 1));
  return Concat({Full(column.shape(), 1, column.dtype()), powers}, -1);
}

}  // namespace

Value MatMul(Value a, Value b) {
  // ONNX Runtime fails on an empty matrix times a vector.
  if (b.rank() == 1 && !SurelyLess(0, a.size())) return Squeeze(MatMul(a, Unsqueeze(b, {1})), {-1});
  if (a.rank() == 1 && !SurelyLess(0, b.size())) return Squeeze(MatMul(Unsqueeze(a, {0}), b), {-2});
  const Value product = Op("MatMul", {a, b});
  // Runtimes disagree on a product with no terms, and some fail on one with no elements.
  return a.size() == 0 || b.size() == 0 ? Full(product.shape(), 0, a.dtype()) : product;
}

Value Linear(Value x, Value weight, Value bias) {
  if (x.rank() == 2 && weight.rank() == 2 && bias && bias.rank() <= 1 && IsFloat(x.dtype()) &&
      x.size() != 0) {
    return Op("Gemm", {x, weight, bias}, {{"transB", 1}});
  }
  const Value product = MatMul(x, Op("Transpose", {weight}));
  return bias ? product + bias : product;
}

void RegisterLinear(AtenRules& rules) {
  rules.Add("aten::matmul(Tensor self, Tensor other) -> Tensor", MatMul);
  rules.Add("aten::mm(Tensor self, Tensor mat2) -> Tensor", MatMul);
  rules.Add("aten::bmm(Tensor self, Tensor mat2) -> Tensor", MatMul);
  rules.Add("aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", Linear);
  rules.Add(
      "aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> "
      "Tensor",
      AddMm);
  rules.Add(
      "aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) "
      "-> Tensor",
      AddMatMul);
  rules.Add("aten::outer(Tensor self, Tensor vec2) -> Tensor", Outer);
  for (const std::string_view name :
       {"aten::linalg_eig", "aten::linalg_eigh", "aten::linalg_eigvals", "aten::linalg_eigvalsh"}) {
    rules.Block(name, "ONNX has no eigendecomposition; compute it outside the model");
  }
  for (const std::string_view name : {"aten::linalg_svd", "aten::linalg_svdvals", "aten::svd"}) {
    rules.Block(name, "ONNX has no singular value decomposition; compute it outside the model");
  }
  rules.Add("aten::mv(Tensor self, Tensor vec) -> Tensor", MatMul);
  rules.Add("aten::dot(Tensor self, Tensor tensor) -> Tensor", MatMul);
  rules.Add("aten::vdot(Tensor self, Tensor other) -> Tensor", MatMul);
  rules.Add(
      "aten::addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> "
      "Tensor",
      AddBlasProduct);
  rules.Add(
      "aten::addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) "
      "-> Tensor",
      AddBatchedProducts);
  rules.Add(
      "aten::addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> "
      "Tensor",
      AddOuter);
  rules.Add(
      "aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
      TensorDot);
  rules.Add("aten::inner(Tensor self, Tensor other) -> Tensor", Inner);
  rules.Add("aten::kron(Tensor self, Tensor other) -> Tensor", Kron);
  rules.Add("aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor", Einsum,
            kMaybeViewIfAlone);
  rules.Add(
      "aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
      Bilinear);
  rules.Add("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor", Cross);
  rules.Add("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor", Cross);
  rules.Add(
      "aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor",
      [](Value a, Value b, int64_t axis) { return Sum(a * b, Ints{axis}, false, a.dtype()); });
  rules.Add("aten::linalg_multi_dot(Tensor[] tensors) -> Tensor", MultiDot);
  rules.Add("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", Vander);
}

}  // namespace opsmith

// Einsum as transposes, sums and matrix products.

#include "rules/onnx/einsum.h"

#include <algorithm>
#include <vector>

#include "builder/ops.h"
#include "ir/einsum_labels.h"
#include "rules/onnx/families.h"

namespace opsmith {
namespace {

using Labels = Ints;

struct Factor {
  int64_t axis(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  bool Has(int64_t label) const { return std::ranges::contains(labels, label); }
  Dims Sizes(const Labels& some) const {
    Dims sizes;
    for (const int64_t label : some) sizes.push_back(value.dim(axis(label)));
    return sizes;
  }

  Value value;
  Labels labels;
};

Labels Chained(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Labels Filtered(Labels labels, const auto& keep) {
  absl::erase_if(labels, [&](int64_t label) { return !keep(label); });
  return labels;
}

Value Arranged(const Factor& term, const Labels& order) {
  Ints permutation;
  for (const int64_t label : order) permutation.push_back(term.axis(label));
  return std::ranges::is_sorted(permutation) ? term.value : Transpose(term.value, permutation);
}

// Takes the diagonal wherever a label is repeated.
Factor WithoutRepeats(Factor term) {
  for (int64_t second = std::ssize(term.labels) - 1; second > 0; --second) {
    const int64_t first = term.axis(term.labels[second]);
    if (first == second) continue;
    const Dim size = term.value.dim(first);
    Require(!SurelyDifferent(size, term.value.dim(second)), "a diagonal needs axes of one size");
    const Value x = MoveAxis(term.value, second, first + 1);
    const Dims merged = Joined(Before(x.shape(), first),
                               Joined({size * x.dim(first + 1)}, From(x.shape(), first + 2)));
    term.value =
        Gather(Reshape(x, merged), first, AssumeNonNegative(Iota(size) * SizeScalar(size + 1)));
    term.labels.erase(term.labels.begin() + second);
  }
  return term;
}

Factor SummedUnless(const Factor& term, const auto& keep) {
  Ints axes;
  for (const int64_t label : term.labels) {
    if (!keep(label)) axes.push_back(term.axis(label));
  }
  return {Reduce("ReduceSum", term.value, axes, false), Filtered(term.labels, keep)};
}

// Gives both terms one size along `label`, where only the runtime can tell whether one has a 1.
void MatchSizes(Factor& a, Factor& b, int64_t label) {
  const Dims sizes = Joined(a.Sizes({label}), b.Sizes({label}));
  if (sizes[0] == sizes[1]) return;
  const Dims common =
      BroadcastShape({Expand(Like(a.value, 0), {sizes[0]}), Expand(Like(a.value, 0), {sizes[1]})});
  for (Factor* term : {&a, &b})
    term->value = Expand(term->value, Replaced(term->value.shape(), term->axis(label), common[0]));
}

// The product of two terms, summed over every label that is not `needed` later.
Factor Contract(Factor a, Factor b, const Labels& needed) {
  const auto is_needed = [&](int64_t label) { return std::ranges::contains(needed, label); };
  // An axis that one side broadcasts is summed on the other side alone.
  const Labels inner = Filtered(a.labels, [&](int64_t label) {
    return !is_needed(label) && b.Has(label) && a.value.dim(a.axis(label)) != 1 &&
           b.value.dim(b.axis(label)) != 1;
  });
  const auto stays = [&](int64_t label) {
    return is_needed(label) || std::ranges::contains(inner, label);
  };
  a = SummedUnless(a, stays);
  b = SummedUnless(b, stays);
  for (const int64_t label : inner) MatchSizes(a, b, label);
  const Labels batch =
      Filtered(a.labels, [&](int64_t label) { return is_needed(label) && b.Has(label); });
  const Labels rows = Filtered(a.labels, [&](int64_t label) { return !b.Has(label); });
  const Labels columns = Filtered(b.labels, [&](int64_t label) { return !a.Has(label); });
  const auto matrices = [&](const Factor& term, const Labels& down, const Labels& across) {
    return Reshape(
        Arranged(term, Chained({batch, down, across})),
        Joined(term.Sizes(batch), {Product(term.Sizes(down)), Product(term.Sizes(across))}));
  };
  const Value product =
      Op(inner.empty() ? "Mul" : "MatMul", {matrices(a, rows, inner), matrices(b, inner, columns)});
  const Dims shape = Joined(Before(product.shape(), -2), Joined(a.Sizes(rows), b.Sizes(columns)));
  return {Reshape(product, shape), Chained({batch, rows, columns})};
}

}  // namespace

Value EinsumAsProducts(std::string_view equation, const Values& operands) {
  const auto [inputs, output] = ParseEinsum(equation, operands);
  std::vector<Factor> terms;
  for (size_t i = 0; i < inputs.size(); ++i)
    terms.push_back(WithoutRepeats({operands[i], inputs[i]}));

  Factor result = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later)
      needed.insert(needed.end(), terms[later].labels.begin(), terms[later].labels.end());
    result = Contract(result, terms[i], needed);
  }
  const auto in_output = [&](int64_t label) { return std::ranges::contains(output, label); };
  return Arranged(SummedUnless(result, in_output), output);
}

void RegisterEinsumSteps(OnnxSteps& steps) {
  steps.Down("Einsum", 12, {"equation"}, [](const OnnxNode& node, std::string_view equation) {
    return EinsumAsProducts(equation, node.inputs);
  });
}

}  // namespace opsmith

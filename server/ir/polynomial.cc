#include "ir/polynomial.h"

#include <algorithm>

#include "base/limits.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

// Higher degrees first, so that the constant term is last.
bool Precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, {}, &Atom::id, &Atom::id);
}

Terms Normalized(Terms terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, {}, &Atom::id);
  std::ranges::sort(terms, Precedes);
  Terms merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = CheckedSum(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return merged;
}

Range RangeOf(const Terms& terms) {
  Range sum = {0, 0};
  for (const Term& term : terms) {
    Range product = {term.coefficient, term.coefficient};
    for (const Atom* factor : term.factors) product = product * factor->range;
    sum = sum + product;
  }
  return sum;
}

int Depth(Dim dim) {
  int depth = 0;
  for (const Term& term : TermsOf(dim)) {
    for (const Atom* factor : term.factors) depth = std::max(depth, factor->depth);
  }
  return depth;
}

std::string Spelling(Atom::Kind kind, Dim left, Dim right) {
  constexpr size_t kLongestText = 120;
  constexpr std::string_view kFunctions[] = {"", "floordiv", "mod", "min", "max"};
  if (!IsNamed(left) || !IsNamed(right)) return "";
  std::string text =
      Format("{}({}, {})", kFunctions[std::to_underlying(kind)], ToString(left), ToString(right));
  return text.size() > kLongestText ? "" : text;
}

[[noreturn]] void RefuseOverflow() { Refuse(Code::kLimitExceeded, "a size overflows 64 bits"); }

[[noreturn]] void RefuseComplexity() {
  Refuse(Code::kLimitExceeded,
         "a size expression has over {} terms or {} levels; export with fewer dynamic sizes",
         kMaxExpressionTerms, kMaxExpressionDepth);
}

}  // namespace

Dim Symbols::Named(std::string_view name, Range range) {
  const auto [entry, added] = named_.try_emplace(name);
  if (added)
    entry->second = Add({.kind = Atom::Kind::kSymbol, .range = range, .text = entry->first});
  return entry->second;
}

Dim Symbols::Anonymous(Range range) { return Add({.kind = Atom::Kind::kSymbol, .range = range}); }

Dim Symbols::Apply(Atom::Kind kind, Dim left, Dim right, Range range) {
  if (range.min == range.max) return range.min;
  if (const auto known = applied_.find({kind, left, right}); known != applied_.end())
    return known->second;
  const int depth = std::max(Depth(left), Depth(right)) + 1;
  if (depth > kMaxExpressionDepth) RefuseComplexity();
  return applied_[{kind, left, right}] = Add({.kind = kind,
                                              .left = left,
                                              .right = right,
                                              .range = range,
                                              .text = Spelling(kind, left, right),
                                              .depth = depth});
}

Dim Symbols::Add(Atom atom) {
  atom.id = atoms_.size();
  return Sum({{1, {&atoms_.emplace_back(std::move(atom))}}});
}

Dim Symbols::Sum(Terms terms) {
  terms = Normalized(std::move(terms));
  if (terms.empty()) return 0;
  if (terms.front().factors.empty()) return terms.front().coefficient;
  if (terms.size() > kMaxExpressionTerms || terms.front().factors.size() > kMaxExpressionDepth)
    RefuseComplexity();
  const auto [entry, added] = sums_.try_emplace(terms);
  if (added) entry->second = Dim(polynomials_.emplace_back(terms, RangeOf(terms), this));
  return entry->second;
}

Terms TermsOf(Dim dim) {
  return dim.is_constant() ? Terms{{dim.constant(), {}}} : dim.polynomial()->terms;
}

const Atom* AsAtom(Dim dim) {
  if (dim.is_constant() || dim.polynomial()->terms.size() != 1) return nullptr;
  const Term& term = dim.polynomial()->terms.front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front() : nullptr;
}

int64_t CheckedSum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) RefuseOverflow();
  return a;
}

int64_t CheckedProduct(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) RefuseOverflow();
  return a;
}

Range operator+(Range a, Range b) {
  const auto bound = [](int64_t x, int64_t y, int64_t unbounded) {
    return x == unbounded || y == unbounded || __builtin_add_overflow(x, y, &x) ? unbounded : x;
  };
  return {bound(a.min, b.min, INT64_MIN), bound(a.max, b.max, INT64_MAX)};
}

Range operator*(Range a, Range b) {
  const auto corner = [](int64_t x, int64_t y) -> int64_t {
    if (x == 0 || y == 0) return 0;
    const int64_t unbounded = (x < 0) == (y < 0) ? INT64_MAX : INT64_MIN;
    return x == INT64_MAX || y == INT64_MAX || x == INT64_MIN || y == INT64_MIN ||
                   __builtin_mul_overflow(x, y, &x)
               ? unbounded
               : x;
  };
  const auto [min, max] = std::minmax(
      {corner(a.min, b.min), corner(a.min, b.max), corner(a.max, b.min), corner(a.max, b.max)});
  return {min, max};
}

}  // namespace opsmith

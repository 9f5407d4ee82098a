#pragma once

#include <optional>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/polynomial.h"

namespace opsmith {

// Reads the SymPy text in which an exported program records sizes, such as
// `Add(Symbol('s7', positive=True, integer=True), Integer(1))` or, up to torch 2.5, `s7 + 1`. A
// condition on fixed numbers is 0 or 1. Texts must outlive the reader.
class SizeExpressions {
 public:
  explicit SizeExpressions(Symbols& symbols) : symbols_(symbols) {}

  // Takes effect if it comes before the symbol's first use.
  void Constrain(std::string_view size, Range range);

  // The text is only an annotation, so what is not understood is an anonymous size.
  Dim Parse(std::string_view text);

 private:
  // `level` is that of the weakest operators to take.
  std::optional<Dim> ParseInfix(std::string_view& rest, int depth, int level = 0);
  std::optional<Dim> ParseOperand(std::string_view& rest, int depth);
  std::optional<Dim> ParseCall(std::string_view function, std::string_view& rest, int depth);
  Dim Symbol(std::string_view name, bool is_positive);

  Symbols& symbols_;
  absl::flat_hash_map<std::string_view, Range> ranges_;
  absl::flat_hash_set<std::string_view> offset_symbols_;  // Each is 0 where its input has size 1.
  absl::flat_hash_map<std::string_view, Dim> parsed_;
};

}  // namespace opsmith

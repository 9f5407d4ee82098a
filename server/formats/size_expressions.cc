#include "formats/size_expressions.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/limits.h"

namespace opsmith {
namespace {

struct Infix {
  std::string_view spelling;
  std::string_view function;
  int level;
};

constexpr int kComparisonLevel = 2;
constexpr int kPowerLevel = 5;
constexpr Infix kInfixes[] = {{" or ", "Max", 0},
                              {" and ", "Min", 1},
                              {" == ", "==", 2},
                              {" != ", "!=", 2},
                              {" <= ", "<=", 2},
                              {" >= ", ">=", 2},
                              {" < ", "<", 2},
                              {" > ", ">", 2},
                              {" + ", "Add", 3},
                              {" - ", "Sub", 3},
                              {"**", "Pow", kPowerLevel},
                              {" ** ", "Pow", kPowerLevel},
                              {"*", "Mul", 4},
                              {" * ", "Mul", 4},
                              {"//", "FloorDiv", 4},
                              {" // ", "FloorDiv", 4},
                              {" % ", "Mod", 4}};

// Removes the text up to and including `delimiter`, and returns what came before it.
std::string_view TakeUntil(std::string_view& rest, char delimiter) {
  const std::string_view taken = rest.substr(0, rest.find(delimiter));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

std::optional<Dim> Apply(std::string_view function, Dim a, Dim b) {
  if (function == "Add") return a + b;
  if (function == "Sub") return a - b;
  if (function == "Mul") return a * b;
  if (function == "Max" || function == "max") return Max(a, b);
  if (function == "Min" || function == "min") return Min(a, b);
  if (function.find_first_of("<=>") != std::string_view::npos) {
    if (a == b) return function.ends_with('=') && function != "!=";
    if (!a.is_constant() || !b.is_constant()) return std::nullopt;
    return function == "!=" || function.starts_with(SurelyLess(a, b) ? '<' : '>');
  }
  if (function == "FloorDiv" || function == "CleanDiv") return FloorDiv(a, b);
  if (function == "CeilDiv") return CeilDiv(a, b);
  if (function == "Mod" || function == "PythonMod") return Mod(a, b);
  const bool small_power =
      b.is_constant() && b.constant() >= 0 && b.constant() <= kMaxExpressionDepth;
  if ((function == "Pow" || function == "PowByNatural") && small_power)
    return Product(Dims(b.constant(), a));
  return std::nullopt;
}

}  // namespace

void SizeExpressions::Constrain(std::string_view size, Range range) {
  ranges_[size] = range;
  const std::pair<std::string_view, std::string_view> sum = absl::StrSplit(size, " + ");
  if (int64_t offset = 0; absl::SimpleAtoi(sum.second, &offset) && range.min <= offset)
    offset_symbols_.insert(sum.first.substr(sum.first.find('*') + 1));
}

Dim SizeExpressions::Parse(std::string_view text) {
  if (const auto known = parsed_.find(text); known != parsed_.end()) return known->second;
  std::string_view rest = text;
  const std::optional<Dim> size = ParseInfix(rest, 0);
  return parsed_[text] = size && rest.empty() ? *size : symbols_.Anonymous(Range());
}

std::optional<Dim> SizeExpressions::ParseInfix(std::string_view& rest, int depth, int level) {
  if (depth > kMaxExpressionDepth) return std::nullopt;
  std::optional<Dim> result = ParseOperand(rest, depth);
  while (result) {
    const Infix* infix = std::ranges::find_if(
        kInfixes, [&](const Infix& each) { return rest.starts_with(each.spelling); });
    if (infix == std::end(kInfixes) || infix->level < level) break;
    rest.remove_prefix(infix->spelling.size());
    const std::optional<Dim> operand = ParseInfix(rest, depth + 1, infix->level + 1);
    result = operand ? Apply(infix->function, *result, *operand) : std::nullopt;
  }
  return result;
}

std::optional<Dim> SizeExpressions::ParseOperand(std::string_view& rest, int depth) {
  if (absl::ConsumePrefix(&rest, "not "))
    return ParseInfix(rest, depth + 1, kComparisonLevel).transform([](Dim holds) {
      return 1 - holds;
    });
  if (absl::ConsumePrefix(&rest, "-"))
    return ParseInfix(rest, depth + 1, kPowerLevel).transform(std::negate());
  const auto* end =
      std::ranges::find_if(rest, [](char letter) { return !absl::ascii_isalnum(letter); });
  const std::string_view word(rest.begin(), end);
  rest.remove_prefix(word.size());
  if (absl::ConsumePrefix(&rest, "(")) return ParseCall(word, rest, depth);
  if (int64_t number = 0; absl::SimpleAtoi(word, &number)) return number;
  if (!word.starts_with('s') && !word.starts_with('u')) return std::nullopt;
  return Symbol(word, word.starts_with('s'));
}

std::optional<Dim> SizeExpressions::ParseCall(std::string_view function, std::string_view& rest,
                                              int depth) {
  if (function == "Symbol" && absl::ConsumePrefix(&rest, "'")) {
    const std::string_view name = TakeUntil(rest, '\'');
    const std::string_view flags = TakeUntil(rest, ')');
    if (name.empty() || !flags.contains("integer=True")) return std::nullopt;
    // An integer input is recorded as 0 or 2 and up, but the program runs on negative ones as well.
    if (name.starts_with('s') && flags == ", integer=True" && ranges_[name].min <= 2)
      ranges_[name].min = INT64_MIN;
    return Symbol(name, flags.contains("positive=True"));
  }
  std::optional<Dim> result = ParseInfix(rest, depth + 1);
  if (!rest.starts_with(", ") && !function.empty() && function != "Integer") return std::nullopt;
  while (result && absl::ConsumePrefix(&rest, ", ")) {
    const std::optional<Dim> operand = ParseInfix(rest, depth + 1);
    result = operand ? Apply(function, *result, *operand) : std::nullopt;
  }
  return absl::ConsumePrefix(&rest, ")") ? result : std::nullopt;
}

Dim SizeExpressions::Symbol(std::string_view name, bool is_positive) {
  Range range = ranges_.contains(name) ? ranges_[name] : Range();
  // Torch traces an input's size as 2 or more, but runs the program on 1 as well.
  if (is_positive && range.min <= 2) range.min = offset_symbols_.contains(name) ? 0 : 1;
  return symbols_.Named(name, range);
}

}  // namespace opsmith

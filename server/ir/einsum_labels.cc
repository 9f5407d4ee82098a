#include "ir/einsum_labels.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/limits.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

Ints ParseTerm(std::string_view text, int64_t ellipsis_rank) {
  Ints labels;
  for (bool is_first = true;
       const std::string_view letters : absl::StrSplit(text, absl::MaxSplits("...", 1))) {
    Require(std::ranges::all_of(letters, absl::ascii_isalpha), "'{}' is not a term of Einsum",
            text);
    if (!std::exchange(is_first, false))
      std::ranges::copy(AxisRange(-ellipsis_rank, 0), std::back_inserter(labels));
    labels.insert(labels.end(), letters.begin(), letters.end());
  }
  return labels;
}

// `all` has the labels of every input.
Ints OutputLabels(std::optional<std::string_view> text, Ints all) {
  std::ranges::sort(all);
  Ints output =
      ParseTerm(text.value_or("..."), all.empty() ? 0 : std::max<int64_t>(-all.front(), 0));
  if (!text) {
    std::ranges::copy_if(all, std::back_inserter(output), [&](int64_t label) {
      return label > 0 && std::ranges::equal_range(all, label).size() == 1;
    });
    return output;
  }
  for (const int64_t label : output) {
    Require(std::ranges::binary_search(all, label) && std::ranges::count(output, label) == 1,
            "the output '{}' has a letter twice, or one that no input has", *text);
  }
  return output;
}

}  // namespace

EinsumLabels ParseEinsum(std::string_view equation, const Ints& ranks) {
  std::string compact(equation);
  std::erase(compact, ' ');
  const std::vector<std::string_view> sides = absl::StrSplit(compact, "->");
  const std::vector<std::string_view> texts = absl::StrSplit(sides.front(), ',');
  Require(sides.size() <= 2 && texts.size() == ranks.size(),
          "'{}' is not an equation for {} inputs", equation, ranks.size());
  if (std::ssize(texts) > kMaxResults)
    Refuse(Code::kLimitExceeded, "it has over {} inputs", kMaxResults);
  EinsumLabels labels;
  Ints all;
  for (size_t i = 0; i < texts.size(); ++i) {
    const int64_t rank = ranks[i];
    const int64_t unnamed = rank - std::ranges::count_if(texts[i], absl::ascii_isalpha);
    const Ints& term =
        labels.inputs.emplace_back(ParseTerm(texts[i], std::max<int64_t>(unnamed, 0)));
    Require(std::ssize(term) == rank, "'{}' does not fit a tensor of rank {}", texts[i], rank);
    all.insert(all.end(), term.begin(), term.end());
  }
  labels.output = OutputLabels(sides.size() == 2 ? std::optional(sides[1]) : std::nullopt, all);
  return labels;
}

EinsumLabels ParseEinsum(std::string_view equation, const Values& operands) {
  Ints ranks;
  for (const Value operand : operands) ranks.push_back(operand.rank());
  return ParseEinsum(equation, ranks);
}

}  // namespace opsmith

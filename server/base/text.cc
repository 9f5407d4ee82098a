#include "base/text.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/refusal.h"
#include "utf8_validity.h"

namespace opsmith {
namespace {

// Swapping two neighbouring letters counts as one edit, and letter case as none.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> table((a.size() + 1) * (b.size() + 1));
  const auto at = [&](size_t i, size_t j) -> size_t& { return table[(i * (b.size() + 1)) + j]; };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      at(i, j) = i + j;
      if (i == 0 || j == 0) continue;
      at(i, j) =
          std::min({at(i - 1, j - 1) + (same(i, j) ? 0 : 1), at(i - 1, j) + 1, at(i, j - 1) + 1});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        at(i, j) = std::min(at(i, j), at(i - 2, j - 2) + 1);
    }
  }
  return table.back();
}

// U+0080 to U+009F, which terminals obey as they do ASCII's controls.
bool StartsWithC1Control(std::string_view text) {
  return text.size() > 1 && text[0] == '\xc2' && static_cast<unsigned char>(text[1]) < 0xa0;
}

}  // namespace

bool IsUtf16(std::string_view file) {
  return file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff");
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

std::optional<std::string_view> AsText(std::string_view file) {
  constexpr size_t kSniffedBytes = 512;
  if (IsUtf16(file)) Refuse(Code::kUnsupportedFormat, "the file is UTF-16 text; save it as UTF-8");
  const auto is_binary = [](char byte) {
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte);
  };
  if (std::ranges::any_of(file.substr(0, kSniffedBytes), is_binary)) return std::nullopt;
  if (!file.contains('\n') && file.find('\r', file.find('#')) != std::string_view::npos) {
    Refuse(Code::kUnsupportedFormat,
           "its lines end in CR alone, which does not end a comment; save it with LF or CRLF");
  }
  return WithoutByteOrderMark(file);
}

std::string_view InvisibleCause(std::string_view text) {
  return text.contains("\xc2\xa0") ? "; it has no-break spaces, so make those plain ones" : "";
}

std::string Printable(std::string_view text) {
  std::string result;
  for (size_t valid = 0; !text.empty(); text.remove_prefix(1)) {
    if (valid == 0) valid = utf8_range::SpanStructurallyValid(text);
    const bool escaped = valid == 0 || absl::ascii_iscntrl(text[0]) || StartsWithC1Control(text);
    if (escaped) {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<unsigned char>(text[0]));
      if (valid > 0 && StartsWithC1Control(text)) {
        text.remove_prefix(1);
        absl::StrAppendFormat(&result, "\\x%02x", static_cast<unsigned char>(text[0]));
        --valid;
      }
    } else {
      result += text[0];
    }
    if (valid > 0) --valid;
  }
  return result;
}

std::string NearestNames(std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kLongestCompared = 64;
  constexpr size_t kShown = 3;
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string_view candidate : candidates) {
    ranked.emplace_back(
        EditDistance(name.substr(0, kLongestCompared), candidate.substr(0, kLongestCompared)),
        candidate);
  }
  std::ranges::sort(ranked);
  std::string text;
  for (size_t i = 0; i < std::min(kShown, ranked.size()); ++i) {
    text.append(i == 0 ? "; the nearest names are " : ", ").append(ranked[i].second);
  }
  return text;
}

}  // namespace opsmith

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace opsmith {

// `text` as valid UTF-8 on one line, with control characters escaped: safe in a log or a terminal.
std::string Printable(std::string_view text);

bool IsUtf16(std::string_view file);
std::string_view WithoutByteOrderMark(std::string_view text);

// A file's text without its byte-order mark, or nothing if it starts as binary data. Refuses
// UTF-16.
std::optional<std::string_view> AsText(std::string_view file);

// What an editor does not show, and may be why `text` does not parse, as "; ...". Or nothing.
std::string_view InvisibleCause(std::string_view text);

// "; the nearest names are a, b, c", or nothing when there are no candidates.
std::string NearestNames(std::string_view name, std::span<const std::string> candidates);

}  // namespace opsmith

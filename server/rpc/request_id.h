// The name under which client and server speak of one call.
#pragma once

#include <string>
#include <string_view>

namespace opsmith {

inline constexpr char kRequestIdHeader[] = "x-request-id";

std::string NewRequestId();
// Whether a caller's own id is short and plain enough for a log.
bool IsRequestId(std::string_view text);

}  // namespace opsmith

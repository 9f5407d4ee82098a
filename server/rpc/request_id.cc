#include "rpc/request_id.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "base/refusal.h"

namespace opsmith {

std::string NewRequestId() {
  thread_local std::random_device random;
  return Format("{:08x}{:08x}", random(), random());
}

bool IsRequestId(std::string_view text) {
  constexpr size_t kLongest = 64;
  return !text.empty() && text.size() <= kLongest && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

}  // namespace opsmith

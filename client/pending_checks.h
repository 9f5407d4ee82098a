#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/archive.h"

namespace opsmith {

// The CRC checks of a source's weights. They are put off, so that they can run beside the writing.
class PendingChecks {
 public:
  void Add(std::string_view entry, std::string_view bytes, uint32_t crc) {
    checks_.emplace_back(std::string(entry), bytes, crc);
  }

  // Refuses the first entry that is damaged.
  void Run() const {
    for (const Check& check : checks_) CheckCrc(check.entry, check.bytes, check.crc);
  }

 private:
  struct Check {
    std::string entry;
    std::string_view bytes;
    uint32_t crc;
  };

  std::vector<Check> checks_;
};

}  // namespace opsmith

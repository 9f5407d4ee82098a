#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/supervisor.h"
#include "ir/tensor.h"

namespace opsmith {

// A zip file in memory. Stored entries are used where they lie.
class Archive {
 public:
  static constexpr std::string_view kSignature = "PK\3\4";

  explicit Archive(std::string_view file);

  // In sorted order.
  std::vector<std::string_view> Names() const;
  bool Contains(std::string_view name) const { return entries_.contains(name); }
  // 0 for an entry that is missing or compressed.
  uint64_t StoredSize(std::string_view name) const;

  // The entry's bytes, with their CRC checked.
  Bytes Read(std::string_view name);
  // The same, with the check left to `CheckAll`. On a server these bytes may not have arrived, so
  // only a `Tensor` or another `Archive` may look at them.
  Bytes ReadUnchecked(std::string_view name);
  void CheckAll() const;

 private:
  struct Entry {
    uint64_t header_offset = 0;
    uint64_t stored_size = 0;
    uint64_t size = 0;
    uint32_t crc = 0;
    int method = 0;
    bool is_located = false;
    bool is_checked = false;
    Bytes bytes;
  };

  Entry& Locate(std::string_view name);

  std::string_view file_;
  std::map<std::string, Entry, std::less<>> entries_;
  uint64_t inflated_bytes_ = 0;
};

// Refuses a damaged entry, unless the thread's supervisor takes the check over.
void CheckCrc(const CrcCheck& check);

}  // namespace opsmith

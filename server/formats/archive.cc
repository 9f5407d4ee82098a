#include "formats/archive.h"

#include <libdeflate.h>
#include <miniz/miniz.h>

#include <cstring>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"

namespace opsmith {
namespace {

[[noreturn]] void RefuseEntry(std::string_view name, std::string_view fault) {
  Refuse(Code::kDamagedFile, "the archive's entry {} {}; copy or export the file again", name,
         fault);
}

std::string Inflate(std::string_view name, std::string_view deflated, size_t size) {
  Checkpoint(static_cast<int64_t>(size));
  NoteRead(deflated);
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  std::string bytes(size, '\0');
  if (libdeflate_deflate_decompress(inflater.get(), deflated.data(), deflated.size(), bytes.data(),
                                    size, nullptr) != LIBDEFLATE_SUCCESS) {
    RefuseEntry(name, "does not decompress");
  }
  return bytes;
}

size_t ReadForMiniz(void* file, mz_uint64 offset, void* destination, size_t size) {
  const std::string_view whole = *static_cast<const std::string_view*>(file);
  const std::string_view part = whole.substr(std::min<uint64_t>(offset, whole.size()), size);
  NoteRead(part);
  return part.copy(static_cast<char*>(destination), size);
}

}  // namespace

void CheckCrc(const CrcCheck& check) {
  if (!DefersCrcCheck(check) &&
      libdeflate_crc32(0, check.bytes.data(), check.bytes.size()) != check.crc)
    RefuseEntry(check.entry, "fails its CRC check");
}

Archive::Archive(std::string_view file) : file_(file) {
  mz_zip_archive zip{};
  zip.m_pRead = ReadForMiniz;
  zip.m_pIO_opaque = &file_;
  if (mz_zip_reader_init(&zip, file.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY) == 0) {
    Refuse(Code::kDamagedFile,
           "the file is truncated or damaged: it starts as a zip archive, but its {} bytes end "
           "without a valid directory; copy or export it again",
           file.size());
  }
  const absl::Cleanup closer = [&zip] { mz_zip_reader_end(&zip); };
  if (mz_zip_reader_get_num_files(&zip) > kMaxArchiveEntries)
    Refuse(Code::kLimitExceeded, "the archive has over {} entries; save fewer, larger tensors",
           kMaxArchiveEntries);
  uint64_t unclaimed_bytes = file.size();
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat stat;
    if (mz_zip_reader_file_stat(&zip, i, &stat) == 0)
      RefuseEntry(std::to_string(i), "has a damaged header");
    const Entry entry = {stat.m_local_header_ofs, stat.m_comp_size, stat.m_uncomp_size,
                         stat.m_crc32, stat.m_is_encrypted != 0 ? -1 : stat.m_method};
    // Entries that overlap would have the same bytes checked or inflated again and again.
    if (entry.stored_size > unclaimed_bytes) RefuseEntry(stat.m_filename, "overlaps another");
    unclaimed_bytes -= entry.stored_size;
    Checkpoint();
    if (!entries_.try_emplace(stat.m_filename, entry).second)
      RefuseEntry(stat.m_filename, "occurs twice");
  }
}

std::vector<std::string_view> Archive::Names() const {
  std::vector<std::string_view> names;
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

uint64_t Archive::StoredSize(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() || found->second.method != 0 ? 0 : found->second.stored_size;
}

Archive::Entry& Archive::Locate(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) RefuseEntry(name, "is missing");
  Entry& entry = found->second;
  if (entry.is_located) return entry;

  // The local header ends with the lengths of the name and of the padding that follow it.
  constexpr size_t kHeaderBytes = 30;
  std::string_view rest = file_.substr(std::min<uint64_t>(entry.header_offset, file_.size()));
  NoteRead(rest.substr(0, kHeaderBytes));
  if (rest.size() < kHeaderBytes || !rest.starts_with(kSignature))
    RefuseEntry(name, "has a damaged header");
  uint16_t lengths[2];
  std::memcpy(lengths, rest.data() + kHeaderBytes - sizeof(lengths), sizeof(lengths));
  rest.remove_prefix(std::min(kHeaderBytes + lengths[0] + lengths[1], rest.size()));
  if (rest.size() < entry.stored_size) RefuseEntry(name, "is truncated");
  entry.bytes.view = rest.substr(0, entry.stored_size);

  if (entry.method == MZ_DEFLATED) {
    if (entry.size > kMaxInflatedBytes - inflated_bytes_) {
      Refuse(Code::kLimitExceeded,
             "the archive's compressed entries hold over {} bytes; zip it without compression, as "
             "torch does",
             kMaxInflatedBytes);
    }
    inflated_bytes_ += entry.size;
    entry.bytes = Bytes::Own(Inflate(name, entry.bytes.view, entry.size));
  } else if (entry.method != 0) {
    RefuseEntry(name, "is encrypted, or compressed in a way that torch does not read");
  }
  entry.is_located = true;
  return entry;
}

Bytes Archive::Read(std::string_view name) {
  if (const auto found = entries_.find(name);
      found != entries_.end() &&
      std::max(found->second.size, found->second.stored_size) > kMaxDocumentBytes)
    Refuse(Code::kLimitExceeded, "the archive's entry {} has over {} bytes; split the model", name,
           kMaxDocumentBytes);
  Entry& entry = Locate(name);
  // The `Archive` that reads a nested zip says which parts of it are needed.
  const bool is_parsed = !entry.bytes.view.starts_with(kSignature);
  if (is_parsed) {
    constexpr int64_t kParsedBytesPerByte = 4;
    Checkpoint(kParsedBytesPerByte * std::ssize(entry.bytes.view));
    NoteRead(entry.bytes.view);
  }
  CheckCrc({std::string(name), entry.bytes.view, entry.crc, is_parsed});
  entry.is_checked = true;
  return entry.bytes;
}

Bytes Archive::ReadUnchecked(std::string_view name) { return Locate(name).bytes; }

void Archive::CheckAll() const {
  for (const auto& [name, entry] : entries_) {
    if (entry.is_located && !entry.is_checked) CheckCrc({name, entry.bytes.view, entry.crc});
  }
}

}  // namespace opsmith

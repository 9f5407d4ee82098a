#pragma once

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "client/external_files.h"
#include "formats/source.h"

namespace opsmith {

// The path that stands for standard input or output.
inline constexpr std::string_view kStandardStream = "-";

// A model on disk or on standard input, with the files that it names.
class ModelFile {
 public:
  explicit ModelFile(const std::filesystem::path& path);

  // It lasts as long as this object.
  SourceFile source();
  // The files that the source has opened so far.
  std::vector<std::filesystem::path> external_paths() const;
  // Refuses to write over the model or one of its files.
  void Protect(const std::filesystem::path& output) const;
  // Refuses if one of them was written to since it was opened.
  void CheckUnchanged() const;

 private:
  std::filesystem::path path_;
  std::optional<MappedFile> mapped_;
  std::unique_ptr<char, decltype(&std::free)> piped_ = {nullptr, std::free};
  std::string_view bytes_;
  ExternalFiles external_;
};

}  // namespace opsmith

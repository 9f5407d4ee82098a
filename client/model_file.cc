#include "client/model_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdio>
#include <ranges>
#include <system_error>
#include <tuple>

#include "base/limits.h"
#include "base/refusal.h"

namespace opsmith {

ModelFile::ModelFile(const std::filesystem::path& path) : path_(path), external_(path) {
  if (path != kStandardStream) {
    bytes_ = mapped_.emplace(path).bytes();
    return;
  }
  if (isatty(STDIN_FILENO) != 0)
    Refuse(Code::kInvalidOption, "standard input is a terminal; pipe a model in, or name its file");
  constexpr auto kMostRoom = static_cast<size_t>(kMaxMessageBytes) + 1;
  const auto refuse_size = [] {
    Refuse(Code::kLimitExceeded, "standard input has over {} bytes; name the model's file",
           kMaxMessageBytes);
  };
  if (struct stat info{}; fstat(STDIN_FILENO, &info) == 0 && S_ISREG(info.st_mode) &&
                          info.st_size - lseek(STDIN_FILENO, 0, SEEK_CUR) > kMaxMessageBytes)
    refuse_size();
  static_assert(std::has_single_bit(kMostRoom));
  for (size_t room = 1 << 20; room <= kMostRoom && std::feof(stdin) == 0 && std::ferror(stdin) == 0;
       room *= 2) {
    // Unlike a string, realloc moves a large block without a copy.
    char* grown = static_cast<char*>(std::realloc(piped_.get(), room));
    if (grown == nullptr) {
      Refuse(Code::kLimitExceeded, "standard input does not fit in memory; name the model's file");
    }
    std::ignore = piped_.release();
    piped_.reset(grown);
    const size_t size = bytes_.size();
    bytes_ = {grown, size + std::fread(grown + size, 1, room - size, stdin)};
  }
  if (std::ferror(stdin) != 0)
    Refuse(Code::kFileError, "cannot read standard input: {}",
           std::generic_category().message(errno));
  if (bytes_.size() == kMostRoom) refuse_size();
}

SourceFile ModelFile::source() {
  return {bytes_, [this](std::string_view location) {
            if (!mapped_) {
              Refuse(Code::kFileError,
                     "the model keeps weights in {}, and standard input has no folder to find that "
                     "in; name the model's file",
                     location);
            }
            return external_.Open(location);
          }};
}

std::vector<std::filesystem::path> ModelFile::external_paths() const {
  return std::ranges::to<std::vector>(external_.paths());
}

void ModelFile::CheckUnchanged() const {
  if (mapped_) mapped_->CheckUnchanged();
  for (const MappedFile& file : external_.files()) file.CheckUnchanged();
}

void ModelFile::Protect(const std::filesystem::path& output) const {
  std::vector<std::filesystem::path> sources = external_paths();
  sources.push_back(mapped_ ? path_ : "/dev/stdin");
  for (const std::filesystem::path& source : sources) {
    if (std::error_code missing; std::filesystem::equivalent(source, output, missing))
      Refuse(Code::kFileError, "{} is the model itself; name another output with -o",
             output.native());
  }
}

}  // namespace opsmith

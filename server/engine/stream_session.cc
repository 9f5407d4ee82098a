#include "engine/stream_session.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/refusal.h"
#include "engine/status.h"
#include "formats/recipes.h"

namespace opsmith {
namespace {

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kResponseBytes = 1 << 20;

absl::Status Invalid(std::string_view fault) {
  return Failure(Code::kInvalidStream, Format("{}; see opsmith/v1/stream.proto", fault));
}

}  // namespace

absl::Status StreamSession::Open(const v1::StreamHeader& header) {
  if (absl::Status status = CheckOptions(header.options()); !status.ok()) return status;
  if (header.external_files_size() > kMaxExternalFiles) {
    return Failure(Code::kLimitExceeded,
                   Format("the model has over {} files of external data; save them as one",
                          kMaxExternalFiles));
  }
  std::vector<int64_t> sizes = {header.size()};
  for (const v1::ExternalFile& file : header.external_files()) sizes.push_back(file.size());
  int64_t total = 0;
  for (const int64_t size : sizes) {
    if (size < 0) return Invalid("a file's size is negative");
    if (size > kMaxTensorBytes - total)
      return Failure(Code::kLimitExceeded, Format("the files have over {} bytes", kMaxTensorBytes));
    total += size;
  }
  awaited_bytes_ = header.has_initial_bytes() ? header.initial_bytes() : total;
  if (awaited_bytes_ < 0 || awaited_bytes_ > total)
    return Invalid("`initial_bytes` is negative, or more than the files have");

  // Bytes are charged as they come, so that a stalled client holds only what it has sent. The
  // small charge for the rest bounds the address space that all calls take.
  absl::Status status =
      controls_.memory.Grow(static_cast<int64_t>(header.SpaceUsedLong()) +
                            (kPageBytes * std::ssize(sizes)) + (total / kPageBytes));
  if (status.ok()) status = controls_.memory.Admits(awaited_bytes_);
  if (!status.ok()) return status;
  header_ = header;
  arrivals_.can_measure = header.can_measure();
  for (const int64_t size : sizes)
    arrivals_.views.push_back(arrivals_.files.emplace_back(size).bytes());
  chunk_ends_.resize(sizes.size());
  return absl::OkStatus();
}

absl::Status StreamSession::Store(const v1::Chunk& chunk) {
  if (chunk.file() >= arrivals_.files.size())
    return Invalid("a chunk is of a file that the header lacks");
  SparseFile& file = arrivals_.files[chunk.file()];
  int64_t& last_end = chunk_ends_[chunk.file()];
  const ByteRange range = {chunk.has_offset() ? chunk.offset() : last_end,
                           std::ssize(chunk.data())};
  if (!range.FitsIn(file.size()) || range.length > awaited_bytes_)
    return Invalid("a chunk goes past the size that the header gave, or was not asked for");
  if (range.length == 0) return absl::OkStatus();
  if (file.Missing(range) != std::vector{range}) return Invalid("some bytes came twice");
  // A chunk that stands alone may touch a new page at each end, and a new page table.
  const bool adjoins = range.offset == last_end;
  const int64_t overhead = adjoins ? 0 : 3 * kPageBytes;
  if (absl::Status status = controls_.memory.Grow(range.length + overhead); !status.ok())
    return status;
  file.Fill(range.offset, chunk.data());
  last_end = range.end();
  awaited_bytes_ -= range.length;
  return absl::OkStatus();
}

absl::Status StreamSession::Store(float magnitude) {
  if (awaited_magnitudes_.empty() || !std::isfinite(magnitude) || magnitude < 0)
    return Invalid("a magnitude was not asked for, or is negative or not finite");
  arrivals_.magnitudes[std::move(awaited_magnitudes_.front())] = magnitude;
  awaited_magnitudes_.pop_front();
  return absl::OkStatus();
}

absl::Status StreamSession::Receive(const v1::ConvertStreamRequest& request) {
  if (request.has_header() != arrivals_.files.empty())
    return Invalid("the first message, and no other, must have the `header`");
  return Guarded([&] {
    absl::Status status = request.has_header() ? Open(request.header()) : absl::OkStatus();
    for (const v1::Chunk& chunk : request.chunks()) {
      if (status.ok()) status = Store(chunk);
    }
    for (const float magnitude : request.magnitudes()) {
      if (status.ok()) status = Store(magnitude);
    }
    // Only its end shows that a plain client has no more than it said.
    is_receiving_ = is_plain() || awaited_bytes_ > 0 || !awaited_magnitudes_.empty();
    return status;
  });
}

absl::Status StreamSession::ReceiveEnd() {
  if (arrivals_.files.empty()) return Invalid("the stream ended before its `header`");
  if (awaited_bytes_ > 0)
    return Invalid(Format("the stream ended with {} bytes still to come", awaited_bytes_));
  if (!awaited_magnitudes_.empty()) return Invalid("the stream ended before its `magnitudes`");
  is_receiving_ = false;
  return absl::OkStatus();
}

Bytes StreamSession::OpenExternal(std::string_view location) const {
  const auto& listed = header_.external_files();
  const auto found = std::ranges::find(listed, location, &v1::ExternalFile::location);
  if (found == listed.end()) {
    Refuse(Code::kInvalidStream,
           "the model keeps weights in {}, and the server opens no file; send it as one of the "
           "header's `external_files`",
           location);
  }
  return {.view = arrivals_.views[1 + (found - listed.begin())]};
}

absl::Status StreamSession::RunEngine() {
  const SourceFile source = {arrivals_.views.front(),
                             [this](std::string_view location) { return OpenExternal(location); }};
  const auto keep = []<typename T>(absl::StatusOr<T> result, T& place) {
    if (!result.ok()) return result.status();
    place = std::move(*result);
    return absl::OkStatus();
  };
  if (header_.inspect()) return keep(Inspect(source, header_.options()), inspection_);
  const EngineSettings settings = {.external_data_name = header_.external_data_name()};
  return keep(opsmith::Convert(source, header_.options(), settings), conversion_);
}

absl::Status StreamSession::Convert() {
  ++attempts_;
  Attempt attempt = Supervise([this] { return RunEngine(); }, controls_, arrivals_);
  if ((!attempt.needs.empty() || !attempt.measures.empty()) && !controls_.is_cancelled) {
    conversion_ = {};
    controls_.memory.Shrink(attempt.kept_bytes);
    return AskFor(std::move(attempt));
  }
  if (!attempt.status.ok()) return attempt.status;
  return Summarize(attempt.crc_checks);
}

absl::Status StreamSession::AskFor(Attempt attempt) {
  constexpr int kMostAttempts = 16;  // Each costs a whole conversion.
  if (attempts_ + 1 >= kMostAttempts) {
    attempt = {};
    for (size_t number = 0; const SparseFile& file : arrivals_.files) {
      for (const ByteRange gap : file.Missing({0, file.size()}))
        attempt.needs.push_back(ToFileRange(number, gap));
      ++number;
    }
  }
  v1::ConvertStreamResponse& questions = notice_.emplace();
  for (const v1::FileRange& need : attempt.needs) {
    awaited_bytes_ += need.length();
    *questions.add_needs() = need;
  }
  for (const auto& [key, recipe] : attempt.measures) {
    awaited_magnitudes_.push_back(key);
    *questions.add_measures() = recipe;
  }
  is_receiving_ = true;
  const absl::Status status =
      controls_.memory.Grow(static_cast<int64_t>(questions.SpaceUsedLong()));
  return status.ok() ? controls_.memory.Admits(awaited_bytes_) : status;
}

absl::Status StreamSession::Summarize(const std::vector<v1::CrcCheck>& crc_checks) {
  v1::StreamSummary& summary = *notice_.emplace().mutable_summary();
  summary.set_model_size(conversion_.model.size());
  summary.set_external_data_size(conversion_.external_data.size());
  summary.mutable_warnings()->Swap(conversion_.warnings.mutable_diagnostics());
  *summary.mutable_statistics() = conversion_.statistics;
  summary.mutable_crc_checks()->Add(crc_checks.begin(), crc_checks.end());
  if (header_.inspect()) summary.mutable_inspection()->Swap(&inspection_);

  int64_t largest = 0;
  int64_t total = 0;
  for (const SplicedFile* file : {&conversion_.model, &conversion_.external_data}) {
    for (const auto& [offset, recipe] : file->pieces()) {
      if (!is_plain() && ToFileRange(recipe.Extent(), arrivals_.views)) continue;
      largest = std::max(largest, recipe.byte_size());
      total += recipe.byte_size();
    }
  }
  // A piece as it is run, and a response as a message and on its way out.
  return controls_.memory.Grow(largest + (2 * std::min(total, kResponseBytes)));
}

bool StreamSession::NextPiece(v1::Piece& piece) {
  while (unsent_.empty()) {
    const size_t in_model = conversion_.model.pieces().size();
    if (next_piece_ == in_model + conversion_.external_data.pieces().size()) return false;
    is_external_ = next_piece_ >= in_model;
    const Tensor& tensor = is_external_
                               ? conversion_.external_data.pieces()[next_piece_ - in_model].recipe
                               : conversion_.model.pieces()[next_piece_].recipe;
    ++next_piece_;
    if (auto recipe = is_plain() ? std::nullopt : ToRecipe(tensor, arrivals_.views)) {
      piece.set_external(is_external_);
      *piece.mutable_recipe() = *std::move(recipe);
      return true;
    }
    unsent_ = packed_.emplace(tensor.Packed()).InPlace().value();
  }
  piece.set_external(is_external_);
  piece.set_data(unsent_.substr(0, kResponseBytes));
  unsent_.remove_prefix(piece.data().size());
  return true;
}

std::optional<v1::ConvertStreamResponse> StreamSession::NextResponse() {
  if (notice_) return std::exchange(notice_, std::nullopt);
  v1::ConvertStreamResponse response;
  v1::Piece piece;
  for (size_t bytes = 0; bytes < kResponseBytes / 2 && NextPiece(piece); piece.Clear()) {
    bytes += piece.ByteSizeLong();
    response.add_pieces()->Swap(&piece);
  }
  if (response.pieces().empty()) return std::nullopt;
  return response;
}

}  // namespace opsmith

#include "engine/attempt.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "engine/status.h"
#include "formats/recipes.h"

namespace opsmith {
namespace {

// Not a std::exception, so that no handler in the engine takes it for the model's fault.
struct Interruption {
  absl::Status status;
};

class AttemptSupervisor final : public Supervisor {
 public:
  AttemptSupervisor(CallControls& controls, const Arrivals& arrivals, Attempt& attempt)
      : controls_(controls), arrivals_(arrivals), attempt_(attempt) {
    for (size_t i = 0; i < files_.size(); ++i) {
      if (!files_[i].Missing({0, files_[i].size()}).empty())
        incomplete_[files_[i].bytes().data()] = i;
    }
  }

  void OnStage(Stage stage) override {
    controls_.on_stage(stage);
    OnCheckpoint(0);
  }

  void OnCheckpoint(int64_t bytes_to_allocate) override {
    constexpr int64_t kStepBytes = 64 << 10;  // Spares the budget an atomic write for each node.
    if (controls_.is_cancelled) throw Interruption{absl::CancelledError()};
    const int64_t lack = allocated() + bytes_to_allocate - reserved();
    if (lack <= 0) return;
    if (absl::Status status = controls_.memory.Grow(lack + kStepBytes); !status.ok())
      throw Interruption{std::move(status)};
  }

  void OnRead(std::string_view bytes) override {
    const auto place = Find(bytes);
    if (!place) return;
    for (const ByteRange gap : files_[place->first].Missing(place->second))
      needs_[place->first].Add(gap);
  }

  bool TakesCrcCheck(const CrcCheck& check) override {
    const auto place = Find(check.bytes);
    if (!place) return false;
    v1::CrcCheck& deferred = attempt_.crc_checks.emplace_back();
    deferred.set_entry(Printable(check.entry));
    *deferred.mutable_range() = ToFileRange(place->first, place->second);
    deferred.set_crc(check.crc);
    return true;
  }

  std::optional<float> AskMagnitude(const Tensor& tensor) override {
    if (!arrivals_.can_measure || !Find(tensor.Extent())) return std::nullopt;
    v1::Recipe recipe = ToRecipe(tensor, arrivals_.views).value();
    std::string key = recipe.SerializeAsString();
    if (const auto found = arrivals_.magnitudes.find(key); found != arrivals_.magnitudes.end())
      return found->second;
    attempt_.measures.emplace(std::move(key), std::move(recipe));
    return 0;
  }

  void Finish() {
    attempt_.kept_bytes = std::clamp<int64_t>(allocated(), 0, reserved());
    controls_.memory.Shrink(reserved() - attempt_.kept_bytes);
    for (const auto& [file, ranges] : needs_) {
      for (const ByteRange range : ranges.All()) attempt_.needs.push_back(ToFileRange(file, range));
    }
  }

 private:
  int64_t allocated() const { return thread_heap_bytes - heap_before_; }
  int64_t reserved() const { return controls_.memory.bytes() - reserved_before_; }

  // Where `bytes` lie, if some of them have not arrived.
  std::optional<std::pair<size_t, ByteRange>> Find(std::string_view bytes) const {
    const auto next = incomplete_.upper_bound(bytes.data());
    if (next == incomplete_.begin()) return std::nullopt;
    const size_t file = std::prev(next)->second;
    const std::optional<ByteRange> range = RangeWithin(files_[file].bytes(), bytes);
    if (!range || files_[file].Missing(*range).empty()) return std::nullopt;
    return std::pair(file, *range);
  }

  CallControls& controls_;
  const Arrivals& arrivals_;
  const std::deque<SparseFile>& files_ = arrivals_.files;
  Attempt& attempt_;
  std::map<const char*, size_t> incomplete_;
  std::map<size_t, ByteRanges> needs_;
  int64_t heap_before_ = thread_heap_bytes;
  int64_t reserved_before_ = controls_.memory.bytes();
};

}  // namespace

Attempt Supervise(absl::FunctionRef<absl::Status()> work, CallControls& controls,
                  const Arrivals& arrivals) {
  Attempt attempt;
  AttemptSupervisor supervisor(controls, arrivals, attempt);
  try {
    attempt.status = Guarded(work);
    supervisor.OnCheckpoint(0);
  } catch (const Interruption& interruption) {
    attempt.status = interruption.status;
  }
  supervisor.Finish();
  return attempt;
}

}  // namespace opsmith

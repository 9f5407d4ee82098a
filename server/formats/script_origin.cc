#include "formats/script_origin.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/refusal.h"
#include "formats/pickle.h"
#include "formats/pickle_globals.h"
#include "formats/torch_origin.h"

namespace opsmith {
namespace {

// A trace records the stack, innermost first, as lines like `path(line): function`.
std::string TracedLine(std::string_view stack) {
  std::string chosen;
  for (const std::string_view frame : absl::StrSplit(stack, '\n')) {
    const size_t close = frame.rfind("): ");
    const size_t open = frame.rfind('(', close);
    if (close == std::string_view::npos || open == std::string_view::npos) continue;
    if (!chosen.empty() && (!IsTorchFile(chosen) || IsTorchFile(frame))) continue;
    chosen = absl::StrCat(frame.substr(0, open), ":", frame.substr(open + 1, close - open - 1));
  }
  return chosen;
}

// `records` is (format, strings, [(offset, ((pieces, file, line), start, end), tag), ...]).
std::string RecordedLine(const Object& records, size_t offset) {
  constexpr size_t kLongestSource = size_t{1} << 20;
  const std::vector<Object*>& places = Item(records, 2).items;
  const auto after = std::ranges::partition_point(places, [&](const Object* place) {
    return std::cmp_less_equal(Item(*place, 0).leaf.AsInt(), offset);
  });
  if (after == places.begin()) return "";
  const Object& range = Item(**std::prev(after), 1);
  const Object& source = Item(range, 0);
  const auto string = [&](const Object& index) {
    return Item(Item(records, 1), index.leaf.AsInt()).leaf.AsText();
  };
  std::string text;
  for (const Object* piece : Item(source, 0).items) {
    if (text.size() < kLongestSource) text += string(*piece);
  }
  const std::string_view file = string(Item(source, 1));
  if (text.empty() || file.empty()) return "";
  if (text.substr(0, text.find('\n')).contains(absl::StrCat(file, "("))) return TracedLine(text);
  const std::string_view before = std::string_view(text).substr(0, Item(range, 1).leaf.AsInt());
  const size_t start = before.rfind('\n') + 1;
  const Dim line = Item(source, 2).leaf.AsDim() + std::ranges::count(before, '\n');
  return absl::StrCat(file, ":", ToString(line), ": ",
                      absl::StripAsciiWhitespace(
                          std::string_view(text).substr(start, text.find('\n', start) - start)));
}

}  // namespace

void LocateCallSites(const Script& script, const std::vector<Diagnostic>& diagnostics,
                     Archive& archive, Arena& arena) {
  absl::flat_hash_set<const Origin*> wanted;
  for (const Diagnostic& diagnostic : diagnostics) wanted.insert(diagnostic.origin);
  absl::flat_hash_map<std::string_view, const Object*> records;
  absl::flat_hash_map<const Expression*, std::string_view> lines;
  const auto line_of = [&](const Expression& call) {
    const auto [line, is_new] = lines.try_emplace(&call);
    if (!is_new) return line->second;
    try {
      const auto [file, is_unread] = records.try_emplace(call.file);
      if (is_unread)
        file->second = Unpickle(archive.Read(absl::StrCat(call.file, ".debug_pkl")).view, {arena});
      if (file->second != nullptr)
        line->second = arena.Keep(RecordedLine(*file->second, call.offset));
    } catch (const Refusal&) {
      line->second = "";  // The records may be stripped, or of an older form.
    }
    return line->second;
  };
  for (auto& [key, site] : script.sites) {
    if (!wanted.contains(&site.origin)) continue;
    std::string_view& chosen = site.origin.source_line;
    for (const CallSite* frame = &site; frame != nullptr && (chosen.empty() || IsTorchFile(chosen));
         frame = frame->caller) {
      const std::string_view line = line_of(*frame->call);
      if (chosen.empty() || (!line.empty() && !IsTorchFile(line))) chosen = line;
    }
  }
}

}  // namespace opsmith

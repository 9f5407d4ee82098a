#include "formats/source.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "base/text.h"
#include "formats/archive.h"
#include "formats/exported_program.h"
#include "formats/native_graph.h"
#include "formats/onnx_framing.h"
#include "formats/onnx_source.h"
#include "formats/script_archive.h"
#include "opsmith/v1/graph.pb.h"

namespace opsmith {
namespace {

constexpr std::string_view kHowToExport =
    "torch.export.save(torch.export.export(model, args), 'model.pt2')";

[[noreturn]] void RefuseCheckpoint() {
  Refuse(Code::kNotAGraph,
         "the file is a checkpoint from torch.save, which holds weights but no graph; load it into "
         "the model and run {}",
         kHowToExport);
}

// The folder, with its slash, that holds the entry `name`. Torch names it after the file.
std::optional<std::string_view> FolderOf(const std::vector<std::string_view>& names,
                                         std::string_view name) {
  for (std::string_view entry : names) {
    if (absl::ConsumeSuffix(&entry, name) && (entry.empty() || entry.ends_with('/'))) return entry;
  }
  return std::nullopt;
}

std::vector<std::string_view> ProgramsIn(const std::vector<std::string_view>& names,
                                         std::string_view root) {
  std::vector<std::string_view> programs;
  for (std::string_view entry : names) {
    if (absl::ConsumePrefix(&entry, root) && absl::ConsumePrefix(&entry, "models/") &&
        absl::ConsumeSuffix(&entry, ".json"))
      programs.push_back(entry);
  }
  return programs;
}

[[noreturn]] void RefuseOtherArchive(const std::vector<std::string_view>& names) {
  if (std::ranges::any_of(
          names, [](std::string_view entry) { return entry.contains("data/aotinductor/"); })) {
    Refuse(Code::kNotAGraph,
           "the file is an AOTInductor package, which holds compiled code but no graph; save the "
           "program that it was compiled from with {}",
           kHowToExport);
  }
  if (FolderOf(names, "data.pkl")) RefuseCheckpoint();
  Refuse(Code::kNotAGraph,
         "the file is a zip archive with no exported program in it; if it wraps a .pt2, unzip that "
         "first");
}

ProgramEntries FindProgram(const Archive& archive, const std::vector<std::string_view>& names) {
  const std::optional<std::string_view> root = FolderOf(names, "archive_format");
  if (const auto folder = FolderOf(names, "serialized_exported_program.json"); folder && !root) {
    const std::string stem = absl::StrCat(*folder, "serialized_");
    return {"model", stem + "exported_program.json", stem + "state_dict.pt", stem + "constants.pt"};
  }
  const std::vector<std::string_view> programs =
      root ? ProgramsIn(names, *root) : std::vector<std::string_view>();
  if (!root || programs.empty()) RefuseOtherArchive(names);
  if (programs.size() > 1) {
    Refuse(
        Code::kUnsupportedFormat,
        "the archive holds several programs ({}); save the one to convert with torch.export.save",
        absl::StrJoin(programs, ", "));
  }
  const auto payload = [&](std::string_view kind) {
    const std::string stem = absl::StrCat(*root, "data/", kind, "/", programs[0]);
    return archive.Contains(stem + ".pt") ? stem + ".pt"
                                          : absl::StrCat(stem, "_", kind, "_config.json");
  };
  return {programs[0], absl::StrCat(*root, "models/", programs[0], ".json"), payload("weights"),
          payload("constants")};
}

Graph ReadArchive(std::string_view file, std::shared_ptr<const void>& storage, Arena& arena,
                  const ReadOptions& options) {
  const auto shared = std::make_shared<Archive>(file);
  Archive& archive = *shared;
  const std::vector<std::string_view> names = archive.Names();
  if (const auto root = FolderOf(names, "byteorder");
      root && archive.Read(absl::StrCat(*root, "byteorder")).view != "little") {
    Refuse(Code::kUnsupportedFormat,
           "the archive was written on a big-endian machine; export it on a little-endian one");
  }
  const std::optional<std::string_view> script_root = FolderOf(names, "constants.pkl");
  Graph graph = script_root && !FolderOf(names, "archive_format")
                    ? ReadScriptArchive(shared, *script_root, options, storage, arena)
                    : ReadExportedProgram(archive, FindProgram(archive, names), arena);
  archive.CheckAll();
  return graph;
}

void RefuseOtherFormats(std::string_view file) {
  if (file.starts_with("\x80\x02")) RefuseCheckpoint();
  if (file.size() > kMaxDocumentBytes) {
    Refuse(
        Code::kLimitExceeded,
        "the file is neither a PyTorch archive nor an ONNX model, and a native graph as text has "
        "at most {} bytes; write a larger one in binary",
        kMaxDocumentBytes);
  }
  NoteRead(file);
  if (absl::StripAsciiWhitespace(file).empty())
    Refuse(Code::kEmptyFile, "the file is empty; check that the export or the copy finished");
  if (file.starts_with("version https://git-lfs"))
    Refuse(Code::kNotAGraph, "the file is a Git LFS pointer; run `git lfs pull` to get the model");
  if (!AsText(file)) {
    Refuse(Code::kNotAGraph,
           "the file is neither a PyTorch archive nor an ONNX model or a native graph; make one "
           "with {}",
           kHowToExport);
  }
}

}  // namespace

SourceFormat FormatOf(std::string_view file) {
  NoteRead(file.substr(0, 2));
  if (file.starts_with("PK")) return SourceFormat::kArchive;
  if (file.starts_with('\x08')) return SourceFormat::kOnnx;  // The tag of `ir_version`.
  if (IsBinaryNativeGraph(file)) return SourceFormat::kBinaryGraph;
  return HasFieldsOfModel(file) ? SourceFormat::kOnnx : SourceFormat::kText;
}

Graph ReadSource(const SourceFile& file, std::shared_ptr<const void>& storage, Arena& arena,
                 const ReadOptions& options) {
  const SourceFormat format = FormatOf(file.bytes);
  if (format == SourceFormat::kArchive) return ReadArchive(file.bytes, storage, arena, options);
  if (format == SourceFormat::kOnnx) {
    const auto source = std::make_shared<OnnxSource>();
    storage = source;
    return ReadOnnx(file, *source, arena);
  }
  if (format == SourceFormat::kText) RefuseOtherFormats(file.bytes);
  const auto graph = std::make_shared<v1::Graph>();
  storage = graph;
  return ReadNativeGraph(*graph, arena, ParseNativeGraph(file.bytes, *graph));
}

}  // namespace opsmith

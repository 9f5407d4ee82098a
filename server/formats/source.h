#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "formats/input_spec.h"
#include "ir/graph.h"

namespace opsmith {

struct SourceFile {
  std::string_view bytes;
  // Gives the file that an ONNX model names as its external data. Without it, such a model is
  // refused.
  std::function<Bytes(std::string_view location)> open_external;
};

struct ReadOptions {
  // For TorchScript, whose signature does not say which inputs there are.
  std::string_view method;
  std::vector<InputSpec> inputs;
};

// Text is whatever is none of the others, and so may be no model at all.
enum class SourceFormat : uint8_t { kArchive, kOnnx, kBinaryGraph, kText };

SourceFormat FormatOf(std::string_view file);

// Tells a file's format from its content and reads it, or says what the file is instead. The file
// and `storage`, which takes what is parsed from it, must outlive the result.
Graph ReadSource(const SourceFile& file, std::shared_ptr<const void>& storage, Arena& arena,
                 const ReadOptions& options);

}  // namespace opsmith

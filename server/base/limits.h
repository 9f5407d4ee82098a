// The limits that docs/limits.md states.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opsmith {

inline constexpr int kMinSourceOpset = 6;
inline constexpr int kMinOpset = 7;
inline constexpr int kMaxOpset = 27;
inline constexpr int kDefaultOpset = 18;

// The most that protobuf parses, and so the size of an ONNX file or of a unary call.
inline constexpr int64_t kMaxMessageBytes = INT32_MAX;
// Leaves room in a unary call for the options or the warnings.
inline constexpr int64_t kMaxUnaryModelBytes = kMaxMessageBytes - (int64_t{1} << 20);
inline constexpr int64_t kMaxInflatedBytes = int64_t{1} << 30;
inline constexpr uint32_t kMaxArchiveEntries = 500'000;
// Of what is parsed whole: an entry of an archive other than a weight, or a native graph as text.
inline constexpr size_t kMaxDocumentBytes = size_t{512} << 20;
inline constexpr int kMaxJsonNesting = 256;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
inline constexpr int kMaxBlockDepth = 24;
inline constexpr int kMaxViewDepth = 256;
inline constexpr size_t kMaxAliasesReached = 4'000'000;  // Over all of a model's writes.
inline constexpr int kMaxExpressionDepth = 64;
inline constexpr size_t kMaxExpressionTerms = 1024;
inline constexpr size_t kMaxRank = 64;
inline constexpr int64_t kMaxResults = 65536;
inline constexpr int64_t kMaxNodes = 1'000'000;
inline constexpr int64_t kMaxPickleOpcodes = 4'000'000;
inline constexpr size_t kMaxRulesBytes = size_t{16} << 20;
inline constexpr size_t kMaxUserRules = 4096;
inline constexpr int64_t kMaxUserRuleNodes = 200'000;
inline constexpr int kMaxTextNesting = 100;
// Past these, a constant is not refused, but is left for the runtime to compute.
inline constexpr int64_t kMaxComputedElements = int64_t{1} << 20;
// Where the opset lacks the operator.
inline constexpr int64_t kMaxFoldedBytes = int64_t{16} << 20;
// Of TorchScript. A longer loop is not refused, but becomes a Loop.
inline constexpr int64_t kMaxUnrolledIterations = 1024;
inline constexpr size_t kMaxScriptCodeBytes = size_t{32} << 20;
inline constexpr int kMaxScriptDepth = 400;
inline constexpr int64_t kMaxScriptSteps = 4'000'000;
inline constexpr size_t kMaxScriptValues = 500'000;
inline constexpr int kMaxExternalFiles = 10'000;  // Each takes one of a process's 65,530 mappings.

}  // namespace opsmith

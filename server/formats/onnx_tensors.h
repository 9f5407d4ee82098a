// Where the elements of an ONNX tensor lie.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/source.h"
#include "ir/tensor.h"
#include "onnx/onnx_pb.h"

namespace opsmith {

// A key of external data that stands for the bytes of the model's own file.
inline constexpr std::string_view kInModelFile = "opsmith.in_model_file";

void PointToExternalData(std::string_view location, int64_t offset, int64_t length,
                         onnx::TensorProto& proto);

// The bytes of a tensor that is external, to the model or to the message that `file` was cut to.
Bytes ExternalBytes(const onnx::TensorProto& proto, const SourceFile& file);

// `proto` must outlive the result, and have a dtype that opsmith knows.
Tensor ReadOnnxTensor(const onnx::TensorProto& proto, const SourceFile& file);

}  // namespace opsmith

#include "formats/onnx_tensors.h"

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

template <typename T>
Bytes BytesOf(const google::protobuf::RepeatedField<T>& elements) {
  return {.view = {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)}};
}

// The wider fields hold each narrow element's bits in their low bytes.
template <typename T>
Bytes Narrowed(const google::protobuf::RepeatedField<T>& elements, DType dtype) {
  std::string bytes;
  for (const T& element : elements)
    bytes.append(reinterpret_cast<const char*>(&element), ByteSize(dtype));
  return Bytes::Own(std::move(bytes));
}

Bytes ElementBytes(const onnx::TensorProto& proto, DType dtype, const SourceFile& file) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return ExternalBytes(proto, file);
  if (proto.has_raw_data()) return {.view = proto.raw_data()};
  if (dtype == DType::kFloat32) return BytesOf(proto.float_data());
  if (dtype == DType::kFloat64) return BytesOf(proto.double_data());
  if (dtype == DType::kInt64) return BytesOf(proto.int64_data());
  if (dtype == DType::kUInt32 || dtype == DType::kUInt64)
    return Narrowed(proto.uint64_data(), dtype);
  return Narrowed(proto.int32_data(), dtype);
}

// Of a type that the IR has no dtype for.
int64_t BitsOf(int type) {
  using Proto = onnx::TensorProto;
  if (type == Proto::INT2 || type == Proto::UINT2) return 2;
  if (type == Proto::INT4 || type == Proto::UINT4 || type == Proto::FLOAT4E2M1) return 4;
  if (type == Proto::COMPLEX64 || type == Proto::COMPLEX128)
    return type == Proto::COMPLEX64 ? 64 : 128;
  return 8;
}

int64_t NeededBytes(const onnx::TensorProto& proto) {
  const DType dtype = FindDType(proto.data_type());
  const int type = proto.data_type();
  if (type == onnx::TensorProto::UNDEFINED || type == onnx::TensorProto::STRING ||
      !onnx::TensorProto::DataType_IsValid(type) ||
      std::ranges::any_of(proto.dims(), [](int64_t size) { return size < 0; }))
    Refuse(
        Code::kDamagedFile,
        "the tensor '{}' has a type or a size that raw bytes cannot have; export the model again",
        proto.name());
  const Dim count = Product(Dims(proto.dims().begin(), proto.dims().end()));
  return (dtype == DType::kUnknown ? CeilDiv(count * BitsOf(type), 8) : count * ByteSize(dtype))
      .constant();
}

void RequireBytes(const onnx::TensorProto& proto, const Bytes& bytes) {
  if (std::ssize(bytes.view) == NeededBytes(proto)) return;
  Refuse(Code::kDamagedFile,
         "the tensor '{}' has {} bytes, but its shape needs {}; export the model again",
         proto.name(), bytes.view.size(), NeededBytes(proto));
}

}  // namespace

void PointToExternalData(std::string_view location, int64_t offset, int64_t length,
                         onnx::TensorProto& proto) {
  const auto set = [&](std::string_view key, const absl::AlphaNum& value) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value.Piece());
  };
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  set("location", location);
  set("offset", offset);
  set("length", length);
}

Bytes ExternalBytes(const onnx::TensorProto& proto, const SourceFile& file) {
  std::string_view location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  bool readable = true;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") readable &= absl::SimpleAtoi(entry.value(), &offset);
    if (entry.key() == "length") readable &= absl::SimpleAtoi(entry.value(), &length.emplace());
  }
  if (location.empty() && !std::ranges::contains(proto.external_data(), kInModelFile,
                                                 &onnx::StringStringEntryProto::key)) {
    Refuse(Code::kDamagedFile,
           "the weight '{}' is external, but names no file; export the model again", proto.name());
  }
  if (!location.empty() && !file.open_external) {
    Refuse(
        Code::kUnsupportedFormat,
        "the model keeps weights in {}, and the server opens no file; use the CLI or ConvertStream",
        location);
  }
  Bytes bytes = location.empty() ? Bytes{.view = file.bytes} : file.open_external(location);
  if (!readable || offset > bytes.view.size() || length > bytes.view.size() - offset) {
    Refuse(Code::kDamagedFile, "the weight '{}' lies outside {}; copy the model and its data again",
           proto.name(), location.empty() ? "the file" : location);
  }
  // Data that states no length may be followed by other tensors.
  bytes.view = bytes.view.substr(offset, length.value_or(NeededBytes(proto)));
  RequireBytes(proto, bytes);
  return bytes;
}

Tensor ReadOnnxTensor(const onnx::TensorProto& proto, const SourceFile& file) {
  const DType dtype = DTypeFromOnnx(proto.data_type());
  const Ints shape(proto.dims().begin(), proto.dims().end());
  Bytes bytes = ElementBytes(proto, dtype, file);
  RequireBytes(proto, bytes);
  return {std::move(bytes), dtype, shape};
}

}  // namespace opsmith

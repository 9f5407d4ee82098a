#include "ir/onnx_schema.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <ranges>

#include "absl/container/flat_hash_map.h"

#include "ir/onnx_guards.h"
#include "onnx/defs/schema.h"

// libonnx exports a function for each schema. The build lists them in onnx_schemas.inc.
namespace onnx {
#define OPSMITH_SCHEMA(version, name)                             \
  class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name); \
  template <>                                                     \
  OpSchema GetOpSchema<ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name)>();
#include "onnx_schemas.inc"
#undef OPSMITH_SCHEMA
}  // namespace onnx

namespace opsmith {
namespace {

struct SchemaRow {
  std::string_view name;
  int version;
  onnx::OpSchema (*make)();
};

constexpr SchemaRow kSchemaRows[] = {
#define OPSMITH_SCHEMA(version, name) \
  {#name, version,                    \
   onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name)>},
#include "absl/strings/strip.h"
#include "onnx_schemas.inc"
#undef OPSMITH_SCHEMA
};

// By number. Protobuf knows these too, but takes a millisecond to build its descriptors.
constexpr std::string_view kElementTypes[] = {
    "undefined",      "float",    "uint8",        "int8",           "uint16",
    "int16",          "int32",    "int64",        "string",         "bool",
    "float16",        "double",   "uint32",       "uint64",         "complex64",
    "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
    "uint2",          "int2"};
static_assert(std::size(kElementTypes) == onnx::TensorProto::DataType_ARRAYSIZE);

// The bit for a type such as "tensor(float)". Other kinds of type have none.
uint32_t DTypeBit(std::string_view type) {
  if (!absl::ConsumePrefix(&type, "tensor(") || !absl::ConsumeSuffix(&type, ")")) return 0;
  return 1U << (std::ranges::find(kElementTypes, type) - kElementTypes);
}

std::vector<OnnxSchema::Parameter> Parameters(
    const std::vector<onnx::OpSchema::FormalParameter>& formals) {
  std::vector<OnnxSchema::Parameter> parameters;
  for (const auto& formal : formals) {
    OnnxSchema::Parameter& parameter = parameters.emplace_back();
    parameter.name = formal.GetName();
    if (formal.GetIsHomogeneous()) parameter.group = formal.GetTypeStr();
    parameter.optional = formal.GetOption() == onnx::OpSchema::Optional;
    for (const onnx::DataType type : formal.GetTypes()) parameter.dtypes |= DTypeBit(*type);
  }
  return parameters;
}

Argument DefaultOf(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return double{proto.f()};
    case onnx::AttributeProto::STRING:
      return std::string_view(proto.s());
    case onnx::AttributeProto::INTS:
      return Ints(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::STRINGS:
      return std::ranges::to<Argument::List>(
          proto.strings() | std::views::transform([](std::string_view item) { return item; }));
    default:
      return {};
  }
}

OnnxSchema Summarize(const onnx::OpSchema& schema) {
  OnnxSchema summary = {.name = schema.Name(),
                        .version = schema.since_version(),
                        .inputs = Parameters(schema.inputs()),
                        .outputs = Parameters(schema.outputs()),
                        .min_inputs = static_cast<size_t>(schema.min_input()),
                        .max_inputs = static_cast<size_t>(schema.max_input()),
                        .min_outputs = static_cast<size_t>(schema.min_output()),
                        .max_outputs = static_cast<size_t>(schema.max_output()),
                        .deprecated = schema.deprecated(),
                        .libonnx = &schema};
  for (const auto& [name, attribute] : schema.attributes()) {
    summary.attributes.push_back({name,
                                  static_cast<OnnxSchema::AttributeSpec::Kind>(attribute.type),
                                  attribute.required, DefaultOf(attribute.default_value)});
  }
  std::ranges::sort(summary.attributes, {}, &OnnxSchema::AttributeSpec::name);
  return summary;
}

const OnnxSchema& SchemaOf(const SchemaRow& row) {
  struct Slot {
    std::once_flag once;
    const OnnxSchema* schema = nullptr;
  };
  static constinit Slot slots[std::size(kSchemaRows)];
  Slot& slot = slots[&row - kSchemaRows];
  std::call_once(slot.once, [&] {
    auto* schema = new onnx::OpSchema(row.make());
    schema->Finalize();
    GuardInference(*schema);
    slot.schema = new OnnxSchema(Summarize(*schema));
  });
  return *slot.schema;
}

struct History {
  absl::InlinedVector<int, 8> versions;
  const SchemaRow* rows = nullptr;
};

const absl::flat_hash_map<std::string_view, History>& Histories() {
  static const auto* const kHistories = [] {
    auto* histories = new absl::flat_hash_map<std::string_view, History>();
    for (const SchemaRow& row : kSchemaRows) {  // Sorted by name, then by version.
      History& history = (*histories)[row.name];
      if (history.rows == nullptr) history.rows = &row;
      history.versions.push_back(row.version);
    }
    return histories;
  }();
  return *kHistories;
}

class LazyRegistry final : public onnx::ISchemaRegistry {
 public:
  const onnx::OpSchema* GetSchema(const std::string& op, int opset,
                                  const std::string& domain) const override {
    if (!domain.empty()) return onnx::OpSchemaRegistry::Schema(op, opset, domain);
    const OnnxSchema* schema = FindSchema(op, opset);
    return schema == nullptr ? nullptr : schema->libonnx;
  }
};

}  // namespace

DType OnnxSchema::Parameter::SoleDType() const {
  return std::has_single_bit(dtypes) ? FindDType(std::countr_zero(dtypes)) : DType::kUnknown;
}

const OnnxSchema::AttributeSpec* OnnxSchema::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes, attribute_name, &AttributeSpec::name);
  return found == attributes.end() ? nullptr : &*found;
}

const OnnxSchema* FindSchema(std::string_view op, int opset) {
  const auto found = Histories().find(op);
  if (found == Histories().end()) return nullptr;
  const auto& [versions, rows] = found->second;
  const auto count = std::ranges::upper_bound(versions, opset) - versions.begin();
  return count == 0 ? nullptr : &SchemaOf(rows[count - 1]);
}

std::span<const int> SchemaVersions(std::string_view op) {
  const auto found = Histories().find(op);
  return found == Histories().end() ? std::span<const int>() : found->second.versions;
}

std::vector<std::string_view> OnnxOperators() {
  std::vector<std::string_view> names;
  for (const SchemaRow& row : kSchemaRows) {
    if (names.empty() || names.back() != row.name) names.push_back(row.name);
  }
  return names;
}

const onnx::ISchemaRegistry& LazySchemaRegistry() {
  static const auto* const kRegistry = new LazyRegistry();
  return *kRegistry;
}

}  // namespace opsmith

#include "registry/onnx_steps.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace opsmith {
namespace {

bool IsDefault(const OnnxSchema& schema, const Attribute& attribute) {
  const Argument& fallback = schema.attribute(attribute.name)->fallback;
  if (fallback.Is<Dim>()) return attribute.value.AsInt() == fallback.AsInt();
  if (fallback.Is<double>())
    return static_cast<float>(attribute.value.AsDouble()) == fallback.AsDouble();
  if (attribute.name == "dilations")
    return std::ranges::all_of(attribute.value.AsInts(), [](int64_t step) { return step == 1; });
  return attribute.value == fallback;
}

void DropDefaultsThatAreLacking(Attributes& attributes, const OnnxSchema& from,
                                const OnnxSchema& to) {
  std::erase_if(attributes, [&](const Attribute& attribute) {
    if (to.attribute(attribute.name) != nullptr) return false;
    if (!IsDefault(from, attribute))
      Refuse("{}-{} lacks the attribute {}", to.name, to.version, attribute.name);
    return true;
  });
}

void RequireOutputs(const Call& call, const OnnxSchema& version) {
  if (call.output_count > version.max_outputs) {
    Refuse("{}-{} lacks the output {}", version.name, version.version,
           call.schema->output(call.output_count - 1).name);
  }
}

}  // namespace

Call InVersion(Call call, const OnnxSchema& version) {
  DropDefaultsThatAreLacking(call.attributes, *call.schema, version);
  if (call.inputs.size() > version.max_inputs) {
    Refuse("{}-{} lacks the input {}", version.name, version.version,
           call.schema->input(call.inputs.size() - 1).name);
  }
  RequireOutputs(call, version);
  call.schema = &version;
  return call;
}

const Dims& OnnxNode::result_shape(size_t index) const {
  const std::optional<Dims>& shape = result(index).shape;
  if (!shape) Refuse("the rank of its result depends on data");
  return *shape;
}

Results OnnxNode::Previous(Values operands, Attributes changed) const {
  return Emit(FindSchema(schema->name, schema->version - 1), std::move(operands),
              std::move(changed));
}

Results OnnxNode::Next(Values operands, Attributes changed) const {
  const int next = *std::ranges::upper_bound(SchemaVersions(schema->name), schema->version);
  return Emit(FindSchema(schema->name, next), std::move(operands), std::move(changed));
}

Results OnnxNode::Emit(const OnnxSchema* version, Values operands, Attributes changed) const {
  Expect(version != nullptr, "{} has no version before {}", schema->name, schema->version);
  Attributes kept = attributes;
  std::erase_if(kept, [&](const Attribute& attribute) {
    return std::ranges::contains(consumed_, attribute.name) ||
           Find(changed, attribute.name) != nullptr;
  });
  DropDefaultsThatAreLacking(kept, *schema, *version);
  kept.append_range(std::move(changed));
  RequireOutputs(*this, *version);
  return Builder::Current().Emit({version, std::move(operands), std::move(kept), output_count});
}

void OnnxSteps::Compatible(std::string_view ops, int version) {
  for (const std::string_view op : absl::StrSplit(ops, ' ')) table_.At({kOnnxDomain, op}, version);
}

void OnnxSteps::Set(std::string_view ops, int version, Step SchemaChange::* direction,
                    const Step& step) {
  for (const std::string_view op : absl::StrSplit(ops, ' ')) {
    Step& slot = table_.At({kOnnxDomain, op}, version).*direction;
    Expect(!slot.apply, "{}-{} has two steps in one direction", op, version);
    slot = step;
  }
}

const SchemaChange* OnnxSteps::Find(std::string_view op, int version) const {
  const auto* entry = table_.Find({kOnnxDomain, op}, version);
  return entry != nullptr && entry->since == version ? &entry->rule : nullptr;
}

std::vector<Argument> OnnxSteps::Arguments(const OnnxNode& node, size_t count,
                                           std::span<const std::string_view> attributes) {
  std::vector<Argument> arguments;
  for (size_t i = 0; i < count - attributes.size(); ++i) arguments.emplace_back(node.input(i));
  for (const std::string_view name : attributes) arguments.push_back(node.attribute(name));
  return arguments;
}

}  // namespace opsmith

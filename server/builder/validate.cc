#include "builder/validate.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/refusal.h"
#include "base/text.h"

namespace opsmith {
namespace {

void ValidateInputs(const Call& call) {
  const OnnxSchema& schema = *call.schema;
  Require(call.inputs.size() >= schema.min_inputs && call.inputs.size() <= schema.max_inputs,
          "{}-{} cannot take {} inputs", schema.name, schema.version, call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const OnnxSchema::Parameter& parameter = schema.input(i);
    Require(call.inputs[i] || parameter.optional, "{} needs its input {}", schema.name,
            parameter.name);
    if (!call.inputs[i] || parameter.group.empty()) continue;
    for (size_t j = 0; j < std::min(i, schema.inputs.size()); ++j) {
      if (!call.inputs[j] || schema.input(j).group != parameter.group) continue;
      Require(!Contradicts({call.inputs[i].dtype()}, {call.inputs[j].dtype()}),
              "{} needs inputs of one dtype, not {} and {}", schema.name,
              Name(call.inputs[j].dtype()), Name(call.inputs[i].dtype()));
    }
  }
}

bool Fits(const Argument& value, OnnxSchema::AttributeSpec::Kind kind) {
  using enum OnnxSchema::AttributeSpec::Kind;
  const auto each_fits = [&](auto item_kind) {
    return value.Is<Argument::List>() &&
           std::ranges::all_of(value.AsList(),
                               [&](const Argument& item) { return Fits(item, item_kind); });
  };
  switch (kind) {
    case kInt:
      return value.Is<bool>() || (value.Is<Dim>() && value.AsDim().is_constant());
    case kFloat:
      return value.Is<double>() || Fits(value, kInt);
    case kString:
      return value.Is<std::string_view>();
    case kTensor:
      return value.Is<Value>() && value.AsValue().constant() != nullptr;
    case kGraph:
      return value.Is<Block*>();
    case kFloats:
      return each_fits(kFloat);
    case kInts:
      return each_fits(kInt);
    case kStrings:
      return each_fits(kString);
  }
  return false;
}

void ValidateAttributes(const Call& call) {
  const OnnxSchema& schema = *call.schema;
  for (const Attribute& attribute : call.attributes) {
    const OnnxSchema::AttributeSpec* spec = schema.attribute(attribute.name);
    if (spec == nullptr) {
      std::vector<std::string> names;
      for (const auto& known : schema.attributes) names.emplace_back(known.name);
      Refuse(Code::kInvalidGraph, "{}-{} has no attribute '{}'{}", schema.name, schema.version,
             attribute.name, NearestNames(attribute.name, names));
    }
    if (attribute.value.Is<Opaque>())
      Refuse("the attribute {} of {} is {}, which is not supported", attribute.name, schema.name,
             attribute.value.Kind());
    Require(Fits(attribute.value, spec->kind), "the attribute {} of {} cannot be {}",
            attribute.name, schema.name, attribute.value.Kind());
    Require(Find(call.attributes, attribute.name) == &attribute.value,
            "the attribute {} is given twice", attribute.name);
  }
  for (const auto& spec : schema.attributes) {
    Require(!spec.required || Find(call.attributes, spec.name) != nullptr,
            "{} needs its attribute {}", schema.name, spec.name);
  }
}

}  // namespace

void Validate(const Call& call) {
  const OnnxSchema& schema = *call.schema;
  Require(call.output_count >= std::max<size_t>(schema.min_outputs, 1) &&
              call.output_count <= schema.max_outputs,
          "{}-{} cannot have {} outputs", schema.name, schema.version, call.output_count);
  ValidateInputs(call);
  ValidateAttributes(call);
  if (const Argument* dtype = Find(call.attributes, "dtype"))
    Require(dtype->AsInt() > 0, "the attribute dtype of {} names no type", schema.name);
  if (const Argument* parts = Find(call.attributes, "num_outputs")) {  // libonnx allocates as many.
    Require(std::cmp_equal(parts->AsInt(), call.output_count),
            "{} has {} outputs, but num_outputs is {}", schema.name, call.output_count,
            parts->AsInt());
  }
}

}  // namespace opsmith

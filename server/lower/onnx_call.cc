#include "lower/onnx_call.h"

#include <algorithm>
#include <vector>

#include "builder/builder.h"
#include "builder/geometry.h"
#include "builder/infer.h"
#include "builder/ops.h"
#include "builder/validate.h"

namespace opsmith {
namespace {

DType LiteralDType(const OnnxSchema& schema, const std::vector<Argument>& inputs, size_t index) {
  const OnnxSchema::Parameter& parameter = schema.input(index);
  DType natural = NaturalDType(inputs[index]);
  for (size_t i = 0; i < inputs.size() && !parameter.group.empty(); ++i) {
    if (schema.input(i).group != parameter.group) continue;
    if (inputs[i].Is<Value>()) return inputs[i].AsValue().dtype();
    if (IsFloat(NaturalDType(inputs[i]))) natural = DType::kFloat32;
  }
  if (parameter.SoleDType() != DType::kUnknown) return parameter.SoleDType();
  return parameter.Admits(natural) || !parameter.Admits(DType::kFloat32) ? natural
                                                                         : DType::kFloat32;
}

// The inference of libonnx, and so its checker, overlooks the defaults of these attributes.
void StateOverlookedDefault(Call& call) {
  if (!call.Is("STFT") && !call.Is("MeanVarianceNormalization")) return;
  const std::string_view name = call.Is("STFT") ? "onesided" : "axes";
  if (Find(call.attributes, name) == nullptr)
    call.attributes.push_back({name, call.attribute(name)});
}

Value ConstantOf(const Call& call) {
  Require(call.attributes.size() == 1, "Constant needs exactly one attribute");
  const auto& [name, value, is_keyword] = call.attributes.front();
  if (name == "value") return value.AsValue();
  if (name.starts_with("value_int")) return LiteralTensor(value, DType::kInt64);
  if (name.starts_with("value_float")) return LiteralTensor(value, DType::kFloat32);
  Refuse("its {} is not supported", name);
}

}  // namespace

DType NaturalDType(const Argument& literal) {
  DType dtype = DType::kInt64;
  ForEachLeaf(literal, [&](const Argument& item) {
    if (item.Is<bool>()) dtype = DType::kBool;
    if (item.Is<double>()) dtype = DType::kFloat32;
    if (const auto* number = item.If<RuntimeNumber>())
      dtype = IsFloat(number->value.dtype()) ? DType::kFloat32 : DType::kBool;
  });
  return dtype;
}

Value LiteralTensor(const Argument& literal, DType dtype) {
  if (const auto* number = literal.If<RuntimeNumber>()) return Cast(number->value, dtype);
  const bool is_list = literal.Is<Argument::List>();
  const Argument::List items = is_list ? literal.AsList() : Argument::List{literal};
  if (NaturalDType(literal) != DType::kFloat32) {
    const Dims integers = Argument(items).AsDims();
    const Value exact = is_list ? SizeVector(integers) : SizeScalar(integers.front());
    if (exact.constant() != nullptr && IsInteger(dtype)) {
      const std::vector<int64_t> elements = exact.constant()->Read<int64_t>();
      Require(Tensor::Of(dtype, exact.constant()->shape(), elements).Read<int64_t>() == elements,
              "a literal does not fit {}", Name(dtype));
    }
    return Cast(exact, dtype);
  }
  Require(IsFloat(dtype), "a float literal stands where {} is needed", Name(dtype));
  std::vector<double> numbers;
  for (const Argument& item : items) numbers.push_back(item.AsDouble());
  return Builder::Current().Constant(
      Tensor::Of(dtype, is_list ? Ints{std::ssize(items)} : Ints(), numbers));
}

Values LowerForeignCall(const Node& node, const Attributes& arguments) {
  Values inputs;
  Attributes attributes;
  for (const auto& [name, value, is_keyword] : arguments) {
    if (name.empty()) inputs.push_back(value.is_none() ? Value() : value.AsValue());
    if (!name.empty() && !value.is_none()) attributes.push_back({name, value});
  }
  OutputFacts facts;
  for (const Value output : node.outputs) facts.push_back({output ? output.type() : Type()});
  for (Facts& result : facts) {  // In a user's rule, a name stands for another size in each call.
    if (node.origin == nullptr && result.type.shape)
      result.type.shape = Anonymized(*result.type.shape, Builder::Current().arena().symbols());
  }
  return Builder::Current().Foreign(*node.target, inputs, facts, attributes);
}

Values LowerOnnxCall(const Node& node, const Attributes& arguments, const Graph& source) {
  const Target& target = *node.target;
  Call call = {.schema = FindSchema(target.name, target.opset),
               .output_count = node.outputs.size()};
  Require(call.schema != nullptr,
          "it is spelled as of opset {}, but ONNX added it in {}; state a later opset for the node",
          target.opset, SchemaVersions(target.name).front());
  Require(!call.schema->deprecated || source.onnx != nullptr,
          "opset {} no longer has it; state an earlier opset for the node", target.opset);
  std::vector<Argument> inputs;
  for (const Attribute& argument : arguments) {
    if (argument.name.empty()) {
      inputs.push_back(argument.value);
    } else if (!argument.value.is_none()) {
      const bool names_dtype = argument.value.Is<std::string_view>() &&
                               (argument.name == "to" || argument.name == "dtype");
      call.attributes.push_back(
          {argument.name,
           names_dtype ? int{std::to_underlying(argument.value.AsDType())} : argument.value});
    }
  }
  Require(inputs.size() <= call.schema->max_inputs, "it takes at most {} inputs",
          call.schema->max_inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_none()) {
      call.inputs.emplace_back();
    } else {
      call.inputs.push_back(inputs[i].Is<Value>()
                                ? inputs[i].AsValue()
                                : LiteralTensor(inputs[i], LiteralDType(*call.schema, inputs, i)));
    }
  }
  Validate(call);
  StateOverlookedDefault(call);
  if (call.Is("Constant")) return {ConstantOf(call)};
  // The builder's own inference trusts rules with what users can get wrong.
  const bool has_blocks = std::ranges::any_of(
      call.attributes, [](const Attribute& attribute) { return attribute.value.Is<Block*>(); });
  if (!has_blocks) InferWithLibonnx(call, Builder::Current().arena().symbols());
  if (source.keeps_nodes && node.origin != nullptr)
    Builder::Current().Preserve(target.name, call.input(0));
  Values results = Builder::Current().Emit(std::move(call));
  if (source.onnx == nullptr && std::ranges::contains(results, DType::kUnknown, &Value::dtype)) {
    Refuse(
        "its result is a sequence, an optional, or a string or sub-byte tensor, which a native "
        "graph cannot hold");
  }
  return results;
}

}  // namespace opsmith

#include <algorithm>

#include "base/text.h"
#include "engine/engine.h"
#include "engine/status.h"
#include "rules/caveats.h"
#include "rules/rules.h"

namespace opsmith {
namespace {

void DescribeOnnx(std::string_view op, int opset, v1::OperatorInfo& info) {
  const OnnxSchema* schema = FindSchema(op, opset);
  const int first = SchemaVersions(op).front();
  const SchemaChange* change =
      BuiltInRegistry().onnx.Find(op, schema == nullptr ? first : schema->version);
  if (schema == nullptr && (change == nullptr || !change->down.apply)) {
    info.set_reason(Format("ONNX added it in opset {}", first));
  } else if (schema != nullptr && schema->deprecated && (change == nullptr || !change->up.apply)) {
    info.set_reason(Format("ONNX deprecated it in opset {}", schema->version));
  }
}

void DescribeAten(const Target& target, int opset, v1::OperatorInfo& info) {
  try {
    for (const AtenRule& rule : BuiltInRegistry().aten.Resolve(target, opset))
      info.add_schemas(rule.schema.text);
  } catch (const Refusal& refusal) {
    info.set_reason(refusal.what());
  }
}

std::vector<Target> Matching(std::string_view name) {
  const Registry& registry = BuiltInRegistry();
  const Target wanted = ParseTarget(name);
  std::vector<Target> targets;
  std::vector<std::string> names;
  for (const auto& [domain, op] : registry.Operators()) {
    if (name.empty() || (op == wanted.name && !name.contains("::")))
      targets.push_back({domain, op});
    names.emplace_back(op);
  }
  if (!targets.empty()) return targets;
  const Target target = {name.contains("::") ? wanted.domain : "aten", wanted.name};
  try {
    registry.CheckKnown(target);
  } catch (const Refusal& refusal) {
    if (name.contains("::")) Refuse(Code::kInvalidOption, "{}: {}", name, refusal.what());
    Refuse(Code::kInvalidOption, "no operator is called '{}'{}", name, NearestNames(name, names));
  }
  return {target};
}

}  // namespace

absl::StatusOr<std::vector<v1::OperatorInfo>> ListOperators(std::string_view name, int opset) {
  if (absl::Status status = CheckOpset(opset); !status.ok()) return status;
  std::vector<v1::OperatorInfo> operators;
  absl::Status status = Guarded([&] {
    for (const Target& target : Matching(name)) {
      v1::OperatorInfo& info = operators.emplace_back();
      info.set_name(ToString(target));
      if (target.domain == kOnnxDomain) {
        DescribeOnnx(target.name, opset, info);
      } else {
        DescribeAten(target, opset, info);
        info.set_limits(CaveatsOf(target));
      }
      info.set_supported(info.reason().empty());
    }
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return operators;
}

}  // namespace opsmith

// A TorchScript program. It records no shapes, and branches on them, so lowering runs its code.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/diagnostic.h"
#include "ir/object.h"

namespace opsmith {

// Also a type annotation.
struct Expression {
  enum class Kind : uint8_t {
    kLiteral,
    kLocal,
    kGlobal,     // A dotted name.
    kAttribute,  // Of its operand.
    kIndex,      // The first operand, at the others.
    kCall,       // The first operand, with the others.
    kList,
    kTuple,
    kDict  // Keys and values in turn.
  };

  Kind kind = Kind::kLiteral;
  Argument literal;
  std::string_view name;
  size_t local = 0;  // The position among the function's variables.
  std::vector<Expression> operands;
  std::string_view keyword;  // For an argument that is passed by name.
  std::string_view file;     // The archive's entry.
  size_t offset = 0;
};

struct Statement {
  enum class Kind : uint8_t { kAssign, kIf, kFor, kWhile, kWith, kReturn };

  Kind kind = Kind::kAssign;
  std::vector<Expression> targets;  // None for a bare expression.
  bool unpacks = false;
  Expression value;  // For `kFor`, the number of iterations.
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

struct ScriptFunction {
  struct Parameter {
    std::string_view name;
    Expression type;
    std::optional<Expression> fallback;
  };

  std::vector<Parameter> parameters;  // They are its first variables.
  Expression result_type;
  size_t variable_count = 0;
  std::vector<Statement> body;
  std::string fault;  // Why it could not be read, which matters only if it is called.
};

struct ScriptClass {
  std::string_view base;                          // Such as "Module" or "NamedTuple".
  std::vector<ScriptFunction::Parameter> fields;  // Constants are those with a `fallback`.
};

// A call in the code, as reached through the calls that lead to it.
struct CallSite {
  Origin origin;
  const Expression* call;
  const CallSite* caller;
};

// Where a request cuts the program, which only running it can tell.
struct ScriptCut {
  Values from;  // Inputs of the graph, each in place of the tensor of its name.
  std::span<const std::string> at;
};

struct Script {
  // By their dotted names. A method's starts with that of its class.
  absl::flat_hash_map<std::string, ScriptClass> classes;
  absl::node_hash_map<std::string, ScriptFunction> functions;
  const Object* constants = nullptr;
  int64_t operator_version = 0;
  bool has_enums = false;

  const ScriptFunction* entry = nullptr;
  // The module first. Null takes the default, and the graph's inputs are among the leaves.
  std::vector<const Object*> arguments;

  // They outlast one lowering, so that its blockers can be told again at another opset.
  mutable absl::node_hash_map<
      std::tuple<const Expression*, const CallSite*, std::string_view, std::string_view>, CallSite>
      sites;
  // Gives their origins source lines, which are too costly to look up for every node.
  std::function<void(const std::vector<Diagnostic>&)> locate;
};

}  // namespace opsmith

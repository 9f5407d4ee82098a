// Torch's writer has lowered infix operators, `elif`, `break`, comprehensions and early returns.
#include "formats/script_parser.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/limits.h"
#include "base/refusal.h"
#include "base/supervisor.h"
#include "formats/pickle_globals.h"
#include "formats/script_tokens.h"

namespace opsmith {
namespace {

void RefuseOtherBackends(std::string_view name) {
  if (name.starts_with("ops.quantized.") || name.starts_with("__torch__.torch.classes.quantized."))
    RefuseQuantized();
  if ((name.starts_with("ops.") && (name.contains("MKLDNN") || name.contains("mkldnn_"))) ||
      name == "torch.to_mkldnn" || name.starts_with("ops.mkldnn.") ||
      name.starts_with("ops.prepacked.")) {
    Refuse(Code::kUnsupportedFormat,
           "the archive is optimized for {}, which hides its weights; save the model without "
           "optimize_for_inference, optimize_for_mobile or to_mkldnn",
           name.starts_with("ops.prepacked.") ? "XNNPACK" : "MKLDNN");
  }
}

class ScriptParser {
 public:
  ScriptParser(ScriptTokens tokens, Script& script) : tokens_(tokens), script_(script) {}

  void ParseFile(std::string_view package) {
    while (tokens_.Indentation() >= 0) {
      if (tokens_.TakeWord("class")) {
        ParseClass(absl::StrCat(package, ".", tokens_.Name()));
      } else if (tokens_.TakeWord("def")) {
        ParseFunction(package, 0);
      } else if (tokens_.TakeWord("import") || tokens_.TakeWord("op_version_set")) {
        tokens_.SkipBlock(0);
      } else {
        tokens_.Fail("a class or a function");
      }
    }
  }

 private:
  using Kind = Expression::Kind;

  void Deepen() {
    Checkpoint();
    if (++depth_ > kMaxTextNesting)
      Refuse(Code::kLimitExceeded, "the code in {} is nested over {} deep", tokens_.file(),
             kMaxTextNesting);
  }

  auto Nested() {
    const int depth = depth_;
    Deepen();
    return absl::Cleanup([this, depth] { depth_ = depth; });
  }

  Expression Here(Kind kind) const {
    return {.kind = kind, .file = tokens_.file(), .offset = tokens_.offset()};
  }

  size_t Variable(std::string_view name) {
    return variables_.try_emplace(name, variables_.size()).first->second;
  }

  // Returns whether a comma occurred.
  bool ParseItems(std::string_view closing, std::vector<Expression>& items) {
    bool has_comma = false;
    while (!tokens_.Take(closing)) {
      const size_t start = tokens_.offset();
      std::string_view keyword;
      if (!tokens_.PeekName().empty()) keyword = tokens_.Name();
      if (keyword.empty() || !tokens_.Take("=")) {
        keyword = "";
        tokens_.Rewind(start);
      }
      items.emplace_back(ParseExpression()).keyword = keyword;
      if (tokens_.Take(",") || (closing == "}" && tokens_.Take(":"))) {
        has_comma = true;
      } else if (tokens_.Peek() != closing.front()) {
        tokens_.Fail("a comma");
      }
    }
    return has_comma;
  }

  Expression ParseName() {
    Expression result = Here(Kind::kGlobal);
    result.name = tokens_.Name();
    if (const auto found = variables_.find(result.name); found != variables_.end()) {
      result.kind = Kind::kLocal;
      result.local = found->second;
      return result;
    }
    while (tokens_.Take(".")) result.name = {result.name.begin(), tokens_.Name().end()};
    RefuseOtherBackends(result.name);
    return result;
  }

  Expression ParseAtom() {
    Expression result = Here(Kind::kLiteral);
    if (std::optional<Argument> literal = tokens_.Literal()) {
      result.literal = *std::move(literal);
    } else if (tokens_.Take("[")) {
      result.kind = Kind::kList;
      ParseItems("]", result.operands);
    } else if (tokens_.Take("{")) {
      result.kind = Kind::kDict;
      ParseItems("}", result.operands);
      if (result.operands.size() % 2 != 0) tokens_.Fail("a value for each key");
    } else if (tokens_.Take("(")) {
      result.kind = Kind::kTuple;
      if (!ParseItems(")", result.operands) && !result.operands.empty())
        return std::move(result.operands.front());
    } else {
      return ParseName();
    }
    return result;
  }

  Expression ParseExpression() {
    const auto nested = Nested();
    tokens_.Peek();
    const Expression start = Here(Kind::kAttribute);
    for (Expression result = ParseAtom();; Deepen()) {
      const char next = tokens_.Peek();
      if (next != '.' && next != '(' && next != '[') return result;
      Expression outer = start;
      outer.operands.push_back(std::move(result));
      tokens_.Take({&next, 1});
      if (next == '.') {
        outer.name = tokens_.Name();
      } else {
        outer.kind = next == '(' ? Kind::kCall : Kind::kIndex;
        ParseItems(next == '(' ? ")" : "]", outer.operands);
      }
      result = std::move(outer);
    }
  }

  // `a`, `a, b` or `a,`, of which the last two are tuples.
  Expression ParseSeries() {
    Expression tuple = Here(Kind::kTuple);
    tuple.operands.push_back(ParseExpression());
    if (tokens_.Peek() != ',') return std::move(tuple.operands.front());
    while (tokens_.Take(",") && tokens_.Peek() != '=') tuple.operands.push_back(ParseExpression());
    return tuple;
  }

  void AddTarget(Expression target, Statement& statement) {
    if (target.kind == Kind::kGlobal && !target.name.contains('.')) {
      target.kind = Kind::kLocal;
      target.local = Variable(target.name);
    }
    if (target.kind != Kind::kLocal && target.kind != Kind::kAttribute)
      tokens_.Fail("a variable or an attribute to assign to");
    statement.targets.push_back(std::move(target));
  }

  Statement ParseAssignment() {
    Statement statement = {.value = ParseSeries()};
    if (tokens_.Take(":")) ParseExpression();
    if (tokens_.Take("=")) {
      Expression left = std::exchange(statement.value, ParseSeries());
      statement.unpacks = left.kind == Kind::kTuple;
      for (Expression& target : statement.unpacks ? std::span(left.operands) : std::span(&left, 1))
        AddTarget(std::move(target), statement);
    }
    tokens_.EndLine();
    return statement;
  }

  Statement ParseCompound(Statement::Kind kind, int64_t indentation) {
    Statement statement = {.kind = kind};
    if (kind == Statement::Kind::kFor) {
      AddTarget(ParseName(), statement);
      tokens_.Need("in");
      tokens_.Need("range");
    }
    statement.value = ParseExpression();
    if (kind == Statement::Kind::kWith && tokens_.TakeWord("as")) AddTarget(ParseName(), statement);
    statement.body = ParseBlock(indentation);
    if (kind == Statement::Kind::kIf && tokens_.Indentation() == indentation &&
        tokens_.TakeWord("else"))
      statement.otherwise = ParseBlock(indentation);
    return statement;
  }

  std::vector<Statement> ParseBlock(int64_t outer_indentation) {
    using enum Statement::Kind;
    constexpr std::pair<std::string_view, Statement::Kind> kCompounds[] = {
        {"if", kIf}, {"for", kFor}, {"while", kWhile}, {"with", kWith}};
    const auto nested = Nested();
    tokens_.Need(":");
    tokens_.EndLine();
    std::vector<Statement> block;
    for (int64_t indentation = 0; (indentation = tokens_.Indentation()) > outer_indentation;) {
      const auto* compound = std::ranges::find(kCompounds, tokens_.PeekName(),
                                               [](const auto& row) { return row.first; });
      if (compound != std::end(kCompounds)) {
        tokens_.Name();
        block.push_back(ParseCompound(compound->second, indentation));
      } else if (tokens_.TakeWord("pass")) {
        tokens_.EndLine();
      } else if (tokens_.TakeWord("return")) {
        if (depth_ > 1) tokens_.Fail("no return inside a branch or a loop");
        block.push_back({.kind = kReturn, .value = ParseSeries()});
        tokens_.EndLine();
      } else {
        block.push_back(ParseAssignment());
      }
    }
    return block;
  }

  // What follows the name of a parameter or a field.
  ScriptFunction::Parameter ParseDeclaration(std::string_view name) {
    ScriptFunction::Parameter declared = {name};
    if (tokens_.Take(":")) declared.type = ParseExpression();
    if (tokens_.Take("=")) declared.fallback = ParseExpression();
    return declared;
  }

  void ParseFunction(std::string_view scope, int64_t indentation) {
    ScriptFunction& function = script_.functions[absl::StrCat(scope, ".", tokens_.Name())] = {};
    const size_t header = tokens_.offset();
    try {
      tokens_.Need("(");
      while (!tokens_.Take(")")) {
        function.parameters.push_back(ParseDeclaration(tokens_.Name()));
        if (tokens_.Take(",")) tokens_.Take("\n");
      }
      if (tokens_.Take("->")) function.result_type = ParseExpression();
      for (const ScriptFunction::Parameter& parameter : function.parameters) {
        if (variables_.contains(parameter.name)) tokens_.Fail("parameters of different names");
        Variable(parameter.name);
      }
      function.body = ParseBlock(indentation);
      function.variable_count = variables_.size();
    } catch (const Refusal& refusal) {
      if (refusal.code() != Code::kDamagedFile) throw;
      function.fault = refusal.what();
      tokens_.Rewind(header);
      tokens_.SkipBlock(indentation);
    }
    variables_.clear();
  }

  void ParseClass(const std::string& name) {
    ScriptClass& parsed = script_.classes[name] = {};
    if (tokens_.Take("(")) {
      parsed.base = tokens_.Name();
      script_.has_enums |= parsed.base == "Enum";
      tokens_.Need(")");
    }
    tokens_.Need(":");
    tokens_.EndLine();
    for (int64_t indentation = 0; (indentation = tokens_.Indentation()) > 0;) {
      if (tokens_.TakeWord("def")) {
        ParseFunction(name, indentation);
      } else if (tokens_.TakeWord("pass") || tokens_.TakeWord("__annotations__")) {
        tokens_.SkipBlock(indentation);
      } else {
        parsed.fields.push_back(ParseDeclaration(tokens_.Name()));
        tokens_.EndLine();
      }
    }
  }

  ScriptTokens tokens_;
  Script& script_;
  absl::flat_hash_map<std::string_view, size_t> variables_;  // Of the current function.
  int depth_ = 0;
};

}  // namespace

void ParseScript(std::string_view text, std::string_view file, std::string_view package,
                 Script& script, Arena& arena) {
  ScriptParser({text, file, arena}, script).ParseFile(package);
}

}  // namespace opsmith

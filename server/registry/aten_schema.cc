#include "registry/aten_schema.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

using enum ParameterKind;

Argument ParseDefault(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('"') || text.starts_with('\'')) return text.substr(1, text.size() - 2);
  if (text.starts_with('[')) {
    Argument::List items;
    for (const std::string_view item :
         absl::StrSplit(text.substr(1, text.size() - 2), ',', absl::SkipEmpty())) {
      items.push_back(ParseDefault(absl::StripAsciiWhitespace(item)));
    }
    return items;
  }
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return integer;
  double real = 0;
  Expect(absl::SimpleAtod(text, &real), "a schema has the default {}", text);
  return real;
}

ParameterKind KindOf(std::string_view base, std::string_view name, bool is_list) {
  if (name == "pin_memory" || name == "non_blocking" || name.starts_with("cudnn_") ||
      name == "benchmark" || name == "deterministic" || name == "allow_tf32" ||
      name == "check_errors")
    return kIgnored;
  if (base == "Tensor") return is_list ? kTensors : kTensor;
  if (base == "int" || base == "SymInt") return is_list ? kInts : kInt;
  if (base == "float") return is_list ? kFloats : kFloat;
  if (base == "bool") return kBool;
  if (base == "str") return kText;
  if (base == "ScalarType") return kDType;
  if (base == "Scalar") return is_list ? kFloats : kAny;
  Expect(base == "Layout" || base == "Device" || base == "MemoryFormat" || base == "Generator",
         "a schema has the type {}", base);
  return kIgnored;
}

AtenSchema::Formal ParseFormal(std::string_view text, bool keyword_only) {
  const std::pair<std::string_view, std::string_view> sides =
      absl::StrSplit(text, absl::MaxSplits('=', 1));
  const std::string_view type = sides.first.substr(0, sides.first.rfind(' '));
  const std::string_view base = type.substr(0, type.find_first_of("([?"));
  const size_t bracket = type.find('[');
  AtenSchema::Formal formal = {.name = sides.first.substr(type.size() + 1),
                               .is_scalar = base == "Scalar" && bracket == std::string_view::npos,
                               .keyword_only = keyword_only};
  formal.type = {KindOf(base, formal.name, bracket != std::string_view::npos), type.ends_with('?')};
  if (bracket != std::string_view::npos && type[bracket + 1] != ']')
    formal.fixed_length = type[bracket + 1] - '0';
  if (!sides.second.empty())
    formal.fallback = formal.type.kind == kIgnored ? Argument() : ParseDefault(sides.second);
  return formal;
}

bool IsNumber(const Argument& argument) {
  return argument.Is<bool>() || argument.Is<Dim>() || argument.Is<double>() ||
         argument.Is<RuntimeNumber>() || argument.Is<std::complex<double>>();
}

bool Fits(const AtenSchema::Formal& formal, const Argument& argument, bool numbers_as_tensors) {
  if (argument.is_none()) return formal.type.optional || formal.type.kind == kIgnored;
  switch (formal.type.kind) {
    case kTensor:
      return argument.is_tensor() || (numbers_as_tensors && IsNumber(argument));
    case kAny:
    case kFloat:
      return IsNumber(argument);
    case kInt:
      return argument.Is<Dim>() || (numbers_as_tensors && argument.Is<bool>());
    case kBool:
      return argument.Is<bool>() || argument.Is<RuntimeNumber>() ||
             (numbers_as_tensors && argument.Is<Dim>());
    case kText:
      return argument.Is<std::string_view>();
    case kDType:
      return argument.Is<DType>() || argument.Is<std::string_view>() || argument.Is<Opaque>() ||
             argument.Is<ComplexDType>() || argument.Is<Dim>();
    case kTensors:
    case kInts:
    case kFloats:
      if (!argument.Is<Argument::List>()) return formal.fixed_length > 0 && argument.Is<Dim>();
      return std::ranges::all_of(argument.AsList(), [&](const Argument& item) {
        return formal.type.kind == kTensors ? item.is_tensor() || item.is_none() : IsNumber(item);
      });
    case kIgnored:
      return !argument.is_tensor();
  }
  std::unreachable();
}

}  // namespace

AtenSchema AtenSchema::Parse(std::string_view text) {
  const size_t open = text.find('(');
  const size_t close = text.rfind(") -> ");
  Expect(open < close && close != std::string_view::npos, "'{}' is not a schema", text);
  AtenSchema schema = {.text = text,
                       .target = ParseTarget(text.substr(0, open)),
                       .returns_view = text.substr(close).contains("(a)")};
  if (schema.target.overload.empty()) schema.target.overload = "default";
  schema.formals.reserve(1 + std::ranges::count(text.substr(open, close - open), ','));
  bool keyword_only = false;
  bool in_list = false;
  for (size_t start = open + 1, end = start; start < close; ++end) {
    if (text[end] == '[' || text[end] == ']') in_list = text[end] == '[';
    if (end != close && (text[end] != ',' || in_list)) continue;
    const std::string_view formal = text.substr(start, end - start);
    start = end + 2;
    if (formal == "*") {
      keyword_only = true;
    } else {
      schema.formals.push_back(ParseFormal(formal, keyword_only));
    }
  }
  return schema;
}

std::optional<std::vector<Argument>> AtenSchema::Bind(const Attributes& given,
                                                      bool numbers_as_tensors) const {
  std::vector<Argument> arguments;
  arguments.reserve(formals.size());
  size_t used = 0;
  for (size_t i = 0; i < formals.size(); ++i) {
    const Formal& formal = formals[i];
    // A derived form may call an argument otherwise. Old files name all and mark none as
    // positional.
    const bool by_position = i < given.size() && !formal.keyword_only &&
                             (given[i].name.empty() || !given[i].is_keyword ||
                              (i == 0 && Find(given, formal.name) == nullptr));
    const Argument* argument = by_position ? &given[i].value : Find(given, formal.name);
    if (argument != nullptr) {
      ++used;
      if (!Fits(formal, *argument, numbers_as_tensors)) return std::nullopt;
    } else if (formal.fallback) {
      argument = &*formal.fallback;
    } else {
      return std::nullopt;
    }
    if (formal.type.kind == kIgnored) continue;
    if (formal.type.kind == kDType && argument->Is<Dim>()) {
      arguments.push_back(TorchDType(argument->AsInt()));
      continue;
    }
    const bool fills_list = formal.fixed_length > 0 && argument->Is<Dim>();
    arguments.push_back(fills_list ? Argument(Argument::List(formal.fixed_length, *argument))
                                   : *argument);
  }
  return used == given.size() ? std::optional(std::move(arguments)) : std::nullopt;
}

}  // namespace opsmith

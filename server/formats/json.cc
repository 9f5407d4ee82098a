#include "formats/json.h"

#include <rapidjson/error/en.h>

#include "absl/strings/numbers.h"
#include "base/refusal.h"
#include "utf8_validity.h"

namespace opsmith {

namespace {

void CheckNesting(const rapidjson::Value& value, int depth, std::string_view name) {
  if (!value.IsArray() && !value.IsObject()) return;
  if (depth == kMaxJsonNesting)
    Refuse(Code::kLimitExceeded, "{} is nested over {} deep; export the model again", name,
           kMaxJsonNesting);
  if (value.IsArray()) {
    for (const rapidjson::Value& item : value.GetArray()) CheckNesting(item, depth + 1, name);
  } else {
    for (const auto& member : value.GetObject()) CheckNesting(member.value, depth + 1, name);
  }
}

}  // namespace

void Json::Check(bool holds, std::string_view expected) const {
  if (!holds)
    Refuse(Code::kDamagedFile, "in the archive's JSON, '{}' is not {}; export the model again",
           key_, expected);
}

Json Json::operator[](std::string_view key) const {
  static const rapidjson::Value kNull;
  Check(value_->IsObject(), "an object");
  const auto found =
      value_->FindMember(rapidjson::Value(rapidjson::StringRef(key.data(), key.size())));
  return found == value_->MemberEnd() ? Json(kNull, "a missing member")
                                      : Member(found - value_->MemberBegin());
}

Json Json::Member(unsigned index) const {
  const auto& [name, value] = *(value_->MemberBegin() + index);
  return {value, {name.GetString(), name.GetStringLength()}};
}

int64_t Json::Int() const {
  Check(value_->IsInt64(), "an integer");
  return value_->GetInt64();
}

double Json::Double() const {
  if (value_->IsNumber()) return value_->GetDouble();
  double number = 0;
  Check(value_->IsString() && absl::SimpleAtod(Text(), &number), "a number");
  return number;
}

bool Json::Bool() const {
  Check(value_->IsBool(), "a bool");
  return value_->GetBool();
}

std::string_view Json::Text() const {
  Check(value_->IsString(), "a string");
  return {value_->GetString(), value_->GetStringLength()};
}

Json Json::Union() const {
  Check(value_->IsObject() && value_->MemberCount() == 1, "an object of one member");
  return Member(0);
}

JsonDocument::JsonDocument(std::string_view text, std::string_view name, Arena& arena) {
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseFullPrecisionFlag |
                              rapidjson::kParseNanAndInfFlag;
  // Several times as fast as RapidJSON's own check.
  if (const size_t valid = utf8_range::SpanStructurallyValid(text); valid < text.size())
    Refuse(Code::kDamagedFile, "{} is not UTF-8 at byte {}; export the model again", name, valid);
  if (document_.ParseInsitu<kFlags>(arena.KeepBuffer(text)).HasParseError()) {
    Refuse(Code::kDamagedFile, "{} is not JSON at byte {}: {} Export the model again", name,
           document_.GetErrorOffset(), rapidjson::GetParseError_En(document_.GetParseError()));
  }
  CheckNesting(document_, 0, name);
}

}  // namespace opsmith

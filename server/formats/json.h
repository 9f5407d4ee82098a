// RapidJSON, with a refusal wherever the document does not have the expected form.
#pragma once

#include <rapidjson/document.h>

#include <cstdint>
#include <ranges>
#include <string_view>
#include <utility>

#include "ir/graph.h"

namespace opsmith {

class Json {
 public:
  Json(const rapidjson::Value& value, std::string_view key) : value_(&value), key_(key) {}

  // A missing member reads as null.
  Json operator[](std::string_view key) const;
  bool is_null() const { return value_->IsNull(); }
  bool is_text() const { return value_->IsString(); }
  bool is_list() const { return value_->IsArray(); }
  bool is_past_int64() const { return value_->IsUint64() && !value_->IsInt64(); }

  int64_t Int() const;
  // Also takes the strings that stand for infinities and NaN.
  double Double() const;
  bool Bool() const;
  std::string_view Text() const;
  std::string_view TextOrEmpty() const { return is_null() ? "" : Text(); }
  // The name under which it was found.
  std::string_view key() const { return key_; }
  // The only member of an object.
  Json Union() const;

  auto Items() const {
    Check(value_->IsArray(), "a list");
    return std::span(value_->Begin(), value_->End()) |
           std::views::transform(
               [key = key_](const rapidjson::Value& item) { return Json(item, key); });
  }

  auto Members() const {
    Check(value_->IsObject(), "an object");
    return std::views::iota(0U, value_->MemberCount()) |
           std::views::transform([self = *this](unsigned i) { return self.Member(i); });
  }

  void Check(bool holds, std::string_view expected) const;

 private:
  Json Member(unsigned index) const;

  const rapidjson::Value* value_;
  std::string_view key_;
};

// Its strings live in `arena`, and so outlive it.
class JsonDocument {
 public:
  JsonDocument(std::string_view text, std::string_view name, Arena& arena);

  Json root() const { return {document_, "the document"}; }

 private:
  rapidjson::Document document_;
};

}  // namespace opsmith

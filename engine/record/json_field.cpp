#include "engine/record/json_field.hpp"

#include <fmt/format.h>

#include <cmath>

namespace lockstep {

JsonField::JsonField(Json* json, Direction direction, std::string path)
    : json_(json), direction_(direction), path_(std::move(path)) {
  if (reading() && json_ != nullptr && json_->is_null()) json_ = nullptr;
}

JsonField JsonField::operator[](const std::string& name) const {
  if (reading() && json_ != nullptr && !json_->is_object()) reject("is not an object");
  const bool exists = !reading() || (json_ != nullptr && json_->contains(name));
  return {exists ? &(*json_)[name] : nullptr, direction_, path_.empty() ? name : path_ + "." + name};
}

JsonField JsonField::item(std::size_t index) const {
  return {&json_->at(index), direction_, fmt::format("{}[{}]", path_, index)};
}

std::vector<std::string> JsonField::member_names() const {
  std::vector<std::string> names;
  if (json_ == nullptr) return names;
  if (!json_->is_object()) reject("is not an object");
  for (const auto& member : json_->items()) names.push_back(member.key());
  return names;
}

void JsonField::reject(const std::string& fault) const {
  throw DamagedField(fmt::format("{} {}", path_.empty() ? "it" : path_, fault));
}

const JsonField& JsonField::present() const {
  if (json_ == nullptr) reject("is missing");
  return *this;
}

void JsonField::check_number(NumberRange range, bool whole) const {
  const double number = json_->is_number() ? json_->get<double>() : std::nan("");
  if (number >= range.least && number <= range.most && (!whole || number == std::round(number))) return;
  reject(fmt::format("is not a {}number from {:g} to {:g}", whole ? "whole " : "",
                     range.least == NumberRange().least ? 0 : range.least, range.most));
}

void JsonField::bind(bool& value) const {
  if (reading() && !json_->is_boolean()) reject("is not true or false");
  transfer(value);
}

void JsonField::bind(std::string& value) const {
  if (reading() && !json_->is_string()) reject("is not text");
  transfer(value);
}

Json parse_shallow(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    check_nesting(depth);
    return true;
  });
}

void check_nesting(int depth) {
  constexpr int kDeepest = 32;
  if (depth > kDeepest) throw DamagedField("it is nested too deeply");
}

}  // namespace lockstep

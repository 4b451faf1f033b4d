#include "engine/report/field.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace lockstep::report {

Field::Field(const Json& json) : json_(json.is_null() ? nullptr : &json) {}

Field Field::operator[](const char* key) const {
  if (json_ == nullptr) return {};
  const auto found = json_->find(key);
  return found == json_->end() ? Field() : Field(*found);
}

std::vector<Field> Field::items() const {
  if (json_ == nullptr || !json_->is_array()) return {};
  return std::vector<Field>(json_->begin(), json_->end());
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (json_ == nullptr || !json_->is_object()) return members;
  for (const auto& member : json_->items()) members.emplace_back(member.key(), Field(member.value()));
  return members;
}

double Field::number(double otherwise) const {
  return json_ != nullptr && json_->is_number() && known(json_->get<double>()) ? json_->get<double>() : otherwise;
}

double Field::amount() const { return std::max(0.0, number(0)); }

bool Field::is_true() const { return json_ != nullptr && json_->is_boolean() && json_->get<bool>(); }

std::string Field::text(const std::string& otherwise) const {
  if (json_ != nullptr && json_->is_string()) return json_->get<std::string>();
  return known(number()) ? json_->dump() : otherwise;
}

}  // namespace lockstep::report

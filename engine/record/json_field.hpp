// Binds the fields of a JSON document to variables. A format lists its fields once, and that list serves to write the
// document and to read it, so the two cannot drift apart.
#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine/io/json.hpp"

namespace lockstep {

// Its message names the field, as in "account[1].parts.forward is missing".
class DamagedField : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// By default a time, a size or a count. A difference of times may be a little below zero from rounding.
struct NumberRange {
  double least = -1e-3;
  double most = 1e18;
};
inline constexpr NumberRange kAnySign{-1e100, 1e100};

// A place in a document, which must outlive it. Reading treats null as absent, and throws DamagedField.
class JsonField {
 public:
  enum class Direction { read, write };
  JsonField(Json* json, Direction direction, std::string path = "");

  bool reading() const { return direction_ == Direction::read; }
  // In writing this adds the member, which invalidates the fields of its siblings.
  JsonField operator[](const std::string& name) const;
  std::vector<std::string> member_names() const;
  // In writing, a null member that has no variable.
  void blank(const std::string& name) const { (*this)[name]; }
  [[noreturn]] void reject(const std::string& fault) const;

  // `how` is a number's range, or a function that binds the members of a struct. It applies to each item of a list.
  template <class Value, class... How>
  void required(const std::string& name, Value& value, How... how) const {
    (*this)[name].present().bind(value, how...);
  }
  // If the field is absent, the variable keeps its value.
  template <class Value, class... How>
  void optional(const std::string& name, Value& value, How... how) const {
    if (const JsonField member = (*this)[name]; member.json_ != nullptr) member.bind(value, how...);
  }

 private:
  const JsonField& present() const;
  JsonField item(std::size_t index) const;
  void check_number(NumberRange range, bool whole) const;

  void bind(bool& value) const;
  void bind(std::string& value) const;

  template <class Number>
  requires std::is_arithmetic_v<Number>
  void bind(Number& value, NumberRange range = {}) const {
    range.most = std::min(range.most, static_cast<double>(std::numeric_limits<Number>::max()));
    if (reading()) check_number(range, std::integral<Number>);
    transfer(value);
  }

  template <class Value, std::invocable<const JsonField&, Value&> BindMembers>
  void bind(Value& value, BindMembers bind_members) const {
    bind_members(*this, value);
  }

  template <class Value, class... How>
  void bind(std::optional<Value>& value, How... how) const {
    if (reading()) value.emplace();
    if (value) bind(*value, how...);
  }

  template <class Item, class... How>
  void bind(std::vector<Item>& items, How... how) const {
    if (!reading()) *json_ = Json::array_t(items.size());
    if (!json_->is_array()) reject("is not a list");
    items.resize(json_->size());
    for (std::size_t index = 0; index < items.size(); ++index) item(index).present().bind(items[index], how...);
  }

  template <class Value>
  void transfer(Value& value) const {
    if (reading()) {
      json_->get_to(value);
    } else {
      *json_ = value;
    }
  }

  Json* json_;  // null if the field is absent
  Direction direction_;
  std::string path_;
};

// Parses a document that is not nested too deeply.
Json parse_shallow(const std::string& text);
// For a parser's callback. Copying and printing a document recurse, so a deep one would overflow the stack.
void check_nesting(int depth);

}  // namespace lockstep

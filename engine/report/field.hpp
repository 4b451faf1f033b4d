#pragma once

#include <limits>
#include <string>
#include <vector>

#include "engine/io/json.hpp"

namespace lockstep::report {

inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// False for NaN, and for what is too large to do sums with.
inline bool known(double value) { return value > -1e100 && value < 1e100; }

// A place in a JSON document, which must outlive it. Runs of any age are drawn, so a field that is absent, null or of
// another type reads as empty.
class Field {
 public:
  Field() = default;
  explicit Field(const Json& json);

  explicit operator bool() const { return json_ != nullptr; }
  Field operator[](const char* key) const;
  std::vector<Field> items() const;
  std::vector<std::pair<std::string, Field>> members() const;

  double number(double otherwise = kUnknown) const;
  // A time or a size: zero where it is unknown or negative.
  double amount() const;
  bool is_true() const;
  // Of a string or a number.
  std::string text(const std::string& otherwise = "") const;

 private:
  const Json* json_ = nullptr;
};

}  // namespace lockstep::report

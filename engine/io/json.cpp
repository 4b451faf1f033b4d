#include "engine/io/json.hpp"

#include <nlohmann/json.hpp>

namespace lockstep {

std::string json_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

std::string json_quoted(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json json_or_null(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

}  // namespace lockstep

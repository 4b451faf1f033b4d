#include "engine/io/json.hpp"

#include <nlohmann/json.hpp>

namespace lockstep {

std::string json_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace lockstep

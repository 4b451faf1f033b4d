#include "engine/run/constant_inputs.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

std::string constants_to_text(const std::vector<float>& constants) {
  nlohmann::json list = nlohmann::json::array();
  for (std::size_t input = 0; input < constants.size(); ++input) {
    if (!std::isnan(constants[input])) list.push_back({input, constants[input]});
  }
  return list.dump();
}

std::vector<float> constants_in(const std::string& text, std::size_t inputs) {
  const auto damaged = [] { return InputError("its list of constant inputs is damaged"); };
  const auto list = nlohmann::json::parse(text, nullptr, false);
  if (!list.is_array()) throw damaged();
  std::vector<float> constants(inputs, NAN);
  for (const nlohmann::json& entry : list) {
    const bool sound = entry.is_array() && entry.size() == 2 && entry[0].is_number_unsigned() &&
                       entry[0].get<std::size_t>() < inputs && entry[1].is_number() &&
                       std::isfinite(entry[1].get<float>());
    if (!sound) throw damaged();
    constants[entry[0].get<std::size_t>()] = entry[1].get<float>();
  }
  return constants;
}

}  // namespace lockstep

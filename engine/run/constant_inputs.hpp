// How a model's file holds the inputs that were constant in training: as JSON, [[input, value], ...].
#pragma once

#include <string>
#include <vector>

namespace lockstep {

constexpr const char* kConstantInputsKey = "constant_inputs";

// `constants` is as ColumnScaling has them.
std::string constants_to_text(const std::vector<float>& constants);
// Text that is damaged is an InputError.
std::vector<float> constants_in(const std::string& text, std::size_t inputs);

}  // namespace lockstep

#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace lockstep {

// Keeps its fields in the order they were written in.
using Json = nlohmann::ordered_json;

// Indented, with a final newline. Text that is not UTF-8, as a file's name can be, is mended rather than refused.
std::string json_text(const Json& json);
// As a JSON string, with its quotes.
std::string json_quoted(const std::string& text);

}  // namespace lockstep

#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

// Keeps its fields in the order they were written in.
using Json = nlohmann::ordered_json;

// Indented, with a final newline. Text that is not UTF-8, as a file's name can be, gets replacement characters.
std::string json_text(const Json& json);
// As a JSON string, with its quotes.
std::string json_quoted(const std::string& text);

Json json_or_null(const std::optional<double>& number);

// A list of what `convert` makes of each item.
template <class Item, class Convert>
auto json_list(const std::vector<Item>& items, const Convert& convert) {
  std::vector<decltype(convert(items.front()))> list;
  list.reserve(items.size());
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

}  // namespace lockstep

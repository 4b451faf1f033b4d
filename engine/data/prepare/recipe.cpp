#include "engine/data/prepare/recipe.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "engine/data/limits.hpp"
#include "engine/io/json.hpp"

namespace lockstep {
namespace {

constexpr int kRulesVersion = 1;
// In the order of their enums.
constexpr std::array<std::string_view, 4> kPolicies{"error", "drop", "previous", "zero"};
constexpr std::array<std::string_view, 3> kDateOrders{"dmy", "mdy", "ymd"};
constexpr std::array kRoles{std::pair{"id", &TableColumns::id}, std::pair{"time", &TableColumns::time},
                            std::pair{"targets", &TableColumns::targets}, std::pair{"inputs", &TableColumns::inputs}};

[[noreturn]] void fail_damaged() { throw InputError("its record of how the data was read is damaged"); }

Index index_in(std::span<const std::string_view> words, const Json& word) {
  const auto found = std::ranges::find(words, word.get<std::string>());
  if (found == words.end()) fail_damaged();
  return found - words.begin();
}

Index whole_number(const Json& json, Index least, Index most) {
  if (!json.is_number_integer() || json.get<Index>() < least || json.get<Index>() > most) fail_damaged();
  return json.get<Index>();
}

TableColumns columns_in(const Json& table) {
  TableColumns columns{.has_header = table.at("header").get<bool>(),
                       .width = whole_number(table.at("width"), 1, kMostColumns)};
  for (const auto& [role, member] : kRoles) {
    for (const Json& column : table.at(role)) {
      (columns.*member)
          .push_back({column.at("name").get<std::string>(), whole_number(column.at("column"), 1, columns.width) - 1});
    }
  }
  if (columns.inputs.empty()) fail_damaged();
  if (table.contains("decimal")) columns.decimal = table.at("decimal").get<std::string>() == "," ? ',' : '.';
  if (table.contains("dates")) columns.dates = static_cast<DateOrder>(index_in(kDateOrders, table.at("dates")));
  return columns;
}

}  // namespace

std::string rules_to_text(const ReadingRules& rules) {
  Json json{{"version", kRulesVersion},
            {"missing", kPolicies[static_cast<int>(rules.missing)]},
            {"window", rules.window},
            {"channels_first", rules.channels_first},
            {"exact_labels", rules.exact_labels}};
  if (const std::optional<TableColumns>& columns = rules.columns) {
    Json table{{"header", columns->has_header}, {"width", columns->width}};
    for (const auto& [role, member] : kRoles) {
      table[role] = Json::array();
      for (const Column& column : *columns.*member)
        table[role].push_back({{"name", column.name}, {"column", column.position + 1}});
    }
    if (columns->decimal) table["decimal"] = std::string(1, *columns->decimal);
    if (columns->dates) table["dates"] = kDateOrders[static_cast<int>(*columns->dates)];
    json["table"] = std::move(table);
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

ReadingRules rules_from_text(const std::string& text) {
  try {
    const auto limit_depth = [](int depth, Json::parse_event_t, const Json&) {
      if (depth > 8) fail_damaged();  // copying a deep value would overflow the stack
      return true;
    };
    const Json json = Json::parse(text, limit_depth);
    if (whole_number(json.at("version"), 1, INT32_MAX) > kRulesVersion) {
      throw InputError("its record of how the data was read is from a later Lockstep; upgrade this one");
    }
    return {json.contains("table") ? std::optional(columns_in(json.at("table"))) : std::nullopt,
            static_cast<MissingPolicy>(index_in(kPolicies, json.at("missing"))),
            static_cast<int>(whole_number(json.at("window"), 0, kLongestSample)), json.at("channels_first").get<bool>(),
            json.at("exact_labels").get<bool>()};
  } catch (const Json::exception&) {
    fail_damaged();
  }
}

}  // namespace lockstep

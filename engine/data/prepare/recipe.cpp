#include "engine/data/prepare/recipe.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "engine/data/limits.hpp"
#include "engine/io/json.hpp"

namespace lockstep {
namespace {

constexpr int kRulesVersion = 2;
// In the order of their enums.
constexpr std::array<std::string_view, 4> kPolicies{"error", "drop", "previous", "zero"};
constexpr std::array<std::string_view, 3> kDateOrders{"dmy", "mdy", "ymd"};
constexpr std::array kRoles{std::pair{"id", &TableColumns::id}, std::pair{"time", &TableColumns::time},
                            std::pair{"targets", &TableColumns::targets}, std::pair{"inputs", &TableColumns::inputs}};
constexpr std::array kTableSwitches{std::pair{"dates_given", &TableColumns::dates_given},
                                    std::pair{"ids_are_file_names", &TableColumns::ids_are_file_names},
                                    std::pair{"rows_are_sequences", &TableColumns::rows_are_sequences}};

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

std::vector<Column> column_list_in(const Json& list, Index width) {
  std::vector<Column> columns;
  for (const Json& column : list) {
    columns.push_back({column.at("name").get<std::string>(), whole_number(column.at("column"), 1, width) - 1,
                       column.value("known", false), column.value("categorical", false)});
  }
  return columns;
}

Json column_list(const std::vector<Column>& columns) {
  Json list = Json::array();
  for (const Column& column : columns) {
    list.push_back({{"name", column.name}, {"column", column.position + 1}});
    if (column.known) list.back()["known"] = true;
    if (column.categorical) list.back()["categorical"] = true;
  }
  return list;
}

StaticRows statics_in(const Json& json) {
  const Index width = whole_number(json.at("width"), 1, kMostColumns);
  StaticRows statics{column_list_in(json.at("id"), width), column_list_in(json.at("columns"), width),
                     json.at("header").get<bool>(), width};
  for (const Json& row : json.at("rows")) {
    const auto cells = row.get<std::vector<std::string>>();
    if (cells.size() != statics.columns.size() + 1) fail_damaged();
    statics.by_id[cells.front()].assign(cells.begin() + 1, cells.end());
  }
  return statics;
}

// A row is its id and then its cells.
Json statics_record(const StaticRows& statics) {
  Json rows = Json::array();
  for (const auto& [id, cells] : statics.by_id) {
    if (std::ssize(statics.by_id) * std::ssize(statics.columns) > kMostSavedStaticCells) break;
    rows.push_back(Json::array({id}));
    for (const std::string& cell : cells) rows.back().push_back(cell);
  }
  return {{"id", column_list(statics.id)},
          {"columns", column_list(statics.columns)},
          {"header", statics.has_header},
          {"width", statics.width},
          {"rows", std::move(rows)}};
}

TableColumns columns_in(const Json& table) {
  TableColumns columns{.has_header = table.at("header").get<bool>(),
                       .width = whole_number(table.at("width"), 1, kMostColumns)};
  for (const auto& [role, member] : kRoles) columns.*member = column_list_in(table.at(role), columns.width);
  if (columns.inputs.empty() && columns.targets.empty()) fail_damaged();
  for (const auto* others : {&columns.id, &columns.time, &columns.targets}) {
    if (std::ranges::any_of(*others, &Column::categorical)) fail_damaged();
  }
  if (table.contains("decimal")) columns.decimal = table.at("decimal").get<std::string>() == "," ? ',' : '.';
  if (table.contains("dates")) columns.dates = static_cast<DateOrder>(index_in(kDateOrders, table.at("dates")));
  for (const auto& [name, member] : kTableSwitches) columns.*member = table.value(name, false);
  columns.dates_given = columns.dates_given || columns.dates == DateOrder::year_first;  // which is never detected
  if (table.contains("number_dates")) columns.number_dates = table.at("number_dates").get<std::string>();
  if (table.contains("static")) columns.statics = statics_in(table.at("static"));
  return columns;
}

Json table_record(const TableColumns& columns) {
  Json table{{"header", columns.has_header}, {"width", columns.width}};
  for (const auto& [role, member] : kRoles) table[role] = column_list(columns.*member);
  if (columns.decimal) table["decimal"] = std::string(1, *columns.decimal);
  if (columns.dates) table["dates"] = kDateOrders[static_cast<int>(*columns.dates)];
  for (const auto& [name, member] : kTableSwitches) {
    if (columns.*member) table[name] = true;
  }
  if (columns.number_dates) table["number_dates"] = *columns.number_dates;
  if (!columns.statics.columns.empty()) table["static"] = statics_record(columns.statics);
  return table;
}

}  // namespace

std::string rules_to_text(const ReadingRules& rules) {
  Json json{{"version", 1},
            {"missing", kPolicies[static_cast<int>(rules.missing)]},
            {"window", rules.window},
            {"channels_first", rules.channels_first},
            {"exact_labels", rules.exact_labels}};
  if (rules.columns) json["table"] = table_record(*rules.columns);
  if (rules.samples != SampleRules()) json["samples"] = sample_rules_to_json(rules.samples);
  if (!rules.missing_values.empty()) json["missing_values"] = rules.missing_values;
  const bool joins_or_turns =
      rules.columns && (rules.columns->rows_are_sequences || !rules.columns->statics.columns.empty());
  if (json.contains("samples") || json.contains("missing_values") || joins_or_turns) json["version"] = kRulesVersion;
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
    const std::optional<SampleRules> samples =
        json.contains("samples") ? sample_rules_in(json.at("samples")) : SampleRules();
    if (!samples) fail_damaged();
    return {json.contains("table") ? std::optional(columns_in(json.at("table"))) : std::nullopt,
            static_cast<MissingPolicy>(index_in(kPolicies, json.at("missing"))),
            static_cast<int>(whole_number(json.at("window"), 0, kLongestSample)),
            json.at("channels_first").get<bool>(),
            json.at("exact_labels").get<bool>(),
            *samples,
            json.value("missing_values", std::vector<std::string>())};
  } catch (const Json::exception&) {
    fail_damaged();
  }
}

}  // namespace lockstep

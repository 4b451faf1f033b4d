#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/data/read/table/stages.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {

std::string describe_columns(const TableColumns& columns, const std::vector<std::string>& ignored) {
  std::vector<std::string> parts;
  const auto add = [&](const std::string& role, const std::vector<std::string>& names) {
    if (!names.empty()) parts.push_back(fmt::format("{}: {}", role, listed(names)));
  };
  const auto those_that_are = [&](bool Column::*quality) {
    std::vector<std::string> names;
    for (const auto* some : {&columns.inputs, &columns.statics.columns}) {
      for (const Column& column : *some) {
        if (column.*quality) names.push_back(column.name);
      }
    }
    return names;
  };
  add("id", columns.ids_are_file_names ? std::vector<std::string>{"the file's name"} : names_of(columns.id));
  add("time", names_of(columns.time));
  add(columns.targets.size() > 1 ? "targets" : "target", names_of(columns.targets));
  std::vector<std::string> inputs = names_of(columns.inputs);
  if (columns.rows_are_sequences) inputs = {fmt::format("{} to {}", inputs.front(), inputs.back())};
  add(columns.rows_are_sequences ? "steps" : inputs.size() > 1 ? "inputs" : "input", inputs);
  add("static", names_of(columns.statics.columns));
  add("known in advance", those_that_are(&Column::known));
  add("categorical", those_that_are(&Column::categorical));
  add("ignored", ignored);
  return fmt::to_string(fmt::join(parts, "; "));
}

std::vector<std::string> form_of(const TableFile& file) {
  std::vector<std::string> parts;
  const auto add = [&](bool applies, const std::string& part) {
    if (applies) parts.push_back(part);
  };
  const TableLayout& layout = file.layout;
  const char separator = layout.dialect.separator;
  add(!file.lines.encoding().empty(), file.lines.encoding());
  add(separator != ',' && layout.width > 1, separator == ';'    ? "semicolons"
                                            : separator == '\t' ? "tabs"
                                            : separator == ' '  ? "spaces"
                                                                : "bars");
  add(file.numbers.mark() == ',', "decimal commas");
  add(layout.names.empty(), fmt::format("no header, data from line {}", layout.first_line));
  add(layout.header_line > 1, fmt::format("header on line {}", layout.header_line));
  return parts;
}

std::vector<std::string> form_of(const ScannedTable& table, const TableColumns& columns) {
  std::vector<std::string> parts;
  if (const std::string dates = columns.number_dates.value_or(""); dates.starts_with('Y'))
    parts.push_back("dates as " + dates);
  if (table.interleaved) parts.emplace_back("interleaved ids");
  if (table.sorted) parts.emplace_back("rows put in time order");
  if (table.dropped_rows > 0)
    parts.push_back(fmt::format("{} without an id or a time left out", counted(table.dropped_rows, "row")));
  return parts;
}

std::vector<std::string> notes_on(const TableFile& file, const ColumnChoice& choice) {
  const std::string name = file.lines.path().filename().string();
  std::vector<std::string> notes;
  if (!choice.unusable.empty()) {
    constexpr std::size_t kMostShown = 30;
    const std::span shown = std::span(choice.unusable).first(std::min(choice.unusable.size(), kMostShown));
    notes.push_back(fmt::format(
        "{}: ignored {}. An id or a time needs {} or {}, and an input of text {}; {} leaves a column out quietly.",
        name, fmt::join(shown, ", "), setting::kId, setting::kTime, setting::kCategorical, setting::kDrop));
  }
  for (const auto& [line, remark] : file.layout.notes) notes.push_back(fmt::format("{}:{}: {}", name, line, remark));
  return notes;
}

}  // namespace lockstep

#include <fmt/format.h>

#include <cmath>

#include "engine/data/read/class_names.hpp"
#include "engine/data/read/table/stages.hpp"

namespace lockstep {
namespace {

// Leaves one of the spellings that look the same, the plain one if it is there, and returns each text's new number. If
// no two look the same it returns none. `noun` is for the note.
std::vector<std::uint32_t> merge_lookalikes(TextList& texts, const std::string& noun, ScannedTable& table) {
  Index odd = 0;
  while (odd < texts.size() && as_it_looks(texts[odd]) == texts[odd]) ++odd;
  if (odd == texts.size()) return {};

  Dictionary looks;
  std::vector<std::uint32_t> numbers;
  std::vector<Index> chosen;
  std::optional<Index> example;
  for (Index text = 0; text < texts.size(); ++text) {
    const std::string look = as_it_looks(texts[text]);
    const std::uint32_t number = numbers.emplace_back(looks.number_of(look));
    if (number == chosen.size()) chosen.push_back(text);
    if (!example && chosen[number] != text) example = number;
    if (look == texts[text]) chosen[number] = text;
  }
  if (!example) return {};
  TextList kept;
  for (const Index text : chosen) kept.push_back(texts[text]);
  texts = std::move(kept);
  table.notes.push_back(
      fmt::format("{}: {} {} is written in ways that look the same, such as with a no-break space. They count as one.",
                  table.set.path.filename().string(), noun, excerpt(texts[*example])));
  return numbers;
}

TextList names_in(Dictionary dictionary, Rows& rows, Index col, const std::string& noun, ScannedTable& table,
                  const ReadOptions& options) {
  TextList names = std::move(dictionary).texts();
  if (options.exact_labels || options.has_first_rules()) return names;
  const std::vector<std::uint32_t> numbers = merge_lookalikes(names, noun, table);
  for (Index at = col; at < rows.held.size() && !numbers.empty(); at += rows.cols) {
    if (!std::isnan(rows.held[at])) rows.held[at] = static_cast<float>(numbers[static_cast<Index>(rows.held[at])]);
  }
  return names;
}

// Joined exports can have both 1 and 1.0 as ids, which would silently cut a sequence in two.
void check_id_spellings(const ScannedTable& table) {
  const SequenceSet& set = table.set;
  Dictionary stems;
  for (Index id = 0; id < set.ids.size(); ++id) {
    if (set.ids[id].ends_with(".0")) stems.number_of(set.ids[id].substr(0, set.ids[id].size() - 2));
  }
  for (Index id = 0; id < set.ids.size() && stems.texts().size() > 0; ++id) {
    if (!stems.find(set.ids[id]) || set.ids[id].find_first_not_of("0123456789") != std::string_view::npos) continue;
    const Index place = std::ranges::find(table.row_ids, id) - table.row_ids.begin();
    throw InputError(fmt::format("{0}: column {1} has both {2} and {2}.0; write each id in one way",
                                 set.file_and_line(place), excerpt(set.id_name), printable(set.ids[id])));
  }
}

}  // namespace

void settle_names(ScannedTable& table, const ReadOptions& options) {
  SequenceSet& set = table.set;
  set.ids = std::move(table.ids).texts();
  if (table.has_id_column) {
    const std::vector<std::uint32_t> numbers =
        options.has_first_rules() ? std::vector<std::uint32_t>() : merge_lookalikes(set.ids, "the id", table);
    for (Index row = 0; row < table.row_ids.size() && !numbers.empty(); ++row)
      table.row_ids[row] = numbers[table.row_ids[row]];
    check_id_spellings(table);
  }
  if (set.task == Task::classify) {
    const TextList labels = names_in(std::move(table.labels), set.targets, 0, "the class", table, options);
    if (const auto note = number_classes(set, labels, options.exact_labels)) table.notes.push_back(*note);
  }
  for (auto& [col, dictionary] : table.categories) {
    const TextList names = names_in(std::move(dictionary), set.inputs, col, "the category", table, options);
    MergedNames merged = merge_spellings(set.inputs, col, names, options.exact_labels);
    set.channels[col].categories = std::move(merged.names);
    if (merged.example.empty()) continue;
    table.notes.push_back(fmt::format("{}: in column {}, {} count as one category; {} keeps them apart.",
                                      set.path.filename().string(), excerpt(set.channels[col].name), merged.example,
                                      setting::kExactLabels));
  }
}

}  // namespace lockstep

#include "engine/data/read/sequence_set.hpp"

#include <fmt/format.h>

#include "engine/data/text/words.hpp"

namespace lockstep {

void LineNumbers::push_back(Index line) {
  const Index item = count_++;
  if (!runs_.empty()) {
    Run& run = runs_.back();
    if (item == run.item + 1) run.spacing = line - run.line;
    if (line == run.line + (item - run.item) * run.spacing) return;
  }
  runs_.push_back({item, line});
}

Index LineNumbers::operator[](Index item) const {
  require(item >= 0 && item < count_, "an item has a line");
  const Run& run = *(std::ranges::upper_bound(runs_, item, {}, &Run::item) - 1);
  return run.line + (item - run.item) * run.spacing;
}

Index SequenceSet::place_of(const RowRange& sequence, Index row) const {
  const Index held = row - inputs.mapped_count();
  if (held >= 0 && !places.empty()) return places[held];
  return is_table ? row : row - sequence.first;
}

const std::filesystem::path& SequenceSet::file_of(Index item) const {
  return files.empty() ? path : (std::ranges::upper_bound(files, item, {}, &File::first_item) - 1)->path;
}

std::string SequenceSet::file_and_line(Index item) const {
  return fmt::format("{}:{}", file_of(item).string(), lines[item]);
}

SampleOrigin SequenceSet::origin_of(const RowRange& sequence, std::optional<Index> row) const {
  const Index place = place_of(sequence, row.value_or(sequence.first));
  const std::string id = id_of(sequence, row);
  const std::string noun = ids.size() > 0 ? printable(id_name) : is_table && row ? "row" : "sequence";
  const std::string step = row && !is_table ? fmt::format(", step {}", place + 1) : "";
  const Index item = is_table ? place : sequence.sequence;
  const std::string line = lines.empty() ? "" : fmt::format(":{}", lines[item]);
  return {id, fmt::format("{} {}{} ({}{})", noun, printable(id), step, file_of(item).filename().string(), line),
          row ? place + (is_table ? 0 : sequence.sequence << 32) : sequence.sequence};
}

std::string SequenceSet::id_of(const RowRange& sequence, std::optional<Index> row) const {
  if (ids.size() > 0) return std::string(ids[sequence.sequence]);
  return std::to_string(1 + (is_table && row ? place_of(sequence, *row) : sequence.sequence));
}

}  // namespace lockstep

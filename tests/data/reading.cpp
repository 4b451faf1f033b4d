#include "tests/data/reading.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace lockstep::testing {
namespace {

std::string shown_rows(const Rows& rows, Index first, Index count, const std::vector<std::string>& classes) {
  std::vector<std::string> texts;
  std::vector<float> scratch;
  for (Index row = first; row < first + count; ++row) {
    const std::span<const float> values = rows.read(row, 1, scratch);
    const bool is_class = !classes.empty() && !std::isnan(values[0]);
    texts.push_back(is_class ? classes.at(static_cast<Index>(values[0])) : fmt::to_string(fmt::join(values, " ")));
  }
  return fmt::to_string(fmt::join(texts, ","));
}

void damage(std::string& bytes, Dice& dice) {
  const int at = dice.below(bytes.size() + 1);
  const std::string word = dice.among({",",
                                       ";",
                                       ":",
                                       "\"",
                                       "\n",
                                       " ",
                                       ".",
                                       "-",
                                       "?",
                                       "(",
                                       ")",
                                       "#",
                                       "@",
                                       "\xff",
                                       "0",
                                       "7",
                                       "e99",
                                       "NaN",
                                       "99999999999999999999",
                                       std::string(1, '\0')});
  switch (dice.below(8)) {
    case 0: return bytes.resize(at);
    case 1: bytes.erase(at, 1 + dice.below(8)); return;
    case 2: bytes.insert(at, bytes.substr(dice.below(bytes.size() + 1), dice.below(40))); return;
    case 3: bytes.insert(at, word); return;
    case 4: bytes.replace(at, 1, 1, static_cast<char>(dice.below(256))); return;
    default: bytes.replace(at, word.size(), word);
  }
}

}  // namespace

std::string shown(const SequenceSet& set) {
  std::vector<std::string> texts;
  for (const RowRange& each : set.sequences) {
    texts.push_back(
        fmt::format("{}[{}]", set.id_of(each, std::nullopt), shown_rows(set.inputs, each.first, each.length, {})));
    if (set.targets.cols == 0) continue;
    texts.back() += "=" + (set.targets_by_step ? shown_rows(set.targets, each.first, each.length, set.classes)
                                               : shown_rows(set.targets, each.sequence, 1, set.classes));
  }
  return fmt::to_string(fmt::join(texts, " "));
}

std::string as_utf16(std::string_view text, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned code = text[at] & 0xff;
    if (code >= 0x80) code = (code & 0x1f) << 6 | (text[++at] & 0x3f);
    for (const bool high : {big_endian, !big_endian}) bytes += static_cast<char>(high ? code >> 8 : code & 0xff);
  }
  return bytes;
}

void try_damaged(const std::vector<std::string>& files, int count,
                 const std::function<bool(std::string_view, unsigned)>& trial) {
  int accepted = 0;
  for (int seed = 0; seed < count; ++seed) {
    Dice dice(seed);
    std::string bytes = dice.among(files);
    for (int left = 1 + dice.below(3); left > 0; --left) damage(bytes, dice);
    ASSERT_NO_THROW(accepted += trial(bytes, dice.below(1 << 16)) ? 1 : 0) << "seed " << seed;
  }
  EXPECT_GT(accepted, count / 100);
  EXPECT_LT(accepted, count);
}

}  // namespace lockstep::testing

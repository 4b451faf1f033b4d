#include "engine/data/read/sentinels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>

#include "engine/data/text/words.hpp"
#include "engine/io/parse_number.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

// Each with either sign. 9.96921e36 is netCDF's, and 9.9e37 and 9.91e37 are those of SCPI instruments.
constexpr std::array kCodes{99.F,      99.9F,      99.99F,      777.F,        888.F,   998.F,    999.F,    999.25F,
                            999.9F,    999.99F,    6999.F,      7777.F,       7999.F,  8888.F,   9998.F,   9999.F,
                            9999.9F,   9999.99F,   32767.F,     32768.F,      65535.F, 99999.F,  99999.9F, 999999.F,
                            9999999.F, 99999999.F, 999999999.F, 2147483648.F, 1e20F,   1e30F,    1e31F,    1e32F,
                            1e34F,     1e35F,      1e36F,       9.96921e36F,  9.9e37F, 9.91e37F, 1e38F,    FLT_MAX};
static_assert(std::ranges::is_sorted(kCodes));

bool is_code(float value) {
  return value == -100 || value == -200 || value == -1000 || std::ranges::binary_search(kCodes, std::abs(value));
}

struct Extent {
  float least = INFINITY;
  float most = -INFINITY;

  // A NaN changes nothing.
  void add(float value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
};

bool stands_apart(float code, Extent others) {
  if (!is_code(code) || others.least > others.most) return false;
  const double width = static_cast<double>(others.most) - others.least;
  const double distance = std::max(static_cast<double>(others.least) - code, static_cast<double>(code) - others.most);
  if (code < 0 && others.least >= 0) return true;
  // Unlike 999, a 99 may well be a value.
  return std::abs(code) < 100 ? width > 0 && distance > 2 * width && distance > 30 : distance > width && distance > 100;
}

// Calls visit(values) with whole rows. Of a mapped array, which may be larger than RAM, it takes only the start.
template <class Visit>
void for_each_used_piece(const SequenceSet& set, const Rows& rows, bool by_step, const Visit& visit) {
  Index room = rows.mapped ? Index{1} << 24 : INT64_MAX;
  for (const RowRange& sequence : set.sequences) {
    const Index count = std::min(by_step ? sequence.length : 1, room / rows.cols);
    if (count == 0) return;
    room -= count * rows.cols;
    rows.for_each_piece(by_step ? sequence.first : sequence.sequence, count,
                        [&](Index /*row*/, std::span<const float> values) { visit(values); });
  }
}

// Each code, with the columns in which it stands apart.
std::map<float, std::vector<Index>> find_codes(const SequenceSet& set, const Rows& rows, bool by_step) {
  if (rows.cols == 0) return {};
  std::vector<Extent> all(rows.cols);
  for_each_used_piece(set, rows, by_step, [&](std::span<const float> values) {
    for (const float* row = values.data(); row != values.data() + values.size(); row += rows.cols) {
      for (Index col = 0; col < rows.cols; ++col) all[col].add(row[col]);
    }
  });
  std::map<Index, Extent> others;
  for (Index col = 0; col < rows.cols; ++col) {
    if (is_code(all[col].least) || is_code(all[col].most)) others[col] = {};
  }
  if (others.empty()) return {};
  for_each_used_piece(set, rows, by_step, [&](std::span<const float> values) {
    for (auto& [col, extent] : others) {
      for (Index at = col; at < std::ssize(values); at += rows.cols) {
        if ((values[at] < extent.least || values[at] > extent.most) && !is_code(values[at])) extent.add(values[at]);
      }
    }
  });
  std::map<float, std::vector<Index>> codes;
  for (const auto& [col, extent] : others) {
    if (stands_apart(all[col].least, extent)) codes[all[col].least].push_back(col);
    if (all[col].most != all[col].least && stands_apart(all[col].most, extent)) codes[all[col].most].push_back(col);
  }
  return codes;
}

// PyTorch's losses ignore the label -100, and segmentation masks 255.
std::vector<std::string> ignored_labels(const std::vector<std::string>& classes) {
  Extent others;
  std::vector<std::string> labels;
  for (const std::string& name : classes) {
    const float number = parse_number<float>(name).value_or(0);
    is_code(number) || number == 255 ? labels.push_back(name) : others.add(std::abs(number));
  }
  std::erase_if(labels,
                [&](const std::string& name) { return std::abs(*parse_number<float>(name)) <= 2 * others.most; });
  return labels;
}

}  // namespace

std::vector<std::string> notes_on_sentinels(const SequenceSet& set, const std::vector<std::string>& target_names) {
  std::map<float, std::vector<std::string>> columns;
  for (const auto& [code, cols] : find_codes(set, set.inputs, true)) {
    for (const Index col : cols) {
      if (set.channels.empty()) {
        columns[code].push_back(fmt::format("channel {}", col + 1));
      } else if (!set.channels[col].categorical && set.channels[col].role != ChannelRole::target) {
        columns[code].push_back(set.channels[col].name);
      }
    }
  }
  if (set.task == Task::regress) {
    for (const auto& [code, cols] : find_codes(set, set.targets, set.targets_by_step)) {
      for (const Index col : cols)
        columns[code].push_back(target_names.empty() ? fmt::format("target {}", col + 1) : target_names[col]);
    }
  }
  const std::string file = set.path.filename().string();
  std::vector<std::string> notes;
  notes.reserve(columns.size());
  for (const auto& [code, names] : columns) {
    notes.push_back(
        fmt::format("{0}: {1} lies far from the other values of {2}, and counts as a value. If it means that "
                    "there is none, pass {3} {1}.",
                    file, code, listed(names), setting::kMissingValue));
  }
  for (const std::string& label : ignored_labels(set.classes)) {
    notes.push_back(fmt::format("{0}: {1} counts as a class. If it means that there is no label, pass {2} {1}.", file,
                                printable(label), setting::kMissingValue));
  }
  return notes;
}

}  // namespace lockstep

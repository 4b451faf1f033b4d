#include "engine/data/read/class_names.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "engine/data/text/numbers.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

std::string class_key(std::string_view label, bool exact) {
  if (exact) return std::string(label);
  // Long numbers, such as serial numbers, stay text, because a double cannot tell them apart.
  constexpr std::size_t kExactDigits = 15;
  const bool is_long = std::min(label.find_first_of(".,"), label.size()) > kExactDigits;
  const bool is_plain = label.find_first_not_of("0123456789.,eE+-") == std::string_view::npos && !label.ends_with('-');
  for (const char mark : {'.', ','}) {
    const std::optional<double> number = is_long || !is_plain ? std::nullopt : parse_written_number(label, mark);
    if (number) return fmt::to_string(*number + 0.0);
  }
  return folded(label.size() > 1 && label.ends_with('.') ? label.substr(0, label.size() - 1) : label);
}

MergedNames merge_spellings(Rows& rows, Index col, const TextList& labels, bool exact) {
  std::vector<Index> uses(labels.size());
  for (Index at = col; at < rows.held.size(); at += rows.cols) {
    if (!std::isnan(rows.held[at])) ++uses[static_cast<Index>(rows.held[at])];
  }
  const auto before = [](const std::string& one, const std::string& other) { return natural_less(one, other); };
  std::map<std::string, std::vector<Index>, decltype(before)> spellings;
  for (Index label = 0; label < labels.size(); ++label) spellings[class_key(labels[label], exact)].push_back(label);

  MergedNames merged;
  std::vector<float> numbers(labels.size());
  for (const auto& [key, same] : spellings) {
    for (const Index label : same) numbers[label] = static_cast<float>(merged.names.size());
    merged.names.emplace_back(labels[*std::ranges::max_element(same, {}, [&](Index label) { return uses[label]; })]);
    if (same.size() > 1 && merged.example.empty())
      merged.example = fmt::format("{} and {}", excerpt(labels[same[0]]), excerpt(labels[same[1]]));
  }
  for (Index at = col; at < rows.held.size(); at += rows.cols) {
    if (!std::isnan(rows.held[at])) rows.held[at] = numbers[static_cast<Index>(rows.held[at])];
  }
  return merged;
}

std::optional<std::string> number_classes(SequenceSet& set, const TextList& labels, bool exact) {
  MergedNames merged = merge_spellings(set.targets, 0, labels, exact);
  set.classes = std::move(merged.names);
  if (merged.example.empty()) return std::nullopt;
  return fmt::format("{}: labels such as {} count as one class; {} keeps them apart.", set.path.filename().string(),
                     merged.example, setting::kExactLabels);
}

std::vector<int> match_classes(const std::vector<std::string>& classes, const std::vector<std::string>& known,
                               bool exact) {
  std::map<std::string, int> by_name;
  std::map<std::string, int> by_key;
  for (int number = 0; number < std::ssize(known); ++number) {
    by_name.emplace(known[number], number);
    by_key.emplace(class_key(known[number], exact), number);
  }
  for (int number = 0; number < std::ssize(known) && !exact; ++number) {
    by_key.emplace(class_key(as_it_looks(known[number]), exact), number);
  }
  std::vector<int> numbers;
  for (const std::string& name : classes) {
    const auto same = by_name.find(name);
    auto alike = by_key.find(class_key(name, exact));
    if (alike == by_key.end() && !exact) alike = by_key.find(class_key(as_it_looks(name), exact));
    numbers.push_back(same != by_name.end() ? same->second : alike != by_key.end() ? alike->second : -1);
  }
  return numbers;
}

void renumber_classes(SequenceSet& set, const std::vector<int>& numbers) {
  for (float& label : set.targets.held) {
    if (!std::isnan(label)) label = static_cast<float>(numbers[static_cast<Index>(label)]);
  }
}

}  // namespace lockstep

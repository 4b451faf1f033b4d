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

std::optional<std::string> number_classes(SequenceSet& set, const TextList& labels, bool exact) {
  std::vector<Index> uses(labels.size());
  for (const float label : set.targets.held) {
    if (!std::isnan(label)) ++uses[static_cast<Index>(label)];
  }
  const auto before = [](const std::string& one, const std::string& other) { return natural_less(one, other); };
  std::map<std::string, std::vector<Index>, decltype(before)> spellings;
  for (Index label = 0; label < labels.size(); ++label) spellings[class_key(labels[label], exact)].push_back(label);

  std::optional<std::string> note;
  std::vector<int> numbers(labels.size());
  for (const auto& [key, same] : spellings) {
    for (const Index label : same) numbers[label] = static_cast<int>(set.classes.size());
    set.classes.emplace_back(labels[*std::ranges::max_element(same, {}, [&](Index label) { return uses[label]; })]);
    if (same.size() == 1 || note) continue;
    note = fmt::format("{}: labels such as {} and {} count as one class; {} keeps them apart.",
                       set.path.filename().string(), excerpt(labels[same[0]]), excerpt(labels[same[1]]),
                       setting::kExactLabels);
  }
  renumber_classes(set, numbers);
  return note;
}

std::vector<int> match_classes(const std::vector<std::string>& classes, const std::vector<std::string>& known,
                               bool exact) {
  std::map<std::string, int> by_name;
  std::map<std::string, int> by_key;
  for (int number = 0; number < std::ssize(known); ++number) {
    by_name.emplace(known[number], number);
    by_key.emplace(class_key(known[number], exact), number);
  }
  std::vector<int> numbers;
  for (const std::string& name : classes) {
    const auto same = by_name.find(name);
    const auto alike = by_key.find(class_key(name, exact));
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

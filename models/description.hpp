// Reads the entries of a saved model's description. One that is missing or out of range is an InputError.
#pragma once

#include "engine/data/text/words.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/layers/model.hpp"
#include "models/widths.hpp"

namespace lockstep {

inline std::string entry_in(const ModelDescription& description, const std::string& key) {
  return description.contains(key) ? description.at(key) : "";
}

inline InputError damaged_entry(const ModelDescription& description, const std::string& key) {
  return InputError{fmt::format("it is damaged: its {} is {}", key, excerpt(entry_in(description, key)))};
}

inline Index size_in(const ModelDescription& description, const std::string& key, Index most) {
  const Index size = parse_number<Index>(entry_in(description, key)).value_or(0);
  if (size < 1 || size > most) throw damaged_entry(description, key);
  return size;
}

inline std::vector<Index> widths_in(const ModelDescription& description, const std::string& key) {
  return parse_widths("the model's " + key, entry_in(description, key));
}

template <class Choice, std::size_t Count>
Choice choice_in(const ModelDescription& description, const std::string& key,
                 const std::array<Choice, Count>& choices) {
  for (const Choice choice : choices) {
    if (entry_in(description, key) == name_of(choice)) return choice;
  }
  throw damaged_entry(description, key);
}

}  // namespace lockstep

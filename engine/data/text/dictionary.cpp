#include "engine/data/text/dictionary.hpp"

namespace lockstep {

std::size_t Dictionary::slot_of(std::string_view text) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(text)&mask;
  while (slots_[slot] != kFree && texts_[slots_[slot]] != text) slot = (slot + 1) & mask;
  return slot;
}

std::optional<std::uint32_t> Dictionary::find(std::string_view text) const {
  const std::uint32_t number = slots_[slot_of(text)];
  return number == kFree ? std::nullopt : std::optional(number);
}

std::uint32_t Dictionary::number_of(std::string_view text) {
  if (last_ != kFree && texts_[last_] == text) return last_;
  std::uint32_t& slot = slots_[slot_of(text)];
  if (slot != kFree) return last_ = slot;

  last_ = slot = static_cast<std::uint32_t>(texts_.size());
  texts_.push_back(text);
  if (2 * texts_.size() > std::ssize(slots_)) {
    slots_.assign(2 * slots_.size(), kFree);
    for (std::uint32_t number = 0; number <= last_; ++number) slots_[slot_of(texts_[number])] = number;
  }
  return last_;
}

}  // namespace lockstep

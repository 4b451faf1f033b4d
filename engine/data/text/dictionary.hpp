// Many short texts in little memory: a table may have an id or a time stamp for every row.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/data/growing_array.hpp"

namespace lockstep {

class TextList {
 public:
  void push_back(std::string_view text) {
    characters_.append(text);
    ends_.push_back(characters_.size());
  }
  Index size() const { return ends_.size(); }
  std::string_view operator[](Index at) const {
    return {characters_.begin() + (at == 0 ? 0 : ends_[at - 1]), characters_.begin() + ends_[at]};
  }

 private:
  GrowingArray<char> characters_;
  GrowingArray<Index> ends_;
};

// Numbers different texts from 0, in the order they first come.
class Dictionary {
 public:
  std::uint32_t number_of(std::string_view text);
  std::optional<std::uint32_t> find(std::string_view text) const;
  const TextList& texts() const& { return texts_; }
  TextList texts() && { return std::move(texts_); }

 private:
  static constexpr std::uint32_t kFree = UINT32_MAX;

  std::size_t slot_of(std::string_view text) const;

  TextList texts_;
  std::vector<std::uint32_t> slots_ = std::vector<std::uint32_t>(16, kFree);  // open addressing; at most half full
  std::uint32_t last_ = kFree;                                                // the next text is most often the same
};

}  // namespace lockstep

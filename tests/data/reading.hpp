// What the tests of the readers share.
#pragma once

#include <gmock/gmock.h>

#include "engine/data/read/data_file.hpp"
#include "kernels/runtime/random.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {

// "a[1 4,2 5]=up b[3 6]=down": each sequence's id, its steps, and its target or those of its steps.
std::string shown(const SequenceSet& set);

// Of UTF-8 with no character beyond U+07FF.
std::string as_utf16(std::string_view text, bool big_endian);

// Seeded choices, one after the other.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : key_(RandomKey().child(seed)) {}
  int below(std::size_t count) { return static_cast<int>(key_.child(throws_++).below(count)); }
  bool one_in(int count) { return below(count) == 0; }
  std::string among(const std::vector<std::string>& texts) { return texts[below(texts.size())]; }

 private:
  RandomKey key_;
  std::uint64_t throws_ = 0;
};

// Gives `trial` damaged copies of the files, with random flags, and expects it to accept some and to reject some.
void try_damaged(const std::vector<std::string>& files, int count,
                 const std::function<bool(std::string_view, unsigned)>& trial);

}  // namespace lockstep::testing

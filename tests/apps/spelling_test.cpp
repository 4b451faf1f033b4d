#include "apps/cli/spelling.hpp"

#include <gtest/gtest.h>

namespace lockstep::testing {
namespace {

TEST(Spelling, SettingsBecomeFlags) {
  EXPECT_EQ(spell_settings(fmt::format("{0} or {1}, then {0}.", setting::kChannelsFirst, setting::kShmSize)),
            "--channels-first or --shm-size, then --channels-first.");
}

TEST(Spelling, BracketsFromAFileStayAsTheyAre) {
  for (const std::string name : {"⟨v⟩", "⟨p²⟩ and ⟨batch size⟩", "⟨⟩", "a⟨b", "a⟩b"}) {
    EXPECT_EQ(spell_settings(fmt::format("column {} is empty; pass {} drop", name, setting::kMissing)),
              "column " + name + " is empty; pass --missing drop");
  }
}

}  // namespace
}  // namespace lockstep::testing

// A message can refer to any constant of setting.hpp, and a program shows it as a flag. So each must be a real flag.
#include <gmock/gmock.h>

#include <fstream>
#include <iterator>
#include <set>
#include <sstream>
#include <string>

#include "tests/support/locations.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

// C++ cannot list the constants of a namespace, so they are read from the header.
std::set<std::string> flags_of_own_settings() {
  std::set<std::string> flags;
  std::ifstream header(source_folder() / "kernels/runtime/setting.hpp");
  for (std::string line; std::getline(header, line) && !line.starts_with("// Settings of other programs");) {
    if (!line.starts_with("inline constexpr Setting ")) continue;
    const std::size_t begin = line.find('"') + 1;
    flags.insert("--" + line.substr(begin, line.find('"', begin) - begin));
  }
  return flags;
}

// The flags that begin a line of the help, and the hidden ones that it documents as "(cure: --shard)".
void add_listed_flags(const std::string& help, std::set<std::string>& flags) {
  std::istringstream lines(help);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string previous;
    for (std::string word; words >> word; previous = word) {
      if (previous.empty() || previous == "(cure:") flags.insert(word.substr(0, word.find(')')));
    }
  }
}

using SettingNames = ProgramTest;

TEST_F(SettingNames, AreFlagsThatSomeProgramLists) {
  std::set<std::string> listed;
  for (const std::string program : {"train_lstm", "train_mlp", "train_conv", "train_attention", "lockstep predict",
                                    "lockstep bench", "lockstep explain", "lockstep forecast"}) {
    const Outcome help = run(program + " --help");
    ASSERT_EQ(help.status, 0) << program << ": " << help.err;
    add_listed_flags(help.out, listed);
  }
  const std::set<std::string> flags = flags_of_own_settings();
  ASSERT_THAT(flags, ::testing::IsSupersetOf({"--batch", "--shard"}));
  for (const std::string& flag : flags) EXPECT_TRUE(listed.contains(flag)) << "no program's help lists " << flag;
}

}  // namespace
}  // namespace lockstep::testing

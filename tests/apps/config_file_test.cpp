#include "apps/cli/config_file.hpp"

#include <gmock/gmock.h>

#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ConfigFile : public ::testing::Test {
 protected:
  ConfigFile() : flags_("", "", "") {
    for (const char* name : {"--hidden", "--steps", "--epochs", "--train", "--quantiles", "--out"})
      flags_.add(name, "", "", [](const std::string&) {});
    flags_.repeated("--missing-value", values_, "", "");
    for (const char* name : {"--no-shuffle", "--overwrite"})
      flags_.toggle(
          name, [] {}, "");
  }

  // The words that the file adds to these.
  Arguments words_of(const std::string& text, Arguments given = {}) const {
    given.insert(given.end(), {"--config", folder_.write("flags.toml", text).string()});
    Arguments words;
    for (const GivenFlag& flag : flags_in(take_config_entries(given), flags_)) flag.append_to(words);
    return words;
  }

  TemporaryFolder folder_;
  Flags flags_;
  std::vector<std::string> values_;
};

TEST_F(ConfigFile, GivesTheSameFlagsHoweverItIsSaved) {
  const std::string plain =
      "hidden = 32\nno-shuffle = true\nquantiles = [0.1, 0.9]\nmissing-value = [\"#N/A\", \"a, b\"]\n";
  std::string wide = "\xff\xfe";
  for (const char letter : plain) wide += {letter, '\0'};
  for (const std::string& text :
       {plain, wide,
        std::string("\xef\xbb\xbf# mine\r\n[model]\r\nHidden=32 # small\r\nno_shuffle = true\r\noverwrite = false\r\n"
                    "quantiles = '0.1,0.9'\r\nmissing_value = [\r\n  '#N/A', # Excel's\r\n  \"a, b\",\r\n]")}) {
    EXPECT_THAT(words_of(text), ElementsAre("--hidden", "32", "--no-shuffle", "--quantiles", "0.1,0.9",
                                            "--missing-value", "#N/A", "--missing-value", "a, b"));
  }
}

TEST_F(ConfigFile, NumbersAndDatesNeedNoQuotes) {
  EXPECT_THAT(words_of("missing-value = [-999, 1_000, 2.5e-1, 2024-03-01]"),
              ElementsAre("--missing-value", "-999", "--missing-value", "1000", "--missing-value", "0.25",
                          "--missing-value", "2024-03-01"));
}

TEST_F(ConfigFile, PathsBeginAtItsOwnFolder) {
  EXPECT_THAT(words_of("train = 'my data/#1.csv'\nout = \"/runs/a\""),
              ElementsAre("--train", (folder_.path() / "my data/#1.csv").string(), "--out", "/runs/a"));
}

TEST_F(ConfigFile, TheCommandLineTakesThePlaceOfWhatAnswersTheSameQuestion) {
  EXPECT_THAT(words_of("epochs = 3\nhidden = 8\nmissing-value = [1, 2]\nout = 'a'\noverwrite = true",
                       {"--steps", "9", "--missing-value=3", "--out", "b"}),
              ElementsAre("--hidden", "8"));
  EXPECT_THAT(words_of("hidden = 8", {"--config", folder_.write("first.toml", "hidden = 4\nsteps = 2").string()}),
              ElementsAre("--steps", "2", "--hidden", "8"));
}

TEST_F(ConfigFile, WhatARunSavesReadsBackUnchanged) {
  for (const std::string value :
       {"007", "-999", "1e3", "#N/A", "a = b", "it's", "5\" rain", "C:\\new", "end\\", "[m/s]", " padded ", "a,b",
        "true", "é", "0.50", "1e-05", "two\nlines", "both ' and \""}) {
    const GivenFlag flag{"--missing-value", value};
    EXPECT_THAT(words_of(config_lines({flag})), ElementsAre(flag.name, value));
    EXPECT_THAT(words_of(config_lines({flag, flag})), ElementsAre(flag.name, value, flag.name, value));
  }
}

TEST_F(ConfigFile, AMistakeIsNamedWithItsLine) {
  for (const auto& [text, cause] : {std::pair{"\nhiden = 3", "flags.toml:2: \"hiden\" is an unknown key"},
                                    {"hidden = 3\n[model]\nHidden = 4", "flags.toml:3: \"hidden\" is already set"},
                                    {"steps = 1\nhidden: 3", "flags.toml:2: this is not TOML"},
                                    {"# nothing\n", "sets nothing"},
                                    {"train = load.csv", "train = 'load.csv'"},
                                    {"quantiles = [[0.1]]", "only texts and numbers"},
                                    {"no-shuffle = 'maybe'", "must be true or false"},
                                    {"config = 'other.toml'", "only on the command line"}}) {
    EXPECT_THAT(input_error_of([&, text = text] { words_of(text); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace lockstep::testing

// The fixture of the tests that read tables.
#pragma once

#include "engine/data/prepare/recipe.hpp"
#include "tests/data/reading.hpp"

namespace lockstep::testing {

class TableReading : public ::testing::Test {
 protected:
  std::filesystem::path write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    std::filesystem::remove(folder_.path() / name);
    return folder_.write(name, text);
  }
  DataFile read(const std::string& text) const { return read_data_file(write("t.csv", text), options_); }
  // Both give what is read, or else the error.
  std::string contents_of(const std::filesystem::path& path) const {
    try {
      return shown(read_data_file(folder_.path() / path, options_).set);
    } catch (const InputError& error) {
      return error.what();
    }
  }
  std::string contents(const std::string& text) const { return contents_of(write("t.csv", text)); }
  void expect_contents(const std::vector<std::string>& texts, const std::string& expected) const {
    for (const std::string& text : texts) EXPECT_EQ(contents(text), expected) << text;
  }
  void expect_input_errors(const std::vector<std::pair<std::string, const char*>>& files) const {
    for (const auto& file : files)
      EXPECT_THAT(input_error_of([&] { read(file.first); }), ::testing::HasSubstr(file.second));
  }
  // From now on, reads as a prediction does: with only what the model's file remembers.
  void remember(const DataFile& training) {
    options_.training_columns = rules_from_text(rules_to_text({.columns = training.columns})).columns;
    options_.table = {};
    options_.targets = TargetUse::optional;
  }

  TemporaryFolder folder_;
  ReadOptions options_{.table = {.id = {"id"}, .time = {"time"}, .target = {"y"}}};
};

inline auto has_note(const std::string& words) {
  return ::testing::Field(&DataFile::notes, ::testing::Contains(::testing::HasSubstr(words)));
}

}  // namespace lockstep::testing

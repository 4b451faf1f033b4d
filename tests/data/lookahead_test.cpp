#include "engine/data/read/table/lookahead.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "kernels/runtime/random.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;

TEST(TakingNumbers, ItTakesEveryPlainSpellingAndStopsAtTheFirstOther) {
  for (const std::string other : {"--1", "-", "1-", "1x", "1e39", "-inf", "nan", ""}) {
    const std::string line = fmt::format("-0,1.5,-2e1,-.5, 3 ,\"4\",5.,{},6\n", other);
    Cells cells({line.data(), line.size() - 1}, {});
    std::array<float, 9> values{};
    EXPECT_EQ(cells.take_numbers('.', values), 7) << other;
    EXPECT_THAT(values, ElementsAre(0, 1.5, -20, -0.5, 3, 4, 5, 0, 0));
    EXPECT_TRUE(std::signbit(values[0]));
    EXPECT_EQ(cells.take(), other);
    EXPECT_EQ(cells.take_numbers('.', values), 1);
    EXPECT_TRUE(cells.done());
  }
}

// Each cell's number or text, as a scanner gets them that takes columns 1 to 3, 5 and 6 as numbers.
std::vector<std::string> cells_of(const std::filesystem::path& path, Dialect dialect, int threads) {
  const std::vector<Index> widths{0, 3, 2, 1, 0, 2, 1};
  TextLines lines(path);
  NumberLookahead lookahead(lines, dialect, widths, threads);
  std::vector<std::string> taken;
  while (std::optional<std::string_view> row = lines.next()) {
    while (row && ends_within_quotes(*row, dialect)) row = lines.extend();
    Cells cells(row.value_or("\n"), dialect);
    for (Index column = 0; column < std::ssize(widths);) {
      std::array<float, 3> values{};
      const Index count = lookahead.take_numbers(cells, column, '.', std::span(values).first(widths[column]));
      for (Index i = 0; i < count; ++i) taken.push_back(fmt::format("number {}", values.at(i)));
      if (count == 0) taken.emplace_back(cells.take());
      column += std::max<Index>(count, 1);
    }
    lookahead.refill('.');
  }
  return taken;
}

TEST(NumberLookahead, SeveralThreadsGiveTheCellsThatOneDoes) {
  constexpr Index kRows = 40'000;  // enough for several refills
  const TemporaryFolder folder;
  for (const char separator : {',', ' '}) {
    const std::array<std::string, 5> odd{"NA", "\"7\"", "1e3", fmt::format("\"a\n1{0}2{0}3{0}4\nb\"", separator), "-"};
    std::string text;
    for (Index cell = 0; cell < 7 * kRows; ++cell) {
      const std::uint64_t draw = RandomKey().child(cell).below(100'000);
      text += draw % 200 < odd.size() ? odd.at(draw % 200)
                                      : fmt::format("{}.{}", static_cast<Index>(draw) - 50'000, cell % 97);
      text += cell % 7 < 6 ? std::string(1, separator) : cell % 100 == 0 ? "\r\n\r\n" : "\n";
    }
    const std::filesystem::path path = folder.write("table", text);
    const std::vector<std::string> alone = cells_of(path, {.separator = separator}, 1);
    EXPECT_EQ(std::ssize(alone), 7 * kRows);
    EXPECT_TRUE(cells_of(path, {.separator = separator}, 4) == alone) << separator;
  }
}

}  // namespace
}  // namespace lockstep::testing

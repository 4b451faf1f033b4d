#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/data/limits.hpp"
#include "engine/io/files.hpp"
#include "tests/data/reader_trials.hpp"
#include "tests/data/table_reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Table = TableReading;

TEST_F(Table, ASpreadsheetsExportIsThePlainFile) {
  const DataFile saved = read(read_file(fixture("tables/spreadsheet.csv")));
  EXPECT_EQ(shown(saved.set), "pump 1[1200.5 -3.25,1180 -2,990.25 0.125]=0.5,1.5,2.5 pump 2[1500 7,1410.75 8.5]=4,5.5");
  EXPECT_EQ(shown(saved.set), contents(read_file(fixture("tables/plain.csv"))));
  EXPECT_THAT(saved.details,
              ElementsAre("id: ID; time: Time; target: Y; inputs: Speed, Heat; ignored: Note",
                          "Windows-1252, semicolons, decimal commas, header on line 3, interleaved ids"));
  EXPECT_THAT(saved.notes, ElementsAre(HasSubstr("ignored Note (text)"),
                                       HasSubstr("t.csv:4: skipped, as a row of units"), HasSubstr("is read as 1500")));
}

TEST_F(Table, WhatOtherProgramsWriteAroundTheDataIsPassedOver) {
  expect_contents(
      {"sep=;\nid;time;x;y\na;1;5;7\na;2;6;7\n", ",id,time,x,y\n0,a,1,5,7\n1,a,2,6,7\n",
       "\"id\" \"time\" \"x\" \"y\"\n\"1\" \"a\" 1 5 7\n\"2\" \"a\" 2 6 7\n",
       "# logger 3\n# id time x y\na 1 5 7\n# paused\na 2 6 7\n", "id,time,x,y\na,1,5,7\nid,time,x,y\na,2,6,7\n",
       "id,time,x,y\na,1,5,7\na,2,6,7\nTotal,,11,14\n", "id,time,x,y\na,1,5,7\na,2,6,7\n\nExported on Monday\n",
       "| id | time | x | y |\n|---|---|---|---|\n| a | 1 | 5 | 7 |\n| a | 2 | 6 | 7 |\n",
       "id,time,x,y,log\na,1,5,7,code 40412 at 51200 rpm\na,2,6,7,code 40413 at 51300 rpm\n",
       "id,time,x,y\na,1,5,\na,2,6,7\n", "id,time,x,y\na,2,6,7\na,1,5,7"},
      "a[5,6]=7");
}

TEST_F(Table, NumbersAreReadAsPeopleWriteThem) {
  for (const char* cell : {"-1234.5", "\"-1,234.5\"", "\"-1.234,5\"", "-1 234.5", "\u22121234.5", "(1234.5)",
                           "-\uff11\uff12\uff13\uff14\uff0e\uff15", "-1.2345E+03", "-1.2345D+03", "-$1234.5",
                           "-123450%", " -1234.50000000000000000000001 "}) {
    EXPECT_EQ(contents(fmt::format("id,time,x,y\na,1,{},7\n", cell)), "a[-1234.5]=7") << cell;
  }
  EXPECT_EQ(contents("id,time,x,y\na,1,TRUE,7\na,2,no,7\n"), "a[1,0]=7");
}

TEST_F(Table, NumbersAreRoundedToTheNearestFloat) {
  Dice dice(0);
  std::string text = "id,time,u,v,w,y";
  std::vector<float> expected;
  for (int cell = 0; cell < 30000; ++cell) {
    std::string number = dice.among({"", "-"});
    for (int left = 1 + dice.below(dice.one_in(2) ? 4 : 12); left > 0; --left)
      number += static_cast<char>('0' + dice.below(10));
    number += '.';
    for (int left = dice.below(dice.one_in(2) ? 6 : 18); left > 0; --left)
      number += static_cast<char>('0' + dice.below(10));
    number += dice.among({"", "", "e-7", "E+012"});
    expected.push_back(static_cast<float>(std::stod(number)));
    text += (cell % 3 == 0 ? "\na,1," : ",") + number + (cell % 3 == 2 ? ",7" : "");
  }
  EXPECT_TRUE(std::ranges::equal(read(text).set.inputs.held, expected));
}

TEST_F(Table, DatesPutRowsInOrder) {
  const std::vector<std::array<const char*, 3>> rising{
      {"9", "10", "11.5"},
      {"2023-12-31", "2024-01-02", "2024-02-01"},
      {"2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z", "2024-01-01T08:00:00.25Z"},
      {"02/01/2024", "13/01/2024", "01/02/2024"},
      {"1/2/2024 12:30 AM", "1/2/2024 12:10 PM", "1/13/2024 1:00 AM"},
      {"02.01.2024", "01.02.2024", "01.01.2025"},
      {"2024-10-27 02:30:00 CEST", "2024-10-27 02:10:00 CET", "2024-10-27 02:30:00 CET"},
      {"31 Jan 2024", "1 Feb 2024", "2 April 2024"}};
  for (const auto& [first, second, third] : rising) {
    EXPECT_EQ(contents(fmt::format("id,time,x,y\na,{},3,7\na,{},1,7\na,{},2,7\n", third, first, second)), "a[1,2,3]=7");
  }
  EXPECT_EQ(contents("id,time,x,y\na,1 days 00:00:01,2,7\na,0 days 10:00:00,1,7\n"), "a[1,2]=7");
  options_.table.time = {"day,clock"};
  EXPECT_EQ(contents("id,day,clock,x,y\na,2024-01-02,00:10,2,7\na,2024-01-01,23:50,1,7\n"), "a[1,2]=7");
}

TEST_F(Table, ANumberThatOnlyTheOthersShowToBeThousandsGetsANote) {
  const std::string mixed = "id;time;x;y\na;1;0.5;2,921\n";
  EXPECT_THAT(read(mixed), has_note(R"("2,921" in column "y" is read as 2921)"));
  EXPECT_THAT(read("id;time;x;y\na;1;0,5;2.921\n"), has_note("is read as 2921"));
  EXPECT_THAT(read("id;time;x;y\na;1;0.5;2,921.5\n").notes, ::testing::IsEmpty());
  options_.table.decimal = '.';
  EXPECT_THAT(read(mixed).notes, ::testing::IsEmpty());
}

TEST_F(Table, WhatIsAmbiguousNamesTheFlagThatSettlesIt) {
  const std::string thousands = "id\ttime\tx\ty\na\t1\t1,234\t7\n";
  const std::string dates = "id,time,x,y\na,02/02/2024,1,7\na,01/03/2024,2,7\na,03/01/2024,3,7\na,02/02/2023,4,7\n";
  expect_input_errors({{thousands, "t.csv:2: column \"x\" holds \"1,234\", in which the comma could mark decimals"},
                       {dates, "pass ⟨dates⟩ dmy or ⟨dates⟩ mdy"},
                       {"id,time,x,y\na,23:50,1,7\na,23:55,1,7\na,00:05,1,7\n", "may have passed midnight"},
                       {"id,time,x,y\na,1,1,7\na,2,1,7\na,1,1,7\n", "has the time of line 2"}});
  options_.table.decimal = ',';
  EXPECT_EQ(contents(thousands), "a[1.234]=7");
  options_.table.decimal = '.';
  EXPECT_EQ(contents(thousands), "a[1234]=7");
  options_.table.dates = DateOrder::day_first;
  EXPECT_EQ(contents(dates), "a[4,3,1,2]=7");
  options_.table.dates = DateOrder::month_first;
  EXPECT_EQ(contents(dates), "a[4,2,1,3]=7");
}

TEST_F(Table, AFaultIsNamedByFileLineAndColumn) {
  const std::string start = "id,time,x,y\na,1,5,7\n\n";
  expect_input_errors(
      {{start + "a,2,,7\n", "t.csv:4: column \"x\" is empty; fill it in, or pass ⟨missing⟩ drop, previous"},
       {start + "a,2,N/A,7\n", "t.csv:4: column \"x\" holds \"N/A\"; fill it in"},
       {start + "a,2,5 kg,7\n", "t.csv:4: column \"x\" holds \"5 kg\", which is not a number"},
       {start + "a,2,--5,7\n", "which is not a number"},
       {start + "a,2,-inf,7\n", "holds \"-inf\"; fill it in"},
       {start + "a,2,1e999,7\n", "which is not a number"},
       {start + "a,2,1e39,7\n", "beyond the range of fp32"},
       {start + "a,2,5,\na,3,5,8\n", "t.csv:4: column \"y\" is empty"},
       {start + "a,2,5,seven\n", "pass ⟨task⟩ classify"},
       {start + ",2,5,7\n", "t.csv:4: column \"id\" is empty"},
       {start + "a,soon,5,7\n", "t.csv:4: column \"time\" holds \"soon\""},
       {start + "a,2,5,7\na,3,5\n", "t.csv:5: this row has 3 cells, but the table has 4 columns"},
       {start + "a,2,5,7\na,3,5,5,7\n", "t.csv:5: this row has 5 cells"},
       {start + "a,2,\"5,7\n", "t.csv:4: a quote opens here"},
       {"id,time,x,z\na,1,5,7\n", "\"y\", which is not there; its columns are id, time, x, z"},
       {"id,time,y,y\na,1,5,7\n", "columns 3 and 4 are both called \"y\""},
       {"id,time,y\na,1,7\n", "no column of numbers is left"},
       {"id,time,x,y\n1,1,5,7\n1.0,2,5,7\n", "has both 1 and 1.0"},
       {"", "the file is empty"},
       {"id,time,x,y\n", "found no row of numbers"},
       {std::string("PK\3\4\24\0\6\0", 8), "save it as CSV"}});
}

TEST_F(Table, PastALimitItIsRejected) {
  std::string wide = "id,time,y";
  for (Index col = 0; col < kMostColumns; ++col) wide += ",1";
  expect_input_errors({{wide + "\n" + wide + "\n", "over the limit of 65536 columns"},
                       {std::string(kLongestLine + 1, '1'), "t.csv:1: this line is over the limit of 64 MiB"}});
}

TEST_F(Table, EachMissingPolicyRepairsAsItSays) {
  const std::string text = "id,time,x,y\na,1,,7\nb,1,9,8\na,2,5,7\na,4,6,7\na,3,NaN,7\nc,1,3,\n";
  options_.missing = MissingPolicy::drop;
  EXPECT_EQ(contents(text), "a[5,6]=7 b[9]=8");
  options_.missing = MissingPolicy::previous;
  EXPECT_EQ(contents(text), "a[5,5,5,6]=7 b[9]=8");
  EXPECT_EQ(contents("id,time,x,y\na,1,5,7\n,2,6,7\nb,1,9,8\n"), "a[5,6]=7 b[9]=8") << "ids in merged cells";
  options_.missing = MissingPolicy::zero;
  EXPECT_EQ(contents(text), "a[0,5,0,6]=7 b[9]=8");
  EXPECT_EQ(contents("id,time,x,y\na,1,5,1\na,2,6,\na,3,7,3\n"), "a[5,7]=1,3") << "a target is never made up";
}

TEST_F(Table, TargetsMayBeSeveralOrClasses) {
  const std::string text = "id,time,x,y\na,1,5,Walk\nb,1,6,run\nc,1,7,walk\nd,1,8,walk\n";
  EXPECT_EQ(contents(text), "a[5]=walk b[6]=run c[7]=walk d[8]=walk");
  EXPECT_THAT(read(text).notes, Contains(HasSubstr("⟨exact-labels⟩")));
  options_.exact_labels = true;
  EXPECT_THAT(read(text).set.classes, ElementsAre("Walk", "run", "walk"));

  const std::string numbers = "id,time,x,y,z\na,1,5,10,1\nb,1,6,9,2\n";
  EXPECT_EQ(read(numbers).set.task, Task::regress);
  options_.task = Task::classify;
  EXPECT_THAT(read(numbers).set.classes, ElementsAre("9", "10"));
  options_ = {.table = {.id = {"id"}, .target = {"z", "4"}, .drop = {"TIME"}}};
  EXPECT_EQ(contents(numbers), "a[5]=1 10 b[6]=2 9");
}

TEST_F(Table, ASecondTableIsMatchedByName) {
  options_ = {.training_columns = read("id,time,u,v,y\na,1,5,6,7\n").columns, .targets = TargetUse::optional};
  expect_contents({"V;extra;Time;U;ID\n6;0;1;5;a\n", "a,1,5,6\n"}, "a[5 6]");
  EXPECT_THAT(contents("id,time,u,w\na,1,5,6\n"),
              AllOf(HasSubstr("lacks the column \"v\""), HasSubstr("id, time, u, w")));
}

TEST_F(Table, APieceOfTheFileMayEndAnywhere) {
  std::string text = "id,time,x,y\r\n";
  for (int row = 0; row < 12000; ++row) text += fmt::format("\"\u00e9\r\n{}\",{},{}.5,1\r\n", row % 7, row, row);
  const std::string expected = contents(text);
  EXPECT_THAT(expected, ::testing::EndsWith(",11990.5,11997.5]=1"));
  for (int shift = 1; shift < 24; ++shift) EXPECT_TRUE(contents(std::string(shift, '\n') + text) == expected) << shift;
  EXPECT_TRUE(contents(as_utf16(text, false)) == expected);
}

// A detector that goes by letter frequencies takes several of these for other encodings.
TEST_F(Table, OneAccentedLetterIsReadInEachEncoding) {
  const std::vector<std::pair<std::string, std::string>> ids{{"a\xf1o", "a\u00f1o"},       {"\xb5m", "\u00b5m"},
                                                             {"m\xb2", "m\u00b2"},         {"na\xefve", "na\u00efve"},
                                                             {"Z\xfcrich", "Z\u00fcrich"}, {"caf\xe9", "caf\u00e9"}};
  const auto table = [](const std::string& id) { return "id,time,x,y\n" + id + ",1,5,7\n"; };
  for (const auto& [windows, utf8] : ids) {
    const std::string without_mark = as_utf16(table(utf8), false).substr(2);
    expect_contents({table(windows), table(utf8), without_mark}, utf8 + "[5]=7");
  }
}

// ICU's detector looks for Latin letters in the first 15 characters, and takes both files for UTF-8.
TEST_F(Table, Utf16WithoutAMarkMayBeginWithAnotherScript) {
  const std::string text =
      "\t\u0442\u0435\u043c\u043f\u0435\u0440\u0430\u0442\u0443\u0440\u0430\u043c\u0430\u0441\u043b\u0430\tid\ttime\ty"
      "\n0\t5\ta\t1\t7\n";
  expect_contents({as_utf16(text, false).substr(2), as_utf16(text, true).substr(2)}, "a[5]=7");
}

TEST_F(Table, SpellingsOfAClassAreMergedAndKeepTheirOrder) {
  std::string text = "id,time,x,y\n";
  int id = 0;
  for (const char* label : {"\u010daj", "\u00c9t\u00e9", "e\u0301te\u0301", "\u0414\u0430", "\u0434\u0430", "\uff3aoo",
                            "zoo", "m\u00b2", "m2"})
    text += fmt::format("{},1,5,{}\n", ++id, label);
  EXPECT_THAT(read(text).set.classes,
              ElementsAre("\u00c9t\u00e9", "m2", "m\u00b2", "\uff3aoo", "\u010daj", "\u0414\u0430"));
}

// A random table, saved in a random way.
class SavedTable {
 public:
  explicit SavedTable(int seed) : dice_(seed) {
    lines_.push_back(dice_.one_in(3) ? dice_.among({"Test rig 4", "Export of 2024-03-01", "# made by hand"}) : "");
    if (has_header_) {
      std::vector<std::string> names{"id", "Time", "Y"};
      for (int col = 0; col < channels_; ++col) names.push_back(fmt::format("t\u00e9{}", col));
      add_row(names);
    }
    std::vector<std::vector<std::string>> rows;
    for (int id = 0, ids = 1 + dice_.below(4); id < ids; ++id) add_sequence(id, rows);
    if (dice_.one_in(2)) std::ranges::stable_sort(rows, {}, [](const auto& row) { return row[1]; });
    for (const auto& row : rows) add_row(row);
  }

  TableOptions flags() const {
    return has_header_ ? TableOptions{{"ID"}, {"time"}, {"y"}} : TableOptions{{"1"}, {"2"}, {"3"}};
  }
  std::string expected() const { return fmt::to_string(fmt::join(expected_, " ")); }
  std::string bytes() {
    const std::string end = dice_.among({"\n", "\r\n", "\r"});
    std::string text = fmt::format("{}{}", fmt::join(lines_, end), dice_.one_in(2) ? end : "");
    const int encoding = dice_.below(5);
    for (std::size_t at = 0; encoding == 0 && (at = text.find("\u00e9")) != std::string::npos;)
      text.replace(at, 2, "\xe9");
    return encoding == 1 ? "\xef\xbb\xbf" + text : encoding > 2 ? as_utf16(text, encoding == 3) : text;
  }

 private:
  // Quarters are exact, and never look like thousands.
  float draw() { return static_cast<float>(dice_.below(20000) - 10000) / 4; }
  std::string written(float value) {
    std::string text = dice_.one_in(5) ? fmt::format("{:e}", value) : fmt::to_string(value);
    if (decimal_comma_) std::ranges::replace(text, '.', ',');
    return text;
  }

  void add_sequence(int number, std::vector<std::vector<std::string>>& rows) {
    const std::string id = id_prefix_ + std::to_string(number);
    const std::string target = labelled_ ? dice_.among({"walk", "run"}) : std::to_string(dice_.below(100));
    std::vector<std::string> steps;
    for (int step = 0, length = 1 + dice_.below(8); step < length; ++step) {
      rows.push_back({id, fmt::format(fmt::runtime(time_format_), 13 + step), target});
      std::vector<float> values;
      for (int col = 0; col < channels_; ++col) rows.back().push_back(written(values.emplace_back(draw())));
      steps.push_back(fmt::to_string(fmt::join(values, " ")));
    }
    expected_.push_back(fmt::format("{}[{}]={}", id, fmt::join(steps, ","), target));
  }

  void add_row(std::vector<std::string> cells) {
    for (std::string& cell : cells) {
      if (quote_all_ || cell.find(separator_[0]) != std::string::npos) cell = fmt::format("\"{}\"", cell);
    }
    lines_.push_back(fmt::format("{}{}", fmt::join(cells, separator_), trailing_ ? separator_ : ""));
    if (dice_.one_in(10)) lines_.push_back(dice_.one_in(2) ? "" : separator_ + separator_);
  }

  Dice dice_;
  std::string separator_ = dice_.among({",", ", ", ";", "\t", " ", "   ", "|"});
  std::string id_prefix_ = dice_.among({"", "00", "u", "unit ", "caf\u00e9-"});
  std::string time_format_ =
      dice_.among({"{}", "2024-01-{}", "2024-01-01 10:{}:00", "{}.01.2024", "1/{}/2024", "2024-01-01T{}:00:00Z"});
  int channels_ = 1 + dice_.below(5);
  bool has_header_ = !dice_.one_in(4);
  bool decimal_comma_ = dice_.one_in(3);
  bool quote_all_ = dice_.one_in(4);
  bool trailing_ = dice_.one_in(4);
  bool labelled_ = dice_.one_in(2);
  std::vector<std::string> lines_;
  std::vector<std::string> expected_;
};

TEST_F(Table, ARandomTableSavedInARandomWayIsReadBack) {
  for (int seed = 0, failures = 0; seed < 3000 && failures < 8; ++seed) {
    SavedTable table(seed);
    options_.table = table.flags();
    const std::string bytes = table.bytes();
    const std::string read_back = contents(bytes);
    EXPECT_EQ(read_back, table.expected()) << "seed " << seed << ":\n" << bytes;
    failures += read_back == table.expected() ? 0 : 1;
  }
}

TEST_F(Table, ADamagedFileIsRejectedOrGivesASoundSet) {
  const ReaderTrials trials;
  try_damaged({read_file(fixture("tables/plain.csv")), read_file(fixture("tables/spreadsheet.csv")),
               read_file(fixture("tables/columns.txt"))},
              3000, std::bind_front(&ReaderTrials::table, &trials));
}

}  // namespace
}  // namespace lockstep::testing

// Files that are easily misread.
#include <fmt/format.h>

#include "tests/data/table_reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using TableForms = TableReading;

TEST_F(TableForms, ALineWithTheTablesShapeIsNoComment) {
  const std::string text =
      "id,time,x,y\n#b,1,6,8\na,1,5,7\n# paused, 2, hours, at noon\n# a,2,0,7\na,3,5,7\n#b,2,6,8\n";
  EXPECT_EQ(contents(text), "#b[6,6]=8 a[5,5]=7");
  EXPECT_THAT(read(text), has_note("t.csv:2: it begins with #"));
  EXPECT_EQ(contents("id,time,x,y\n#ff00aa,1,5,7\n#ab00ff,1,6,8\n"), "#ff00aa[5]=7 #ab00ff[6]=8");
  EXPECT_EQ(contents("id,time,x,y\n#1,1,5,7\n#1,2,5,7\n# checked\n#2,1,6,8\n#2,2,6,8\n"), "#1[5,5]=7 #2[6,6]=8");
  EXPECT_EQ(contents("time,id,x,y\n1,a,5,7\n#2,a,0,7\n3,a,6,7\n"), "a[5,6]=7") << "a time cannot begin with #";
  EXPECT_THAT(contents("id,time,x,y\na,1,5,7\na,2,5,7\n#b,1,6,8\n#b,2,six,8\n"), HasSubstr("t.csv:5:"));
  options_.rules_version = 1;
  EXPECT_EQ(contents(text), "a[5,5]=7");
  options_ = {.table = {.id = {"1"}, .time = {"2"}, .target = {"4"}}};
  EXPECT_EQ(contents("#7\t1\t6\t8\na\t1\t5\t7\na\t2\t5\t7\n"), "#7[6]=8 a[5,5]=7");
}

TEST_F(TableForms, IdsThatLookTheSameAreOne) {
  for (const char* other : {"\u00e9\u00a0b", "\u00e9\u202fb", "\u00e9  b", "\u00e9 b\u200b", "e\u0301 b"}) {
    const std::string text = fmt::format("id,time,x,y\n{},2,6,7\nc,1,9,8\n\u00e9 b,1,5,7\n", other);
    EXPECT_EQ(contents(text), "\u00e9 b[5,6]=7 c[9]=8") << other;
    EXPECT_THAT(read(text), has_note("They count as one"));
  }
  options_.rules_version = 1;
  EXPECT_EQ(read("id,time,x,y\na\u00a0b,2,6,7\na b,1,5,7\n").set.sequences.size(), 2);
}

TEST_F(TableForms, PandasNumberedHeaderIsNoRow) {
  options_ = {.table = {.target = {"2"}}};
  for (const char* text :
       {"0,1\n5.5,7\n6.5,7\n7.5,7\n", "0;1\r\n5,5;7\r\n6,5;7\r\n7,5;7\r\n", ",0,1\n0,5.5,7\n1,6.5,7\n2,7.5,7\n"}) {
    options_.table.target = {text[0] == ',' ? "3" : "2"};
    EXPECT_EQ(contents(text), "1[5.5,6.5,7.5]=7") << text;
  }
  options_.table.target = {"2"};
  const std::string whole = "0,1\n50,7\n51,7\n52,7\n";
  EXPECT_EQ(contents(whole), "1[50,51,52]=7");
  EXPECT_EQ(contents("0.0,1.0\n50.0,7.0\n51.0,7.0\n52.0,7.0\n"), "1[50,51,52]=7");
  EXPECT_THAT(read(whole), has_note("⟨header⟩ 0"));
  const std::string doubtful = "0,1\n1,0\n2,1\n3,0\n";
  EXPECT_EQ(contents(doubtful), "1[0,1,2,3]=1,0,1,0");
  EXPECT_THAT(read(doubtful), has_note("⟨header⟩ 1"));
  options_.table.header_line = 0;
  EXPECT_EQ(contents(whole), "1[0,50,51,52]=1,7,7,7");
  options_ = {.table = {.target = {"2"}}, .rules_version = 1};
  EXPECT_EQ(contents(whole), "1[0,50,51,52]=1,7,7,7");
}

TEST_F(TableForms, RowsMayEndInAnotherSign) {
  options_.table = {.id = {"1"}, .time = {"2"}, .target = {"3"}};
  expect_contents({"1,1,7,0.5;\n1,2,7,1.5;\n", "1,1,7,0.5,;\r\n1,2,7,1.5 ; \r\n", "1\t1\t7\t0.5;\n1\t2\t7\t1.5;",
                   "1 1 7 0.5;\n1 2 7 1.5 ;\n", "1;1;7;\"0,5;\"\n1;2;7;\"1,5;\"\n", "1,1,7,0.5;,\n1,2,7,1.5;,\n",
                   "1;1;7;0.5,\n1;2;7;1.5,\n", "id,t,y,x\n1,1,7,\"0.5\";\n1,2,7,\"1.5\";\n"},
                  "1[0.5,1.5]=7");
  options_.table.target = {"4"};
  const std::string labelled = "1,1,5,walk;\n1,2,6,walk;\n2,1,7,walk\n";
  EXPECT_THAT(read(labelled).set.classes, ElementsAre("walk"));
  EXPECT_THAT(read(labelled), has_note("ends the rows"));
  options_.rules_version = 1;
  EXPECT_THAT(read(labelled).set.classes, ElementsAre("walk", "walk;"));
}

TEST_F(TableForms, TabsAndSpacesMayBeMixed) {
  options_ = {.table = {.target = {"y"}}};
  expect_contents({" 44.8\n 133\na b c d\tx\ty\n2000 01 01 12\t0.25\t7\n2000 01 02 12\t1.25\t7\n",
                   "a\tb\tc\td\tx\ty\n2000\t1\t1\t12\t0.25\t7\n2000 1 2 12 1.25 7\n"},
                  "1[2000 1 1 12 0.25,2000 1 2 12 1.25]=7");
  options_.table = {.id = {"1"}, .target = {"3"}};
  EXPECT_EQ(contents("Unit 7\t1200.25\t1000\nUnit 7\t1300.25\t1000\n"), "Unit 7[1200.25,1300.25]=1000");
}

TEST_F(TableForms, ACodeForNoValueIsPointedOut) {
  const auto table = [](const std::string& cell) { return "id,time,x,y\na,1,5,7\na,2," + cell + ",7\na,3,-2,7\n"; };
  for (const char* code : {"-999", "-9999", "9999.9", "-99.9", "-200", "1e+20", "65535"}) {
    options_ = {.table = {.id = {"id"}, .time = {"time"}, .target = {"y"}}};
    EXPECT_THAT(read(table(code)),
                has_note(fmt::format(
                    "of x, and counts as a value. If it means that there is none, pass ⟨missing-value⟩ {}.", code)));
    options_.table.missing_values = {code};
    EXPECT_THAT(contents(table(code)), AllOf(HasSubstr("t.csv:3: column \"x\""), HasSubstr("a missing value")));
    options_.missing = MissingPolicy::previous;
    EXPECT_EQ(contents(table(code)), "a[5,5,-2]=7");
  }
  options_.table.missing_values = {"-999", "off"};
  expect_contents({table("-999.00"), table("\"-999,0\""), table("-9.99e2"), table("OFF")}, "a[5,5,-2]=7");
  options_.table.missing_values = {};
  EXPECT_THAT(read("id,time,x,y\na,1,990,7\na,2,999,7\na,3,980,7\n").notes, IsEmpty());
  EXPECT_THAT(read("id,time,x,y\na,1,1,5000\na,2,2,-999\na,3,3,0\n"), has_note("other values of y"));
}

TEST_F(TableForms, TheIgnoredLabelIsPointedOut) {
  const std::string text = "id,time,x,y\na,1,5,0\na,2,6,-100\na,3,7,1\n";
  options_.task = Task::classify;
  EXPECT_THAT(read(text), has_note("pass ⟨missing-value⟩ -100"));
  EXPECT_THAT(read("id,time,x,y\na,1,5,-1\na,2,6,99\na,3,7,98\n").notes, IsEmpty());
  options_.table.missing_values = {"-100.0"};
  options_.masks_targets = true;
  EXPECT_EQ(contents(text), "a[5,6,7]=0,nan,1");
  EXPECT_THAT(read(text).set.classes, ElementsAre("0", "1"));
}

TEST_F(TableForms, ARowMayBeAWholeSequence) {
  const std::string text = "1\t1\t2\t3\t4\t5\t6\t7\t8\n2\t8\t7\t6\t5\t4\t3\tNaN\tNaN\n";
  options_ = {.table = {.target = {"1"}}, .task = Task::classify};
  EXPECT_EQ(contents(text), "1[1,2,3,4,5,6,7,8]=1 2[8,7,6,5,4,3]=2");
  const DataFile training = read(text);
  EXPECT_THAT(training, has_note("⟨layout⟩ row-per-step"));
  EXPECT_EQ(read("1,10,90,20,80,30,70,40,60\n2,11,91,21,81,31,71,41,61\n").set.inputs.cols, 8)
      << "channels change slowly";
  options_.missing = MissingPolicy::zero;
  options_.table.rows_are_sequences = false;
  EXPECT_EQ(read(text).set.inputs.cols, 8);
  options_.table.rows_are_sequences.reset();
  options_.rules_version = 1;
  EXPECT_EQ(read(text).set.inputs.cols, 8);
  options_.rules_version = kDataRulesVersion;
  remember(training);
  EXPECT_EQ(contents("9,8,7,6,5,4,3,2\n"), "1[9,8,7,6,5,4,3,2]");

  const std::string named = "id,t0,t1,t2,t3,y\na,1,2,3,4,7\nb,5,,7,8,9\n";
  options_ = {.table = {.id = {"id"}, .target = {"y"}}, .missing = MissingPolicy::drop};
  EXPECT_THAT(read(named), has_note("⟨layout⟩ row-per-sequence"));
  options_.table.rows_are_sequences = true;
  EXPECT_EQ(contents(named), "a[1,2,3,4]=7 b[5,7,8]=9");
  options_.missing = MissingPolicy::error;
  EXPECT_THAT(contents(named), HasSubstr("t.csv:3: this sequence has no value at step 2"));
}

TEST_F(TableForms, ABinaryFileIsNamedWithTheWayToConvertIt) {
  const std::string zero(2, '\0');
  expect_input_errors({{"PAR1\25\4" + zero, "a Parquet file; save it as CSV, with pandas.read_parquet"},
                       {"PK\3\4" + zero + "xl/workbook.xml", "(xlsx); save it as CSV"},
                       {"\x1f\x8b\b" + zero, "gzip; unpack it"}});
}

TEST_F(TableForms, AForecastHasItsTargetAsAnInputAndKeepsItsGaps) {
  EXPECT_THAT(contents("id,time,y\na,1,7\n"), HasSubstr("⟨horizon⟩"));
  options_.forecasts = true;
  EXPECT_EQ(contents("id,time,y\na,2,\na,1,7\n"), "a[7,nan]=7,nan");
  options_.table.id = {};
  EXPECT_EQ(contents("time,y\nQ1 2024,7\nQ2 2024,\n\nTotals in thousands. Source: the port\n"), "t[7,nan]=7,nan");
  options_.table.id = {"id"};
  options_.table.known = {"wind"};
  options_.table.categorical = {"wind"};
  const SequenceSet set = read("id,time,y,wind,x\na,1,7,SE,\na,2,8,NW,5\na,3,9,se,6\n").set;
  EXPECT_EQ(shown(set), "a[1 nan 7,0 5 8,1 6 9]=7,8,9");
  EXPECT_THAT(set.channels[0].categories, ElementsAre("NW", "SE"));
  EXPECT_EQ(set.channels[0].role, ChannelRole::known);
  EXPECT_EQ(set.channels[1].role, ChannelRole::observed);
  EXPECT_EQ(set.channels[2].role, ChannelRole::target);
}

TEST_F(TableForms, ATableOfCategoriesNeedsNoNumber) {
  options_.table = {.id = {"user"}, .target = {"bought"}, .categorical = {"page"}};
  EXPECT_EQ(contents("user;page;bought\nann;home;hat\nann;cart;hat\nbob;home;shoe\n"), "ann[1,0]=hat bob[1]=shoe");
}

TEST_F(TableForms, NothingIsFilledInFromLaterRowsOnRequest) {
  options_.missing = MissingPolicy::previous;
  options_.fills_from_later = false;
  options_.masks_targets = true;
  EXPECT_EQ(contents("id,time,x,y\na,1,,1\na,2,5,\na,3,,3\na,4,6,4\nb,1,5,\n"), "a[5,5,6]=nan,3,4");
}

}  // namespace
}  // namespace lockstep::testing

#include "tests/data/table_reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SeveralFiles : public TableReading {
 protected:
  SeveralFiles() {
    options_.table.id = {};
    write("sites/010.csv", "time,x,y\n2,6,7\n1,5,7\n");
    write("sites/9.tsv", "Y\tTime\tX\r\n8\t1\t0,5\r\n");
  }
  DataFile read_folder() const { return read_data_file(folder_.path() / "sites", options_); }
  std::string with_static(const std::string& text) {
    options_.table.static_file = write("static.txt", text);
    return contents_of("sites");
  }
};

TEST_F(SeveralFiles, EachFileOfAFolderIsAnId) {
  for (const char* name : {"README.md", ".DS_Store", "._9.tsv", "~$010.csv", "plot.png", "notes.txt", "old/1.csv"})
    write(std::string("sites/") + name, "Measured by hand");
  EXPECT_EQ(contents_of("sites"), "9[0.5]=8 010[5,6]=7");
  EXPECT_THAT(read_folder(), has_note("passed over notes.txt, old/, plot.png"));
  remember(read_folder());
  EXPECT_EQ(contents("time,x\n1,4\n"), "t[4]");
}

TEST_F(SeveralFiles, AllThatAreNamedCountAndInTheReleaseTheLast) {
  options_.further_files = {folder_.path() / "sites/9.tsv"};
  EXPECT_EQ(contents_of("sites/010.csv"), "010[5,6]=7 9[0.5]=8");
  EXPECT_THAT(read_data_file(folder_.path() / "sites/010.csv", options_), has_note("not only the last"));
  EXPECT_EQ(contents_of("sites"), "9[0.5]=8 010[5,6]=7") << "a file is read once";
  options_.rules_version = 1;
  EXPECT_EQ(contents_of("sites/010.csv"), "1[0.5]=8");
}

TEST_F(SeveralFiles, AnIdColumnJoinsRowsAcrossFiles) {
  options_.table.id = {"id"};
  options_.further_files = {write("june.csv", "id,time,x,y\nb,1,9,8\na,1,5,7\n")};
  EXPECT_EQ(contents("id,time,x,y\na,2,6,7\n"), "a[5,6]=7 b[9]=8");
}

TEST_F(SeveralFiles, AFaultNamesItsOwnFile) {
  write("sites/11.csv", "time,x,y\n1,5,7\n2,?,7\n");
  EXPECT_THAT(contents_of("sites"), HasSubstr("11.csv:3: column \"X\""));
  write("sites/11.csv", "time,z,y\n1,5,7\n");
  EXPECT_THAT(contents_of("sites"), HasSubstr("11.csv:1: it lacks the column \"X\", which is an input in 9.tsv"));
  write("sites/9.csv", "time,x,y\n1,5,7\n");
  EXPECT_THAT(contents_of("sites"), HasSubstr("would both have the id \"9\""));
  write("other/a.parquet", "");
  EXPECT_THAT(contents_of("other"), HasSubstr("only a.parquet"));
}

TEST_F(SeveralFiles, TsFilesShareTheirClasses) {
  options_ = {.further_files = {write("b.ts", "@classLabel true down left\n@data\n3:left\n4:down\n")}};
  EXPECT_EQ(contents_of(write("a.ts", "@classLabel true up down\n@data\n1,2:down\n")),
            "1[1,2]=down 2[3]=left 3[4]=down");
}

TEST_F(SeveralFiles, AStaticTableIsJoinedById) {
  for (const char* text : {"site,area,name\n010,2.5,Lake\n4,,Hill\n9,3,Bay\n", "site;area\r\n10;2,5\r\n9;3\r\n9;3\r\n",
                           "010 2.5\n9 3\n", ",site,area\n0,010,2.5\n1,9,3\n", ",area\n010,2.5\n9,3\n"})
    EXPECT_EQ(with_static(text), "9[0.5 3]=8 010[5 2.5,6 2.5]=7") << text;
  EXPECT_EQ(read_folder().set.channels.back().role, ChannelRole::fixed);
  options_.table.id = {"site"};
  EXPECT_EQ(with_static("area,site\n2.5,010\n3,9\n"), "9[0.5 3]=8 010[5 2.5,6 2.5]=7");
  EXPECT_EQ(contents("site,time,x,y\n9,1,5,7\n010,1,6,8\n9,2,4,7\n"), "9[5 3,4 3]=7 010[6 2.5]=8");
}

TEST_F(SeveralFiles, OptionsMayNameTheStaticTablesColumns) {
  options_.table.categorical = {"soil"};
  options_.table.drop = {"code"};
  EXPECT_EQ(with_static("site,soil,code\n9,sand,1\n010,clay,2\n4,peat,3\n"), "9[0.5 1]=8 010[5 0,6 0]=7");
  EXPECT_THAT(read_folder().set.channels.back().categories, ElementsAre("clay", "sand"));
}

TEST_F(SeveralFiles, TheStaticTableIsRemembered) {
  with_static("site,area,depth\n010,0.1,1\n9,3,2\nt,4,5\n");
  remember(read_folder());
  EXPECT_EQ(contents("time,x\n1,6\n"), "t[6 4 5]");
  EXPECT_THAT(contents_of(write("new.csv", "time,x\n1,6\n")),
              AllOf(HasSubstr("no row for the id \"new\""), HasSubstr("⟨static⟩")));
  EXPECT_EQ(with_static("depth,site,area\n7,new,8\n"), "9[0.5 3 2]=8 010[5 0.1 1,6 0.1 1]=7,7");
  EXPECT_EQ(contents_of("new.csv"), "new[6 8 7]");
}

TEST_F(SeveralFiles, WhatAStaticTableLacksIsNamed) {
  EXPECT_THAT(with_static("site,area\n9,3\n"), HasSubstr("no row for the id \"010\""));
  EXPECT_THAT(with_static("site,area\n9,3\n010,2\n9,4\n"),
              HasSubstr("static.txt:4: the id \"9\" has other values in line 2"));
  EXPECT_THAT(with_static("site,name\n9,Bay\n010,Lake\n"), HasSubstr("⟨categorical⟩"));
  EXPECT_THAT(with_static("site,area\n9,3\n010,NA\n"), HasSubstr("column \"area\" has no value for the id \"010\""));
  options_.missing = MissingPolicy::zero;
  EXPECT_EQ(contents_of("sites"), "9[0.5 3]=8 010[5 0,6 0]=7");
}

}  // namespace
}  // namespace lockstep::testing

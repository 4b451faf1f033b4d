#include <gmock/gmock.h>

#include "engine/forecast/link_file.hpp"
#include "kernels/runtime/errors.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

TEST(Link, FollowsTheRingsFormulaAndIsFoundAgainFromItsTimes) {
  const Link link = parse_link("3.2GB/s,10us");
  EXPECT_DOUBLE_EQ(link.allreduce_ms(64e6, 4), 6 * (0.01 + 5));
  EXPECT_DOUBLE_EQ(parse_link("1GB/s,1us").allreduce_ms(0, 2), 0.002);
  EXPECT_DOUBLE_EQ(parse_link("400Mbit/s").gb_per_s, 0.05);
  EXPECT_EQ(fit_link(link.allreduce_ms(0, 4), 64e6, link.allreduce_ms(64e6, 4), 4).name, "3.2GB/s,10us");
  EXPECT_EQ(fit_link(2 * 3.891, 1e9, 2 * 3.891 + 1000, 2).name, "1GB/s,3890us");
  for (const char* bad : {"", "fast", "3.2", "0GB/s", "-1GB/s", "1GB/s,10", "nanGB/s", "nvlink4+p2p", "pcie4x16+"})
    EXPECT_THROW(parse_link(bad), InputError) << bad;
}

TEST(Link, APlainPcieNameHasNoPeerAccessAndSaysSo) {
  EXPECT_EQ(parse_link("PCIe4x16").gb_per_s, parse_link("pcie4x16+host").gb_per_s);
  EXPECT_EQ(parse_link("pcie4x16").description(), "pcie4x16 without peer access");
  EXPECT_GT(parse_link("pcie4x16+p2p").gb_per_s, 3 * parse_link("pcie4x16").gb_per_s);
  EXPECT_EQ(parse_link("pcie4x1+host").gb_per_s, parse_link("pcie4x1+p2p").gb_per_s) << "the slot is the limit";
}

TEST(Link, EachNameHasAFloorAndARangeOfAtMostFourfold) {
  for (const Link& link : named_links()) {
    EXPECT_GE(link.allreduce_ms(4, 2), 0.02) << link.name;
    EXPECT_LT(link.spread.low, 1) << link.name;
    EXPECT_GT(link.spread.high, 1) << link.name;
    EXPECT_LE(link.spread.high / link.spread.low, 4) << link.name;
  }
}

TEST(Link, NetworkCardsShareTheBytesAndMostHopsStayInTheNode) {
  EXPECT_DOUBLE_EQ(with_network_cards(parse_link("1GB/s,10us"), 4).allreduce_ms(64e6, 16), 30 * (0.01 + 1));
  EXPECT_DOUBLE_EQ(with_network_cards(parse_link("eth10"), 2).allreduce_ms(0, 16), 15 * (0.05 + 0.0037));
  EXPECT_THROW(with_network_cards(parse_link("nvlink"), 2), InputError);
}

TEST(Link, ARingThatLeavesTheNodeHasTheSlowerHopsPace) {
  const Link nvlink = parse_link("nvlink");
  EXPECT_EQ(link_of_ring(nvlink, parse_link("eth10"), 8, 8).name, "nvlink4");
  EXPECT_EQ(link_of_ring(nvlink, parse_link("eth10"), 16, 8).name, "1.1GB/s,9.49us");
  EXPECT_EQ(link_of_ring(nvlink, with_network_cards(parse_link("ib400"), 8), 16, 8).gb_per_s, nvlink.gb_per_s);
}

// The figures are made up.
class LinkFile : public ::testing::Test {
 protected:
  static constexpr const char* kDevices =
      "# nThread 1 nGpus 1 minBytes 8 maxBytes 64000000\n# Using devices\n"
      "#  Rank  0 Group  0 Pid 7 on left device  0 [0x01] GPU\n#  Rank  1 Group  0 Pid 8 on left device  1 [0x02] "
      "GPU\n";
  static constexpr const char* kTable =
      "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
      "        0         0  float  sum  -1   0.15   0.00   0.00  0   0.15   0.00   0.00  0\n"
      "        8         2  float  sum  -1   20.0   0.00   0.00  0   20.0   0.00   0.00  0\n"
      "  1000000    250000  float  sum  -1  400.0   2.50   2.50  0  400.0   2.50   2.50  0\n"
      " 64000000  16000000  float  sum  -1   6700   9.55   9.55  0   6700   9.55   9.55  0\n";

  Link read(const std::string& text) const { return load_link(folder_.write("link.txt", text).string()); }
  std::string error_of(const std::string& text) const {
    return input_error_of([&] { read(text); });
  }

  TemporaryFolder folder_;
};

TEST_F(LinkFile, FollowsTheMeasuredTimesAndScalesThemByTheRing) {
  const Link link = read(std::string(kDevices) + kTable);
  EXPECT_DOUBLE_EQ(link.allreduce_ms(1e6, 2), 0.4);
  EXPECT_DOUBLE_EQ(link.allreduce_ms(32e6, 2), 3.5);
  EXPECT_NEAR(link.allreduce_ms(128e6, 2), 13.38, 1e-4);
  EXPECT_NEAR(link.allreduce_ms(0, 2), 0.02, 1e-5);
  EXPECT_DOUBLE_EQ(link.allreduce_ms(2e6, 4), 3 * 0.4) << "three times the hops, each with as many bytes";
  EXPECT_GT(link.spread_on(4).high, link.spread_on(2).high);
  EXPECT_FALSE(link.between_nodes);
  EXPECT_THROW(with_network_cards(link, 2), InputError);
}

TEST_F(LinkFile, ReadsEarlyVersionsTaggedLinesAndLogs) {
  const Link link = read(
      "[1,0]<stdout>:#   Rank  0 Pid 7 on left device  0 [0x00] GPU\r\n"
      "left:7:7 [0] NCCL INFO comm 0x7f rank 5 nranks 32 - Init COMPLETE\r\n"
      "[1,0]<stdout>:#   Rank  1 Pid 7 on right device  0 [0x00] GPU\r\n"
      "[1,0]<stdout>:#  size  count  type  redop  time  algbw  busbw  error\r\n"
      "[1,0]<stdout>:4000000  2000000  half  sum  2000  2.00  2.00  0e+00left:7:7 [0] NCCL INFO Launch\r\n");
  EXPECT_DOUBLE_EQ(link.allreduce_ms(4e6, 2), 2);
  EXPECT_TRUE(link.between_nodes);
}

TEST_F(LinkFile, TakesTheMedianOfRepeatedRunsAndTheRanksFromTheBusBandwidth) {
  const Link link = read(
      "8000000 2000000 float sum -1 1000 8.00 12.00 0\n8000000 2000000 float sum -1 4000 2.00 3.00 0\n"
      "8000000 2000000 float sum -1 2000 4.00 6.00 0\n8000000 500000 float sum -1 10 800.0 600.0 0\n");
  EXPECT_EQ(link.curve.ranks, 4);
  EXPECT_DOUBLE_EQ(link.allreduce_ms(8e6, 4), 2);
}

TEST_F(LinkFile, ReadsTheDoctorsJson) {
  const Link link = read(R"(A warning from mpirun
{"ranks": [{"host": "left"}, {"host": "right"}], "allreduce": {"few_bytes_us": 50, "bytes": 1e6, "bytes_ms": 1.05}})");
  EXPECT_NEAR(link.allreduce_ms(2e6, 2), 2.05, 1e-4);
  EXPECT_TRUE(link.between_nodes);
  const Link curved = read(R"({"ranks": [{}, {}], "allreduce": {"curve":
      [{"bytes": 64, "ms": 0.05}, {"bytes": 1e6, "ms": 2}, {"bytes": 5e6, "ms": 4}]}})");
  EXPECT_DOUBLE_EQ(curved.allreduce_ms(3e6, 2), 3);
}

TEST_F(LinkFile, NamesWhatIsWrongWithIt) {
  const std::string devices = kDevices;
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "is empty"},
      {"hello\n", "has no times of an allreduce"},
      {devices + "8000000 1000000 float none -1 1000 8.00 4.00 0\n", "another collective"},
      {devices + "8 2 float sum -1 20 0.00 0.00 0\n", "only sizes under 1 MiB"},
      {devices + "8000000 2000000 float sum -1 1.000 8.00 8.00 0\n", "link.txt:5: 8000000 bytes in 1 us"},
      {devices + "8000000 2000000 float sum -1 nan 8.00 8.00 0\n", "link.txt:5: nan cannot be"},
      {devices + kTable + "# Out of bounds values : 5 FAILED\n", "the sums were wrong"},
      {devices + kTable + devices + "# Rank 2 Pid 9 on left\n" + kTable, "another number of ranks"},
      {"8000000 2000000 float sum -1 10 800.0 0.00 0\n", "on one rank"},
      {"8000000 2000000 float sum -1 1000 8.00 15.90 0\n", "how many ranks"},
      {R"({"ranks": [{}], "allreduce": null})", "under mpirun"},
      {R"({"ranks": [{}, {}], "allreduce": {"bytes": 1e6, "bytes_ms": 0}})", "allreduce.bytes_ms is not a number"},
      {R"({"ranks": [{}, {}], "allreduce": {"curve": [{"bytes": 8, "ms": 1}, {"bytes": 8, "ms": 2}]}})", "rising size"},
      {R"({"ranks": [)", "not the doctor's JSON"}};
  for (const auto& [text, message] : faults) EXPECT_THAT(error_of(text), HasSubstr(message));
  EXPECT_THAT(input_error_of([&] { load_link(folder_.path().string()); }), HasSubstr("is a folder"));
}

}  // namespace
}  // namespace lockstep::testing

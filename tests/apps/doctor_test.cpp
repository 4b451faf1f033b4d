// The doctor's judgement, on constructed machines.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "apps/doctor/self_test_results.hpp"
#include "apps/doctor/text.hpp"
#include "engine/doctor/json.hpp"
#include "engine/doctor/library_choices.hpp"
#include "engine/doctor/measure.hpp"
#include "engine/doctor/system_files.hpp"
#include "tests/support/files.hpp"

namespace lockstep::doctor {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

GpuReadings healthy_gpu(int ordinal) {
  return {.ordinal = ordinal,
          .card = {"NVIDIA RTX A5000", "gpu" + std::to_string(ordinal), "0000:01:00.0", 86, 24},
          .condition = {.busy_percent = 0, .used_gib = 0.3, .celsius = 40, .slowed = false},
          .link = {.generation = 4, .width = 16, .slot_generation = 4, .card_generation = 4, .card_width = 16},
          .pinned = {25, 26},
          .pageable = {11, 9},
          .launch_us = 3,
          .round_trip_us = 8,
          .under_load = {.celsius = 55, .slowed = false, .clock_mhz = 1700, .top_clock_mhz = 2100}};
}

// Two ranks and two GPUs, with nothing wrong.
class Doctor : public ::testing::Test {
 protected:
  Doctor() {
    RankReadings rank{.host = "desk", .driver = "580.1", .driver_cuda = 13000, .libraries = {"Open MPI v4.1.4"}};
    rank.cpu = {"A CPU", 4.1, 1.0, 3.4, 4.4, 4.4, "powersave", "intel_pstate", std::vector<int>(16), 8, 16};
    std::iota(rank.cpu.allowed.begin(), rank.cpu.allowed.end(), 0);
    rank.visible_gpus = {"gpu0", "gpu1"};
    machine_.ranks = {rank, rank};
    machine_.ranks[0].gpus = {healthy_gpu(0), healthy_gpu(1)};
    machine_.ranks[0].peers = {{0, 1, true, 24}};
    machine_.ranks[0].own_gpu = "gpu0";
    machine_.ranks[1].own_gpu = "gpu1";
    exchange_at(18);
  }

  void exchange_at(double gb_per_s) {
    const double ms = Link{"", gb_per_s, 6}.allreduce_ms(64 << 20, 2);
    machine_.exchange = {"nccl", 12, 64 << 20, ms, fit_link(0.012, 64 << 20, ms, 2)};
  }
  GpuReadings& gpu(int ordinal) { return machine_.ranks[0].gpus[ordinal]; }
  CpuReadings& cpu(int rank) { return machine_.ranks[rank].cpu; }

  std::vector<std::string> names_with(Status status) const {
    std::vector<std::string> names;
    for (const Check& check : judge(machine_)) {
      if (check.status == status) names.push_back(check.name);
    }
    return names;
  }
  // The first that is not normal.
  Check complaint() const {
    for (const Check& check : judge(machine_)) {
      if (check.status != Status::normal) return check;
    }
    return {};
  }

  Readings machine_;
};

TEST_F(Doctor, FindsNothingOnAHealthyMachine) {
  for (const Check& check : judge(machine_)) {
    EXPECT_EQ(check.status, Status::normal) << check.name;
    EXPECT_EQ(check.remedy, "") << check.name;
  }
  EXPECT_THAT(text_report(judge(machine_), 2),
              ::testing::AllOf(HasSubstr("--link 18GB/s,6us"), ::testing::EndsWith("\nNo problem found.\n")));
}

TEST_F(Doctor, BlamesAnX4SlotAndNotWhatFollowsFromIt) {
  gpu(1).link.width = 4;
  gpu(1).pinned = {6.2, 6.5};
  gpu(1).pageable = {5, 5};
  machine_.ranks[0].peers[0].gb_per_s = 6;
  exchange_at(4.5);
  EXPECT_THAT(names_with(Status::problem), ElementsAre("link under load"));
  EXPECT_THAT(complaint().topic, HasSubstr("GPU 1"));
  EXPECT_EQ(complaint().measured, "PCIe 4 x4");
  EXPECT_EQ(complaint().normal, "PCIe 4 x16");
  EXPECT_THAT(complaint().remedy, HasSubstr("16 PCIe lanes and its slot gives it 4"));
}

TEST_F(Doctor, TellsAnOldBoardFromALinkThatTrainedLow) {
  gpu(0).link.generation = 3;
  gpu(0).pinned = {12, 13};
  EXPECT_EQ(complaint().status, Status::problem);
  gpu(0).link.slot_generation = 3;
  EXPECT_EQ(complaint().status, Status::note);
}

TEST_F(Doctor, DoesNotBelieveALinkThatCopiesOutrun) {
  gpu(0).link.generation = gpu(0).link.width = 1;
  EXPECT_THAT(names_with(Status::problem), IsEmpty());
  EXPECT_THAT(names_with(Status::unknown), ElementsAre("link under load"));
}

TEST_F(Doctor, SaysWhetherPeerToPeerShouldBeOff) {
  machine_.ranks[0].peers[0] = {0, 1, false, 11};
  EXPECT_THAT(names_with(Status::problem), ElementsAre("GPU 0 to 1"));
  EXPECT_EQ(complaint().measured, "through the host, 11.0 GB/s");
  gpu(0).card.name = gpu(1).card.name = "NVIDIA GeForce RTX 4090";
  EXPECT_EQ(complaint().status, Status::note);
}

TEST_F(Doctor, JudgesTheAllreduceByItsPath) {
  exchange_at(2);
  EXPECT_THAT(names_with(Status::problem), ElementsAre("rate"));
  machine_.ranks[1].host = "other";
  machine_.ranks[0].nccl_network = machine_.ranks[1].nccl_network = "Socket";
  EXPECT_THAT(names_with(Status::problem), IsEmpty());
  exchange_at(0.11);
  EXPECT_THAT(complaint().normal, HasSubstr("eth1 gives"));
  machine_.ranks[1].host = "desk";
  exchange_at(18);
  gpu(0).condition.nvlinks = gpu(1).condition.nvlinks = 18;
  EXPECT_EQ(complaint().normal, "up to 360 GB/s on NVLink");
  for (const char* bridged : {"NVIDIA A100 80GB PCIe", "NVIDIA A100-PCIE-40GB", "NVIDIA H100 NVL"}) {
    gpu(0).card.name = bridged;
    EXPECT_THAT(names_with(Status::problem), IsEmpty()) << bridged;
  }
}

TEST_F(Doctor, ComparesTheOtherTransports) {
  machine_.other_transports = {*machine_.exchange};
  machine_.other_transports[0].transport = "host";
  EXPECT_THAT(names_with(Status::note), IsEmpty());
  exchange_at(9);
  EXPECT_THAT(text_report({complaint()}, 2), HasSubstr("It is 2.0 times as fast here. Try --comm host."));
  machine_.failed_transports = {{"ipc", "no peer access", true}, {"mpi", "it delivered wrong data", false}};
  EXPECT_THAT(names_with(Status::note), ElementsAre("host", "ipc"));
  EXPECT_THAT(names_with(Status::problem), ElementsAre("mpi"));
}

TEST_F(Doctor, DoesNotBlameRanksOnPartsOfOneGpu) {
  machine_.ranks[1].own_gpu = "gpu0";
  machine_.gpu_parts = true;
  EXPECT_THAT(names_with(Status::problem), IsEmpty());
  EXPECT_EQ(complaint().measured, "2 ranks on parts of 1 GPU");
}

TEST(SelfTestLosses, DifferByTheirWorstStep) {
  const std::vector<double> reference{2, 1, 0.5};
  EXPECT_DOUBLE_EQ(loss_difference(std::vector{2.25, 0.75, 0.5}, reference), 0.25);
  for (const auto& broken : {std::vector{2.0, 1.0}, {2, std::nan(""), 0.5}})
    EXPECT_EQ(loss_difference(broken, reference), HUGE_VAL);
  EXPECT_EQ(loss_difference({}, {}), HUGE_VAL);
}

TEST_F(Doctor, SeesNcclFallBackToSockets) {
  machine_.ranks[1].host = "other";
  for (RankReadings& rank : machine_.ranks) {
    rank.rdma_ports = {{"mlx5_0:1", "Ethernet", 25}, {"mlx5_1:1", "InfiniBand", 200}};
    rank.nccl_network = network_in_nccl_log("a:1:1 [0] NCCL INFO Using network IB\na:1:1 [0] NCCL INFO Init START\n");
  }
  EXPECT_EQ(machine_.ranks[0].nccl_network, "IB");
  EXPECT_THAT(names_with(Status::problem), IsEmpty());
  machine_.ranks[1].nccl_network = "Socket";
  EXPECT_THAT(names_with(Status::problem), ElementsAre("NCCL's network"));
  EXPECT_THAT(complaint().ranks, ElementsAre(1));
  EXPECT_EQ(complaint().normal, "RDMA: mlx5_1:1 is InfiniBand at 200 Gb/s");
  machine_.ranks[1].nccl_network = network_in_nccl_log("a:1:1 [0] NCCL INFO Init START\n");
  EXPECT_THAT(names_with(Status::unknown), ElementsAre("NCCL's network"));
}

TEST_F(Doctor, NotesWhatIsNoFaultOfTheMachine) {
  const Readings healthy = machine_;
  const std::vector<std::tuple<std::string, std::string, std::function<void()>>> remarks{
      {"compute mode", "lockstep split", [&] { gpu(0).condition.exclusive = true; }},
      {"visible GPUs", "Rank 1 cannot see the GPU of rank 0", [&] { machine_.ranks[1].visible_gpus = {"gpu1"}; }},
      {"NCCL's footprint", "nccl.conf", [&] { machine_.ranks[0].nccl_footprint = {"NCCL_MIN_NCHANNELS=32"}; }},
      {"clock under load", "from 230 to 100 W", [&] {
         gpu(0).under_load.clock_mhz = 900;
         gpu(0).under_load.limit_watts = 100;
         gpu(0).under_load.default_limit_watts = 230;
       }}};
  for (const auto& [name, remedy, change] : remarks) {
    machine_ = healthy;
    change();
    EXPECT_THAT(names_with(Status::note), ElementsAre(name));
    EXPECT_THAT(complaint().remedy, HasSubstr(remedy));
  }
}

TEST_F(Doctor, SeesACpuStuckAt800Megahertz) {
  cpu(1).clock_ghz = 0.8;
  EXPECT_THAT(names_with(Status::problem), ElementsAre("clock"));
  EXPECT_THAT(complaint().ranks, ElementsAre(1));
  EXPECT_EQ(complaint().normal, "3.4 to 4.4 GHz, as rated");
  cpu(1).limit_ghz = 0.8;
  EXPECT_THAT(complaint().remedy, HasSubstr("caps it at 0.8 GHz"));
  cpu(1) = {.clock_ghz = 0.8, .base_ghz = 0.8};  // all that /proc/cpuinfo would say
  EXPECT_THAT(names_with(Status::problem), ::testing::Contains("clock"));
}

TEST_F(Doctor, KnowsWhichPowersaveHoldsTheClockDown) {
  cpu(0).scaling_driver = cpu(1).scaling_driver = "acpi-cpufreq";
  EXPECT_THAT(names_with(Status::problem), ElementsAre("governor"));
  EXPECT_THAT(complaint().ranks, ElementsAre(0, 1));
}

TEST_F(Doctor, SeesTwoRanksOnOneCore) {
  for (const int rank : {0, 1}) {
    cpu(rank).allowed = {3};
    cpu(rank).allowed_cores = 1;
    cpu(rank).time_on_core = 0.5;
  }
  EXPECT_THAT(names_with(Status::problem), ElementsAre("binding", "sharing"));
  EXPECT_THAT(text_report(judge(machine_), 2), HasSubstr("2 ranks on 1 CPU"));
  EXPECT_THAT(text_report({complaint()}, 2), HasSubstr("--bind-to"));
}

TEST_F(Doctor, SeesOtherFaultsOneAtATime) {
  const Readings healthy = machine_;
  const std::vector<std::pair<std::string, std::function<void()>>> faults{
      {"time on a core", [&] { cpu(0).time_on_core = 0.5; }},
      {"placement", [&] { machine_.ranks[1].own_gpu = "gpu0"; }},
      {"pinned copies", [&] { gpu(0).pinned.to_host = 9; }},
      {"launch", [&] { gpu(0).launch_us = 20; }},
      {"other users", [&] { gpu(0).condition.busy_percent = 95; }},
      {"throttling", [&] { gpu(0).condition.slowed = true; }},
      {"throttling", [&] { gpu(0).under_load.slowed = true; }},
      {"clock under load", [&] { gpu(0).under_load.clock_mhz = 210; }},
      {"cuDNN", [&] { machine_.ranks[0].cudnn = 91100, gpu(0).card.compute_capability = 70; }},
      {"NCCL", [&] { machine_.ranks[0].nccl = 22501, gpu(0).card.compute_capability = 120; }},
      {"usable", [&] { gpu(0).failure = "out of memory"; }},
      {"GPU 0 to 1", [&] { machine_.ranks[0].peers[0].gb_per_s = 1; }},
      {"library", [&] { machine_.ranks[1].libraries = {"Open MPI v5.0.1"}; }},
      {"environment", [&] { machine_.ranks[1].settings = {"NCCL_P2P_DISABLE=1"}; }},
      {"start-up", [&] { machine_.exchange_failure = "no room"; }}};
  for (const auto& [name, spoil] : faults) {
    machine_ = healthy;
    spoil();
    EXPECT_THAT(names_with(Status::problem), ElementsAre(name));
    EXPECT_NE(complaint().remedy, "") << name;
  }
}

TEST_F(Doctor, ShowsWhatItCouldNotReadAsUnknown) {
  machine_ = {.ranks = {{.gpus = {{.ordinal = 0}, {.ordinal = 1}}, .peers = {{0, 1}}}}};
  for (const Check& check : judge(machine_)) {
    if (check.name == "environment") continue;
    EXPECT_EQ(check.status, Status::unknown) << check.name;
    EXPECT_EQ(check.measured, "unknown") << check.name;
  }
}

TEST_F(Doctor, SendsReadingsBetweenRanksUnchanged) {
  gpu(1).link.card_width.reset();
  machine_.ranks[0].host = "not \xff UTF-8";
  const std::string before = json_report(machine_, judge(machine_));
  for (RankReadings& rank : machine_.ranks) rank = decode(encode(rank));
  EXPECT_EQ(json_report(machine_, judge(machine_)), before);
  EXPECT_THAT(before, HasSubstr("\"card_width\": null"));
}

TEST(DoctorFiles, ReadsSysfs) {
  const testing::TemporaryFolder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, text + "\n");
  };
  write("proc/cpuinfo", "model\t: 94\nmodel name\t: Intel(R) Core(TM) i7-6700 CPU @ 3.40GHz\ncpu MHz\t\t: 800.0");
  write("sys/devices/system/cpu/cpu4/cpufreq/cpuinfo_max_freq", "4000000");
  write("sys/devices/system/cpu/cpu4/cpufreq/scaling_governor", "powersave");
  for (const std::string thread : {"0", "4"})
    write("sys/devices/system/cpu/cpu" + thread + "/topology/thread_siblings_list", "0,4");
  const CpuReadings cpu = read_cpu_files(root.path(), {0, 4}, 4);
  EXPECT_EQ(cpu.base_ghz, 3.4);
  EXPECT_EQ(cpu.boost_ghz, 4.0);
  EXPECT_EQ(cpu.limit_ghz, std::nullopt);
  EXPECT_EQ(cpu.governor, "powersave");
  EXPECT_EQ(cpu.allowed_cores, 1);

  write("sys/devices/slot/max_link_speed", "8.0 GT/s PCIe");
  for (const auto& [file, text] : {std::pair{"current_link_speed", "8.0 GT/s PCIe"},
                                   {"max_link_speed", "16.0 GT/s PCIe"},
                                   {"current_link_width", "4"},
                                   {"max_link_width", "16"},
                                   {"vendor", "0x10de"},
                                   {"class", "0x030000"}}) {
    write(std::string("sys/devices/slot/card/") + file, text);
  }
  write("sys/bus/pci/devices/virtual/current_link_width", "255");
  std::filesystem::create_symlink(root.path() / "sys/devices/slot/card",
                                  root.path() / "sys/bus/pci/devices/0000:01:00.0");
  const PcieLink link = read_pcie_files(root.path(), "0000:01:00.0", {});
  EXPECT_THAT((std::vector{link.generation, link.width, link.slot_generation, link.card_generation, link.card_width}),
              ElementsAre(3, 4, 3, 4, 16));
  EXPECT_EQ(read_pcie_files(root.path(), "virtual", {}).width, std::nullopt);
  EXPECT_EQ(count_nvidia_cards(root.path()), 1);

  for (const auto& [port, state] : {std::pair{"1", "4: ACTIVE"}, {"2", "1: DOWN"}}) {
    const std::string folder = std::string("sys/class/infiniband/mlx5_0/ports/") + port;
    write(folder + "/state", state);
    write(folder + "/rate", "100 Gb/sec (4X EDR)");
    write(folder + "/link_layer", "InfiniBand");
  }
  EXPECT_THAT(read_rdma_ports(root.path()), ElementsAre(::testing::FieldsAre("mlx5_0:1", "InfiniBand", 100)));

  write("etc/nccl.conf", "# NCCL_DEBUG=INFO\nNCCL_MIN_NCHANNELS=32\nNCCL_MAX_CTAS=8\nNCCL_NONSENSE");
  write("home/.nccl.conf", "NCCL_MAX_CTAS=4");
  EXPECT_THAT(read_nccl_files(root.path(), root.path() / "home/.nccl.conf"),
              ElementsAre(::testing::Pair("NCCL_MAX_CTAS", "4"), ::testing::Pair("NCCL_MIN_NCHANNELS", "32")));
}

// With one GPU, the copy between two is from it to itself.
TEST(GpuDoctor, CopiesBetweenDevices) {
  const int gpus = count_gpus().count;
  if (gpus == 0) GTEST_SKIP() << "no GPU";
  EXPECT_GT(measure_copy_between(*open_cuda_device(0), *open_cuda_device(gpus - 1)), 0);
}

}  // namespace
}  // namespace lockstep::doctor

// mpirun -np 3 rank_tests cpu|cpu-host|gpu-nccl|gpu-ipc|gpu-host|gpu-mpi|multi-gpu|multi-gpu-ipc|multi-gpu-host
#include <cstdio>

#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

constexpr int kSkipped = 77;

int run(const std::string& setup) {
  const MpiSession session;
  const World job;
  require(job.size() == kMostRanks, "these tests run on three ranks");
  const int gpus_needed = setup.starts_with("cpu") ? 0 : setup.starts_with("multi-gpu") ? kMostRanks : 1;
  if (count_gpus().count < gpus_needed) {
    if (job.is_root()) std::printf("Skipped: this needs %d GPUs\n", gpus_needed);
    return kSkipped;
  }
  PlacementOptions placement{
      .device = gpus_needed == 0 ? DeviceKind::cpu : DeviceKind::cuda, .threads = 1, .timeout_seconds = 120};
  for (const CommKind kind : {CommKind::nccl, CommKind::ipc, CommKind::host, CommKind::mpi}) {
    if (setup.ends_with(name_of(kind))) placement.comm = kind;
  }

  Rig rig(job, placement);
  RankTest::rig = &rig;
  const int status = RUN_ALL_TESTS();
  RankTest::rig = nullptr;
  job.barrier();
  return status;
}

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  ::testing::GTEST_FLAG(brief) = rank != nullptr && std::string_view(rank) != "0";
  ::testing::InitGoogleTest(&argc, argv);
  try {
    return lockstep::testing::run(argc > 1 ? argv[1] : "cpu");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank_tests: %s\n", error.what());
    return 1;
  }
}

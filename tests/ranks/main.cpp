// mpirun -np 3 rank_tests cpu|gpu-nccl|gpu-mpi|multi-gpu
#include <cstdio>

#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

constexpr int kSkipped = 77;

int run(const std::string& setup) {
  const MpiSession session;
  const World job;
  require(job.size() == kMostRanks, "these tests run on three ranks");
  const int gpus_needed = setup == "cpu" ? 0 : setup == "multi-gpu" ? kMostRanks : 1;
  if (count_gpus().count < gpus_needed) {
    if (job.is_root()) std::printf("Skipped: this needs %d GPUs\n", gpus_needed);
    return kSkipped;
  }
  PlacementOptions placement{
      .device = setup == "cpu" ? DeviceKind::cpu : DeviceKind::cuda, .threads = 1, .timeout_seconds = 120};
  if (setup.starts_with("gpu-")) placement.comm = setup == "gpu-nccl" ? CommKind::nccl : CommKind::mpi;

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

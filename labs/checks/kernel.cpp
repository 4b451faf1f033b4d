// Each stage is judged by what the emulator counts. A GPU, if there is one, adds the times: see kernel_on_gpu.cpp.
#include <array>

#include "labs/checks/checks.hpp"
#include "labs/harness/gpu_emulator.hpp"
#include "labs/harness/test_values.hpp"

namespace lockstep::lab {
namespace {

KernelCounts emulate_product(Checker& checker, int stage, ProductShape shape) {
  checker.begin(fmt::format("stage {}, {}", stage, shape.text()));
  const auto solution = checker.solution<entry::Kernel>();
  const Launch launch = solution.plan(stage, shape.rows, shape.cols);
  check_launch(checker, launch, shape);

  const std::vector<float> a = random_values(shape.rows * shape.inner, 1);
  const std::vector<float> b = random_values(shape.inner * shape.cols, 2);
  GpuEmulator emulator(checker, shape, a, b);
  *solution.emulator = &emulator;
  const KernelCounts counts = emulator.run(launch);

  for (int row = 0; row < shape.rows; ++row) {
    for (int col = 0; col < shape.cols; ++col) {
      double expected = 0;
      for (int k = 0; k < shape.inner; ++k) expected += a[row * shape.inner + k] * b[k * shape.cols + col];
      const std::optional<float> actual = emulator.c()[row * shape.cols + col];
      if (!actual) {
        checker.fail(
            "No thread stores row {}, column {} of c. Your grid has {} x {} blocks of {} x {} threads, x first.", row,
            col, launch.grid.x, launch.grid.y, launch.block.x, launch.block.y);
      }
      if (is_near(*actual, expected)) continue;
      checker.fail("c at row {}, column {} is {:.5g} and should be {:.5g}.{}", row, col, *actual, expected,
                   stage < 3 ? ""
                             : " Is there a __syncthreads() after a tile is written, and another before it is "
                               "overwritten? Are there zeros where a tile goes past the edge of a or b?");
    }
  }
  return counts;
}

struct StageRules {
  bool coalesced = false;
  Index least_reuse = 1;  // the products that each loaded value takes part in
  Index least_outputs_a_thread = 0;
};

template <int Stage>
void check_stage(Checker& checker) {
  constexpr StageRules kRules = std::array<StageRules, 4>{{{}, {true}, {true, 16}, {true, 64, 16}}}[Stage - 1];
  constexpr double kMostSectors = 4;
  constexpr ProductShape kCounted{128, 32, 128};
  for (const ProductShape shape : {ProductShape{2, 3, 4}, {32, 64, 32}, {70, 37, 45}, {5, 70, 131}})
    emulate_product(checker, Stage, shape);

  const KernelCounts counts = emulate_product(checker, Stage, kCounted);
  const Index outputs = kCounted.rows * kCounted.cols;
  const Index naive_loads = 2 * outputs * kCounted.inner;
  const double sectors = static_cast<double>(counts.sectors) / static_cast<double>(counts.requests);
  if (kRules.coalesced && sectors > kMostSectors) {
    checker.fail(
        "c is right, but a warp's load touches {:.3g} sectors on average, and {:g} are enough. Let threads with "
        "consecutive threadIdx.x load consecutive columns.",
        sectors, kMostSectors);
  }
  if (counts.threads * kRules.least_outputs_a_thread > outputs) {
    checker.fail("c is right, but {} threads make its {} elements. Let each thread make at least {}.", counts.threads,
                 outputs, kRules.least_outputs_a_thread);
  }
  if (Stage > 2 && counts.loads * kRules.least_reuse > naive_loads) {
    checker.fail(
        "c is right, but your kernel loads {} values, and this stage allows {}. Let a block load each tile once, and "
        "use it for {} x {} elements of c.",
        counts.loads, naive_loads / kRules.least_reuse, kRules.least_reuse, kRules.least_reuse);
  }
  checker.result(fmt::format("{} threads load {} values in {} sectors, {:.3g} for each load of a warp.", counts.threads,
                             counts.loads, counts.sectors, sectors));
}

}  // namespace

Checks kernel_checks() {
  static constexpr std::array kChecks{Check{"Stage 1: the product is right", check_stage<1>},
                                      Check{"Stage 2: a warp loads neighbouring values", check_stage<2>},
                                      Check{"Stage 3: a block shares its tiles", check_stage<3>},
                                      Check{"Stage 4: a thread makes many elements", check_stage<4>}};
  return kChecks;
}

}  // namespace lockstep::lab

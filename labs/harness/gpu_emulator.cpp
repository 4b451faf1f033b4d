#include "labs/harness/gpu_emulator.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::lab {
namespace {

constexpr std::size_t kWarpSize = 32;
constexpr Index kFloatsInASector = 8;

Index count_in(Extent extent) { return Index{extent.x} * extent.y; }

entry::Emulator::Triple triple_of(Extent extent) {
  return {static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y), 1};
}

}  // namespace

void check_launch(Checker& checker, const Launch& launch, ProductShape shape) {
  constexpr Index kMostThreads = 1024;
  constexpr Index kLargestTile = 256;
  if (launch.kernel == nullptr) checker.fail("plan() gives no kernel for this stage yet.");
  if (launch.block.x < 1 || launch.block.y < 1 || count_in(launch.block) > kMostThreads) {
    checker.fail("Your block has {} x {} threads. A GPU takes from 1 to {}.", launch.block.x, launch.block.y,
                 kMostThreads);
  }
  if (launch.grid.x < 1 || launch.grid.y < 1)
    checker.fail("Your grid has {} x {} blocks. Round up, with ceil_div.", launch.grid.x, launch.grid.y);
  const Index most = round_up(Index{shape.rows}, kLargestTile) * round_up(Index{shape.cols}, kLargestTile);
  if (count_in(launch.grid) > 4 * most / count_in(launch.block)) {
    checker.fail(
        "You launch {} x {} blocks of {} threads, for a c of only {} x {}. The grid counts blocks, not threads.",
        launch.grid.x, launch.grid.y, count_in(launch.block), shape.rows, shape.cols);
  }
}

GpuEmulator::GpuEmulator(Checker& checker, ProductShape shape, std::vector<float> a, std::vector<float> b)
    : checker_(checker),
      product_{{nullptr, shape.rows, shape.inner, 'a'},
               {nullptr, shape.inner, shape.cols, 'b'},
               {nullptr, shape.rows, shape.cols, 'c'}},
      a_(std::move(a)),
      b_(std::move(b)),
      c_(Index{shape.rows} * shape.cols) {}

KernelCounts GpuEmulator::run(const Launch& launch) {
  block_size = triple_of(launch.block);
  grid_size = triple_of(launch.grid);
  threads_.resize(count_in(launch.block));
  counts_ = {.threads = count_in(launch.grid) * count_in(launch.block)};
  for (block.y = 0; block.y < grid_size.y; ++block.y) {
    for (block.x = 0; block.x < grid_size.x; ++block.x) {
      run_block(launch);
      count_requests();
    }
  }
  return counts_;
}

void GpuEmulator::run_block(const Launch& launch) {
  for (Thread& each : threads_) each.fiber.assign([&] { launch.kernel(product_); });
  do {
    for (running_ = 0; running_ < threads_.size(); ++running_) {
      thread = {static_cast<unsigned>(running_ % block_size.x), static_cast<unsigned>(running_ / block_size.x), 0};
      threads_[running_].barrier_line = 0;
      threads_[running_].fiber.resume();
      if (threads_[running_].barrier_line == threads_.front().barrier_line) continue;
      const auto state = [&](std::size_t number) {
        const int line = threads_[number].barrier_line;
        return thread_name(number) + (line > 0 ? fmt::format(" waits at line {}", line) : " has returned");
      };
      checker_.fail(
          "Deadlock: {}, but {}. All threads of a block must reach the same __syncthreads(), even those that lie "
          "outside c.",
          state(0), state(running_));
    }
  } while (!threads_.front().fiber.ended());
}

void GpuEmulator::count_requests() {
  std::vector<Index> touched;
  for (std::size_t first = 0; first < threads_.size(); first += kWarpSize) {
    for (std::size_t load = 0;; ++load) {
      touched.clear();
      for (std::size_t lane = first; lane < std::min(first + kWarpSize, threads_.size()); ++lane) {
        const std::vector<Index>& own = threads_[lane].sectors;
        if (load < own.size() && (touched.empty() || touched.back() != own[load])) touched.push_back(own[load]);
      }
      if (touched.empty()) break;
      std::sort(touched.begin(), touched.end());
      counts_.sectors += std::unique(touched.begin(), touched.end()) - touched.begin();
      ++counts_.requests;
    }
  }
  for (Thread& each : threads_) each.sectors.clear();
}

float GpuEmulator::load(const GpuMatrix& matrix, int row, int col, int line) {
  const Index place = place_of(matrix, row, col, "loads", line);
  if (matrix.name == 'c')
    checker_.fail("At line {} you load from c. Keep each sum in a variable, and store it once.", line);
  ++counts_.loads;
  threads_[running_].sectors.push_back(2 * (place / kFloatsInASector) + (matrix.name == 'a' ? 0 : 1));
  return (matrix.name == 'a' ? a_ : b_).at(place);
}

void GpuEmulator::store(const GpuMatrix& matrix, int row, int col, float value, int line) {
  if (matrix.name != 'c') checker_.fail("At line {} you store into {}, which is an input.", line, matrix.name);
  c_.at(place_of(matrix, row, col, "stores into", line)) = value;
}

void GpuEmulator::wait_for_block(int line) {
  threads_[running_].barrier_line = line;
  threads_[running_].fiber.pause();
}

Index GpuEmulator::place_of(const GpuMatrix& matrix, int row, int col, const char* doing, int line) const {
  if (row >= 0 && row < matrix.rows && col >= 0 && col < matrix.cols) return Index{row} * matrix.cols + col;
  checker_.fail(
      "At line {}, {} {} row {}, column {} of {}, which is {} x {}. A size need not be a multiple of your block's, so "
      "test each index.",
      line, thread_name(running_), doing, row, col, matrix.name, matrix.rows, matrix.cols);
}

std::string GpuEmulator::thread_name(std::size_t number) const {
  return fmt::format("thread ({}, {}) of block ({}, {})", number % block_size.x, number / block_size.x, block.x,
                     block.y);
}

}  // namespace lockstep::lab

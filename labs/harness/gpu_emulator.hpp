// Runs a CUDA kernel that was compiled as plain C++, and counts what it asks of the GPU's memory.
//
// The blocks run one after another. Within a block each thread runs up to its next __syncthreads() before the next
// thread moves at all. No order is harder on a kernel that lacks a barrier, so such a kernel is wrong here every time.
#pragma once

#include <deque>

#include "api/lockstep_labs.hpp"
#include "labs/harness/checker.hpp"
#include "labs/harness/fiber.hpp"

namespace lockstep::lab {

struct KernelCounts {
  Index threads = 0;
  Index loads = 0;
  Index requests = 0;  // a warp's threads make their nth loads together, as one request
  Index sectors = 0;   // the pieces of 32 bytes that those requests touch
};

struct ProductShape {
  int rows = 0;
  int inner = 0;
  int cols = 0;

  std::string text() const { return fmt::format("a of {} x {} and b of {} x {}", rows, inner, inner, cols); }
};

// Fails unless a GPU would accept the launch, and it is of about the size that the product needs.
void check_launch(Checker& checker, const Launch& launch, ProductShape shape);

class GpuEmulator final : public entry::Emulator {
 public:
  GpuEmulator(Checker& checker, ProductShape shape, std::vector<float> a, std::vector<float> b);

  KernelCounts run(const Launch& launch);
  // Empty where no thread has stored a value.
  const std::vector<std::optional<float>>& c() const { return c_; }

  float load(const GpuMatrix& matrix, int row, int col, int line) override;
  void store(const GpuMatrix& matrix, int row, int col, float value, int line) override;
  void wait_for_block(int line) override;

 private:
  struct Thread {
    Fiber fiber{128 * std::size_t{1024}};
    int barrier_line = 0;        // 0 once it has ended
    std::vector<Index> sectors;  // of its loads, in order
  };

  void run_block(const Launch& launch);
  void count_requests();
  Index place_of(const GpuMatrix& matrix, int row, int col, const char* doing, int line) const;
  std::string thread_name(std::size_t number) const;

  Checker& checker_;
  Product product_;
  std::vector<float> a_;
  std::vector<float> b_;
  std::vector<std::optional<float>> c_;
  std::deque<Thread> threads_;
  std::size_t running_ = 0;
  KernelCounts counts_;
};

}  // namespace lockstep::lab

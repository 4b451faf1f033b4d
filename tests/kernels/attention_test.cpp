// Attention at the shapes where its kernels change course, which operations_test.cpp's general ones do not reach.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/cases/catalog.hpp"
#include "tests/support/devices.hpp"

namespace lockstep::testing {
namespace {

struct Shape {
  int batch;
  int longest;
  Index width;
};

class Attention : public DeviceTest {
 protected:
  void expect_float64s_result(DeviceKind kind, std::initializer_list<Shape> shapes) {
    open(kind);
    if (IsSkipped()) return;
    const std::vector<cases::Operation> all = cases::all_operations();
    const cases::Operation& attention = *std::ranges::find(all, "attention", &cases::Operation::name);
    for (const Precision precision : {Precision::fp32, Precision::bf16, Precision::fp16}) {
      if (!device_->info().supports(precision)) continue;
      for (const auto& [batch, longest, width] : shapes) {
        SCOPED_TRACE(fmt::format("{} x {} x {} in {}", batch, longest, width, name_of(precision)));
        const cases::Sizes sizes{.batch = batch, .max_length = longest, .hidden = width, .directions = 1};
        cases::Case problem(attention, {"", precision, sizes, device_->info()}, *device_, *stream_);
        for (const cases::Discrepancy& each : problem.compare(*problem.run(), *problem.expected())) {
          EXPECT_LE(each.error, each.tolerance) << each.tensor;
        }
      }
    }
  }

  // Around a tile and a strip of steps, a chunk of columns, and the chunks that one block holds.
  void expect_right_at_the_edges(DeviceKind kind) {
    expect_float64s_result(kind, {{3, 32, 128}, {3, 33, 129}, {2, 64, 64}, {4, 65, 7}, {2, 70, 512}, {3, 45, 650}});
  }
};

TEST_F(Attention, IsRightAtTheEdgesOfItsStrips) { expect_right_at_the_edges(DeviceKind::cpu); }
TEST_F(Attention, IsRightForLongSequences) { expect_float64s_result(DeviceKind::cpu, {{2, 1344, 10}}); }

using GpuAttention = Attention;
TEST_F(GpuAttention, IsRightAtTheEdgesOfItsTiles) { expect_right_at_the_edges(DeviceKind::cuda); }
TEST_F(GpuAttention, IsRightForLongSequences) {
  expect_float64s_result(DeviceKind::cuda, {{3, 1344, 128}, {2, 1344, 258}});
}

}  // namespace
}  // namespace lockstep::testing

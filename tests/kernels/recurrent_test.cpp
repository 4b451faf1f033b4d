// Every kernel of the recurrent layer, with both cells and in every precision, against float64 and finite differences.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/lstm/variants.hpp"
#include "tests/kernels/case_checks.hpp"
#include "tests/support/devices.hpp"

namespace lockstep::testing {
namespace {

using cases::Sizes;
using cases::States;

// Operands that are cut to 16 bits or fewer, even as the sum of two bf16 values, miss this.
constexpr double kTrueFp32Error = 3e-6;

struct Kernel {
  DeviceKind device;
  LstmVariant variant;
  CellKind cell;
  Precision precision;
  bool as_t4 = false;
};

std::vector<Kernel> gpu_kernels() {
  std::vector<Kernel> all;
  for (const LstmVariant variant : kLstmVariants) {
    for (const CellKind cell : {CellKind::lstm, CellKind::gru}) {
      for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
        all.push_back({DeviceKind::cuda, variant, cell, precision});
        if (precision == Precision::fp32 || precision == Precision::fp16) {
          all.push_back({DeviceKind::cuda, variant, cell, precision, true});
        }
      }
    }
  }
  return all;
}

std::string name_of_kernel(const ::testing::TestParamInfo<Kernel>& info) {
  const Kernel& kernel = info.param;
  return fmt::format("{}_{}_{}{}", name_of(kernel.variant), name_of(kernel.cell), name_of(kernel.precision),
                     kernel.as_t4 ? "_as_t4" : "");
}

class Recurrent : public DeviceTest, public ::testing::WithParamInterface<Kernel> {
 protected:
  void SetUp() override {
    open(GetParam().device);
    if (IsSkipped()) return;
    limits_ = device_->info();
    if (!GetParam().as_t4) return;
    limits_.compute_capability = std::min(limits_.compute_capability, 75);
    limits_.multiprocessors = std::min(limits_.multiprocessors, 40);
    limits_.shared_memory_per_block = std::min<std::size_t>(limits_.shared_memory_per_block, std::size_t{64} * 1024);
  }

  // Skips the test only if the kernel refuses every one of these sizes.
  void expect_right(const std::vector<Sizes>& all_sizes, std::initializer_list<States> all_states,
                    bool differentiates) {
    std::string obstacle;
    int served = 0;
    for (Sizes sizes : all_sizes) {
      for (const States states : all_states) {
        sizes.cell = GetParam().cell;
        sizes.states = states;
        SCOPED_TRACE(fmt::format("batch {}, length {}, inputs {}, hidden {}, directions {}, states {}", sizes.batch,
                                 sizes.max_length, sizes.inputs, sizes.hidden, sizes.directions,
                                 static_cast<int>(states)));
        const cases::CaseSpec spec{name_of(GetParam().variant), GetParam().precision, sizes, limits_};
        obstacle = cases::why_unsupported(layer_, spec);
        if (!obstacle.empty()) continue;
        ++served;
        expect_right(spec, differentiates);
      }
    }
    if (served == 0) GTEST_SKIP() << obstacle;
    RecordProperty("worst_error", fmt::format("{:.1e}", worst_error_));
  }

 private:
  void expect_right(const cases::CaseSpec& spec, bool differentiates) {
    cases::Case problem(layer_, spec, *device_, *stream_);
    const auto results = problem.run();
    for (const auto& each : problem.compare(*results, *problem.expected())) {
      EXPECT_LE(each.error, spec.precision == Precision::fp32 ? kTrueFp32Error : each.tolerance) << each.tensor;
      worst_error_ = std::max(worst_error_, each.error);
    }
    EXPECT_TRUE(identical(*results, *problem.run())) << "a second run gave other bits";
    if (!differentiates) return;
    for (const auto& each : differentiate(problem, *results)) {
      EXPECT_LE(each.error, each.tolerance) << each.tensor << ", by finite differences";
    }
  }

  cases::Operation layer_ = cases::all_operations().front();
  DeviceInfo limits_;
  double worst_error_ = 0;
};

constexpr LengthPattern kFull = LengthPattern::full;
constexpr LengthPattern kRandom = LengthPattern::random;

TEST_P(Recurrent, SmallLayersMatchFloat64AndFiniteDifferences) {
  expect_right({{.batch = 1, .lengths = kFull, .max_length = 1, .inputs = 3, .hidden = 4},
                {.batch = 1, .lengths = kFull, .max_length = 19, .inputs = 8, .hidden = 32},
                {.batch = 33, .lengths = kRandom, .max_length = 12, .inputs = 1, .hidden = 1},
                {.batch = 5, .lengths = LengthPattern::ramp, .inputs = 5, .hidden = 37, .accumulate = true}},
               {States::none, States::all}, true);
}

TEST_P(Recurrent, AnyStateMayBeAbsent) {
  expect_right({{.batch = 11, .lengths = kRandom, .max_length = 7, .inputs = 6, .hidden = 41}},
               {States::only_hidden, States::only_last}, false);
}

TEST_P(Recurrent, OddSizesMatchFloat64) {
  expect_right(
      {{.batch = 101, .lengths = kRandom, .max_length = 7, .inputs = 13, .hidden = 100, .accumulate = true},
       {.batch = 1025, .lengths = kRandom, .max_length = 4, .inputs = 5, .hidden = 7, .directions = 1},
       {.batch = 9, .lengths = LengthPattern::mixed, .max_length = 150, .inputs = 16, .hidden = 65, .directions = 1},
       {.batch = 18, .lengths = kRandom, .max_length = 5, .inputs = 24, .hidden = 256}},
      {States::none, States::all}, false);
}

// Their first steps are left out of W_hh's gradient, unless there is an initial state.
TEST_P(Recurrent, SequencesOfEqualLengthMatchFloat64) {
  expect_right({{.batch = 7, .lengths = kFull, .max_length = 3, .inputs = 5, .hidden = 37},
                {.batch = 7, .lengths = kFull, .max_length = 3, .inputs = 5, .hidden = 40}},
               {States::none, States::all}, false);
}

// A worker of the tiled kernel has several tiles at some steps, and one at others.
TEST_P(Recurrent, MoreSequencesThanTheGpuTakesAtOnceMatchFloat64) {
  expect_right({{.batch = 4501, .lengths = kRandom, .max_length = 6, .inputs = 3, .hidden = 9}}, {States::all}, false);
}

TEST_P(Recurrent, TransposedOperandsMatchFloat64) {
  if (GetParam().precision != Precision::tf32 || GetParam().variant != LstmVariant::tiled)
    GTEST_SKIP() << "only tf32 transposes them, in the same way for every fused kernel";
  expect_right({{.batch = 901, .lengths = kFull, .max_length = 3, .inputs = 13, .hidden = 516},
                {.batch = 1501, .lengths = kRandom, .max_length = 3, .inputs = 40, .hidden = 513, .directions = 1}},
               {States::none}, false);
}

TEST_P(Recurrent, WideLayersAndLargeBatchesMatchFloat64) {
  expect_right({{.batch = 5, .lengths = LengthPattern::ramp, .inputs = 33, .hidden = 513},
                {.batch = 301, .lengths = kRandom, .max_length = 3, .inputs = 8, .hidden = 200},
                {.batch = 3, .lengths = LengthPattern::ramp, .inputs = 4, .hidden = 1190, .directions = 1}},
               {States::all}, false);
}

INSTANTIATE_TEST_SUITE_P(
    Cpu, Recurrent,
    ::testing::Values(Kernel{DeviceKind::cpu, LstmVariant::stepwise, CellKind::lstm, Precision::fp32},
                      Kernel{DeviceKind::cpu, LstmVariant::stepwise, CellKind::gru, Precision::fp32}),
    name_of_kernel);
INSTANTIATE_TEST_SUITE_P(Gpu, Recurrent, ::testing::ValuesIn(gpu_kernels()), name_of_kernel);

}  // namespace
}  // namespace lockstep::testing

// Every version of every operation, in every precision, against its float64 reference and finite differences. The
// recurrent layer has more to vary, and recurrent_test.cpp to itself.
#include <fmt/format.h>

#include <algorithm>

#include "tests/kernels/case_checks.hpp"
#include "tests/support/devices.hpp"

namespace lockstep::testing {
namespace {

using cases::Sizes;

std::vector<Sizes> token_sizes() {
  const LengthPattern random = LengthPattern::random;
  return {
      {.batch = 1,
       .lengths = LengthPattern::full,
       .max_length = 1,
       .inputs = 3,
       .hidden = 4,
       .outputs = 1,
       .parameters = 1},
      {.batch = 1,
       .lengths = LengthPattern::full,
       .max_length = 19,
       .inputs = 8,
       .hidden = 32,
       .outputs = 8,
       .parameters = 4096},
      {.batch = 33, .lengths = random, .max_length = 12, .inputs = 1, .hidden = 1, .outputs = 3, .parameters = 1023},
      {.batch = 101,
       .lengths = random,
       .max_length = 7,
       .inputs = 13,
       .hidden = 100,
       .outputs = 67,
       .parameters = 70001,
       .accumulate = true},
      {.batch = 1025,
       .lengths = random,
       .max_length = 4,
       .inputs = 5,
       .hidden = 7,
       .outputs = 130,
       .directions = 1,
       .parameters = 3000001},
      {.batch = 5, .lengths = LengthPattern::ramp, .inputs = 33, .hidden = 513, .outputs = 513, .parameters = 6},
      {.batch = 9,
       .lengths = LengthPattern::mixed,
       .max_length = 40,
       .inputs = 16,
       .hidden = 65,
       .outputs = 16,
       .directions = 1,
       .parameters = 258,
       .accumulate = true},
  };
}

// Single pixels and lines, sides that end within a strip, and channels that end within a Quad.
std::vector<Sizes> image_sizes() {
  return {{.images = 1, .height = 1, .width = 1, .channels = 4},
          {.images = 2, .height = 1, .width = 70, .channels = 3},
          {.accumulate = true, .images = 3, .height = 37, .width = 5, .channels = 12},
          {.images = 2, .height = 33, .width = 35, .channels = 32},
          {.images = 1, .height = 3, .width = 9, .channels = 128},
          {.accumulate = true, .images = 1, .height = 4, .width = 2, .channels = 130}};
}

std::vector<Sizes> network_sizes() {
  return {{.batch = 64, .fused_steps = 6},
          {.batch = 1, .widths = {1, 2}, .fused_steps = 1},
          {.batch = 33, .widths = {8, 16, 4, 12}, .fused_steps = 5},
          {.batch = 7, .widths = {5, 67, 1, 9, 30, 2}, .fused_steps = 2},
          {.batch = 75, .widths = {1, 20, 4}, .fused_steps = 4},
          {.batch = 3, .widths = {2, 4, 2}, .fused_steps = 3},
          {.batch = 64, .widths = {4, 128, 3}, .fused_steps = 3},
          {.batch = 601, .widths = {2, 6, 3}, .fused_steps = 3}};
}

std::vector<Sizes> test_sizes(cases::SizedBy sized_by) {
  return sized_by == cases::SizedBy::images   ? image_sizes()
         : sized_by == cases::SizedBy::widths ? network_sizes()
                                              : token_sizes();
}

struct Subject {
  DeviceKind device;
  cases::Operation operation;
  std::string version;
  Precision precision;
};

std::vector<Subject> subjects(DeviceKind device) {
  const DeviceInfo cpu;
  std::vector<Subject> all;
  for (const cases::Operation& operation : cases::all_operations()) {
    if (operation.name == "lstm") continue;
    const bool multiplies = operation.name == "linear" || operation.name == "conv";
    for (const std::string& version : operation.versions) {
      for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
        if (device == DeviceKind::cpu && !cases::why_unsupported(operation, {version, precision, {}, cpu}).empty())
          continue;
        if (precision == Precision::tf32 && !multiplies) continue;
        if (operation.sized_by == cases::SizedBy::widths && precision != Precision::fp32) continue;
        all.push_back({device, operation, version, precision});
      }
    }
  }
  return all;
}

std::string name_of_subject(const ::testing::TestParamInfo<Subject>& info) {
  const Subject& subject = info.param;
  std::string name = fmt::format("{}_{}{}{}", subject.operation.name, subject.version,
                                 subject.version.empty() ? "" : "_", name_of(subject.precision));
  std::ranges::replace(name, '-', '_');
  return name;
}

class Operations : public DeviceTest, public ::testing::WithParamInterface<Subject> {
  void SetUp() override { open(GetParam().device); }
};

TEST_P(Operations, MatchFloat64AndFiniteDifferences) {
  const Subject& subject = GetParam();
  std::string obstacle;
  int served = 0;
  for (const Sizes& sizes : test_sizes(subject.operation.sized_by)) {
    SCOPED_TRACE(fmt::format("batch {}, hidden {}, channels {}", sizes.batch, sizes.hidden, sizes.channels));
    const cases::CaseSpec spec{subject.version, subject.precision, sizes, device_->info()};
    obstacle = cases::why_unsupported(subject.operation, spec);
    if (!obstacle.empty()) continue;
    ++served;

    cases::Case problem(subject.operation, spec, *device_, *stream_);
    const auto results = problem.run();
    const std::vector<cases::Discrepancy> values = problem.compare(*results, *problem.expected());
    ASSERT_FALSE(values.empty());
    for (const auto& each : values) EXPECT_LE(each.error, each.tolerance) << each.tensor;
    for (const auto& each : differentiate(problem, *results)) {
      EXPECT_LE(each.error, each.tolerance) << each.tensor << ", by finite differences";
    }
    EXPECT_TRUE(identical(*results, *problem.run())) << "a second run gave other bits";
  }
  if (served == 0) GTEST_SKIP() << obstacle;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Operations, ::testing::ValuesIn(subjects(DeviceKind::cpu)), name_of_subject);
INSTANTIATE_TEST_SUITE_P(Gpu, Operations, ::testing::ValuesIn(subjects(DeviceKind::cuda)), name_of_subject);

}  // namespace
}  // namespace lockstep::testing

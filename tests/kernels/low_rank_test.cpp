// PowerSGD's arithmetic against Gram-Schmidt in double.
#include "kernels/low_rank/low_rank.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/runtime/random.hpp"
#include "tests/support/devices.hpp"

namespace lockstep::testing {
namespace {

using Reals = std::vector<double>;

struct Shape {
  int rows = 0;
  int cols = 0;
};

Reals drawn(std::size_t count, int seed) {
  Reals values(count);
  for (std::uint32_t i = 0; i < count; ++i) values[i] = RandomKey().child(seed).symmetric(i);
  return values;
}

double relative_error(const Reals& actual, const Reals& expected) {
  double error = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
  return std::sqrt(error / std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0));
}

// The projection of M on the span of M Q.
Reals projection(const Reals& m, const Reals& q, Shape shape, int rank) {
  std::vector<Reals> basis;
  Reals projected(m.size());
  for (int r = 0; r < rank; ++r) {
    Reals p(shape.rows);
    for (std::size_t i = 0; i < m.size(); ++i)
      p[i / shape.cols] += m[i] * q[std::size_t(r) * shape.cols + i % shape.cols];
    for (const Reals& earlier : basis) {
      const double along = std::inner_product(p.begin(), p.end(), earlier.begin(), 0.0);
      for (int row = 0; row < shape.rows; ++row) p[row] -= along * earlier[row];
    }
    const double length = std::sqrt(std::inner_product(p.begin(), p.end(), p.begin(), 0.0));
    for (double& value : p) value /= length;
    Reals weights(shape.cols);
    for (std::size_t i = 0; i < m.size(); ++i) weights[i % shape.cols] += m[i] * p[i / shape.cols];
    for (std::size_t i = 0; i < m.size(); ++i) projected[i] += p[i / shape.cols] * weights[i % shape.cols];
    basis.push_back(p);
  }
  return projected;
}

class LowRank : public DeviceTest, public ::testing::WithParamInterface<DeviceKind> {
 protected:
  void SetUp() override { open(GetParam()); }

  float* upload(const Reals& values) {
    const std::vector<float> narrow(values.begin(), values.end());
    const std::size_t bytes = narrow.size() * sizeof(float);
    std::byte* const data =
        memory_.emplace_back(device_->memory().allocate(bytes), ReleaseTo{&device_->memory()}).get();
    stream_->copy(data, narrow.data(), bytes);
    stream_->synchronize();
    return reinterpret_cast<float*>(data);
  }

  Reals fetch(const float* data, int rows, int cols) {
    std::vector<float> values(std::size_t(rows) * cols);
    stream_->copy(values.data(), data, values.size() * sizeof(float));
    stream_->synchronize();
    return {values.begin(), values.end()};
  }

  LowRankMatrix place(Shape shape, int rank, const Reals& gradient, const Reals& error, const Reals& q) {
    const auto poisoned = [&](int size) { return upload(Reals(std::size_t(rank) * size, NAN)); };
    return {shape.rows,           shape.cols,           upload(gradient),     upload(error),
            poisoned(shape.rows), poisoned(shape.cols), poisoned(shape.cols), upload(q)};
  }

  void compress(LowRankStep step) {
    for (const LowRankStage stage : {LowRankStage::project, LowRankStage::factorize, LowRankStage::reconstruct}) {
      step.stage = stage;
      launch(step, *stream_);
    }
  }

  std::vector<OwnedMemory> memory_;
};

TEST_P(LowRank, MatricesOfUnlikeShapesInOneLaunchMatchTheReference) {
  const std::vector<Shape> shapes{{70, 131}, {601, 67}, {97, 300}};
  for (const int rank : {1, 8, 11, 32}) {
    LowRankStep step{.rank = rank};
    for (const Shape shape : shapes) {
      const std::size_t size = std::size_t(shape.rows) * shape.cols;
      step.matrices[step.count++] =
          place(shape, rank, drawn(size, 1), drawn(size, 2), drawn(std::size_t(rank) * shape.cols, 3));
    }
    compress(step);
    for (const LowRankMatrix& matrix : std::span(step.matrices, step.count)) {
      const auto [rows, cols] = Shape{matrix.rows, matrix.cols};
      SCOPED_TRACE(::testing::Message() << rows << " x " << cols << ", rank " << rank);
      Reals m = drawn(std::size_t(rows) * cols, 1);
      std::ranges::transform(m, drawn(m.size(), 2), m.begin(), std::plus{});
      const Reals expected = projection(m, drawn(std::size_t(rank) * cols, 3), {rows, cols}, rank);
      EXPECT_LT(relative_error(fetch(matrix.gradient, rows, cols), expected), 1e-5);
      std::ranges::transform(m, expected, m.begin(), std::minus{});
      EXPECT_LT(relative_error(fetch(matrix.error, rows, cols), m), 1e-5);
      EXPECT_EQ(fetch(matrix.last_q, rank, cols), fetch(matrix.q, rank, cols));
    }
  }
}

TEST_P(LowRank, AGradientOfLowerRankArrivesWholeAndNoColumnIsLostForLaterSteps) {
  constexpr Shape kShape{40, 50};
  constexpr int kRank = 4;
  const Reals zeros(2000);
  for (const double scale : {0.0, 1e-6, 1e6}) {
    Reals outer = zeros;
    const Reals factors = drawn(90, 1);
    for (std::size_t i = 0; i < outer.size(); ++i) outer[i] = scale * factors[i / 50] * factors[40 + i % 50];
    const LowRankMatrix matrix = place(kShape, kRank, outer, zeros, drawn(200, 3));
    compress({.rank = kRank, .count = 1, .matrices = {matrix}});
    EXPECT_THAT(fetch(matrix.gradient, 40, 50), ::testing::Pointwise(::testing::DoubleNear(1e-5 * scale), outer));
    EXPECT_THAT(fetch(matrix.last_q, kRank, 50), ::testing::Each(::testing::Ne(0)));
  }
}

TEST_P(LowRank, AValueThatIsNotFiniteOrOverflowsReachesTheOptimizer) {
  for (const double bad : {double{NAN}, double{INFINITY}, 1e30}) {
    Reals gradient = drawn(2000, 1);
    gradient[77] = bad;
    const LowRankMatrix matrix = place({40, 50}, 4, gradient, Reals(2000), drawn(200, 3));
    compress({.rank = 4, .count = 1, .matrices = {matrix}});
    EXPECT_FALSE(std::abs(fetch(matrix.gradient, 40, 50)[77]) < 1e19) << bad;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, LowRank, ::testing::Values(DeviceKind::cpu));
INSTANTIATE_TEST_SUITE_P(Gpu, LowRank, ::testing::Values(DeviceKind::cuda));

}  // namespace
}  // namespace lockstep::testing

#include "comm/exchange/exchange.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/fake_device.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;

// As if one other rank had the same gradients.
struct DoublingTransport final : Transport {
  const char* name() const override { return "doubling"; }
  void all_reduce(Matrix values, Stream& stream) override {
    stream.call([this, values] {
      sent_bytes.push_back(values.bytes());
      for (Index i = 0; i < values.cols; ++i) {
        if (values.dtype == DType::f32) *values.at<float>(0, i) *= 2;
        if (values.dtype == DType::bf16)
          *values.at<BFloat16>(0, i) = BFloat16::from(2 * values.at<BFloat16>(0, i)->to_float());
      }
    });
  }
  void reduce_scatter(Matrix /*values*/, Stream& /*stream*/) override { ADD_FAILURE(); }
  void all_gather(Matrix /*values*/, Stream& /*stream*/) override { ADD_FAILURE(); }

  std::vector<std::size_t> sent_bytes;
};

struct RecordingOptimizer final : WeightUpdater {
  explicit RecordingOptimizer(const std::vector<float>& values) : gradients(values) {}
  void update(Stream& stream) override {
    stream.call([this] { seen = gradients; });
  }

  const std::vector<float>& gradients;
  std::vector<float> seen;
};

class AllreduceExchangeTest : public ::testing::Test {
 protected:
  std::unique_ptr<Exchange> make(DType type = DType::f32) {
    const Matrix gradients{reinterpret_cast<std::byte*>(gradients_.data()), DType::f32, 1, 6};
    const auto allocate = [this](DType dtype, Index rows, Index cols) {
      scratch_.resize(rows * cols * size_of(dtype));
      return Matrix{scratch_.data(), dtype, rows, cols};
    };
    return make_allreduce_exchange(
        {&transport_, gradients, {{0, 1}, {1, 3}, {3, 6}}, type, device_, exchange_, spans_, allocate});
  }

  void backward(Exchange& exchange, ParameterRange range, float value) {
    compute_.call([=, this] { std::fill(&gradients_[range.begin], gradients_.data() + range.end, value); });
    exchange.submit(range, compute_);
  }

  FakeDevice device_;
  FakeStream compute_{device_};
  FakeStream exchange_{device_};
  SpanRecorder spans_{device_, compute_};
  DoublingTransport transport_;
  std::vector<float> gradients_ = std::vector<float>(6);
  std::vector<std::byte> scratch_;
  RecordingOptimizer optimizer_{gradients_};
};

TEST_F(AllreduceExchangeTest, ABucketWaitsForItsGradientsAndLeavesBeforeBackwardEnds) {
  const auto exchange = make();
  backward(*exchange, {0, 2}, 1);
  EXPECT_FALSE(exchange_.run());
  EXPECT_TRUE(transport_.sent_bytes.empty());

  compute_.run();
  exchange_.run();
  EXPECT_THAT(gradients_, ElementsAre(2, 1, 0, 0, 0, 0)) << "the second bucket is not whole yet";
}

TEST_F(AllreduceExchangeTest, TheOptimizerWaitsForTheLastBucketButBackwardDoesNot) {
  const auto exchange = make();
  for (const float value : {1.0F, 5.0F}) {
    backward(*exchange, {0, 3}, value);
    backward(*exchange, {3, 6}, value);
    exchange->update(optimizer_, compute_);

    EXPECT_FALSE(compute_.run());
    EXPECT_EQ(gradients_, std::vector(6, value));
    exchange_.run();
    EXPECT_TRUE(compute_.run());
    EXPECT_EQ(optimizer_.seen, std::vector(6, 2 * value));
  }
  EXPECT_THAT(transport_.sent_bytes, ElementsAre(4, 8, 12, 4, 8, 12));
}

TEST_F(AllreduceExchangeTest, Bf16GradientsTravelAtHalfTheSize) {
  const auto exchange = make(DType::bf16);
  backward(*exchange, {0, 6}, 1.501F);
  compute_.run();
  exchange_.run();
  EXPECT_THAT(transport_.sent_bytes, ElementsAre(2, 4, 6));
  EXPECT_EQ(gradients_, std::vector(6, 3.0F));
}

TEST_F(AllreduceExchangeTest, AModelThatForgetsALayerIsCaught) {
  const auto exchange = make();
  backward(*exchange, {0, 3}, 1);
  EXPECT_THROW(exchange->submit({4, 6}, compute_), std::logic_error);
  EXPECT_THROW(exchange->update(optimizer_, compute_), std::logic_error);
}

}  // namespace
}  // namespace lockstep::testing

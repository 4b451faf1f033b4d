#include "comm/exchange/reducer.hpp"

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

  std::vector<std::size_t> sent_bytes;
};

class ReducerTest : public ::testing::Test {
 protected:
  Reducer make(Matrix wire = {}) {
    const Matrix gradients{reinterpret_cast<std::byte*>(gradients_.data()), DType::f32, 1, 6};
    return {{&transport_, gradients, wire, {{0, 1}, {1, 3}, {3, 6}}}, device_, exchange_, spans_};
  }

  void backward(Reducer& reducer, ParameterRange range, float value) {
    compute_.call([=, this] { std::fill(&gradients_[range.begin], gradients_.data() + range.end, value); });
    reducer.mark_ready(range, compute_);
  }

  FakeDevice device_;
  FakeStream compute_{device_};
  FakeStream exchange_{device_};
  SpanRecorder spans_{device_, compute_};
  DoublingTransport transport_;
  std::vector<float> gradients_ = std::vector<float>(6);
};

TEST_F(ReducerTest, ABucketWaitsForItsGradientsAndLeavesBeforeBackwardEnds) {
  Reducer reducer = make();
  backward(reducer, {0, 2}, 1);
  EXPECT_FALSE(exchange_.run());
  EXPECT_TRUE(transport_.sent_bytes.empty());

  compute_.run();
  exchange_.run();
  EXPECT_THAT(gradients_, ElementsAre(2, 1, 0, 0, 0, 0)) << "the second bucket is not whole yet";
}

TEST_F(ReducerTest, TheOptimizerWaitsForTheLastBucketButBackwardDoesNot) {
  Reducer reducer = make();
  for (const float value : {1.0F, 5.0F}) {
    std::vector<float> seen;
    backward(reducer, {0, 3}, value);
    backward(reducer, {3, 6}, value);
    reducer.join(compute_);
    compute_.call([&] { seen = gradients_; });

    EXPECT_FALSE(compute_.run());
    EXPECT_EQ(gradients_, std::vector(6, value));
    exchange_.run();
    EXPECT_TRUE(compute_.run());
    EXPECT_EQ(seen, std::vector(6, 2 * value));
  }
  EXPECT_THAT(transport_.sent_bytes, ElementsAre(4, 8, 12, 4, 8, 12));
}

TEST_F(ReducerTest, Bf16GradientsTravelAtHalfTheSize) {
  std::vector<BFloat16> wire(6);
  Reducer reducer = make({reinterpret_cast<std::byte*>(wire.data()), DType::bf16, 1, 6});
  backward(reducer, {0, 6}, 1.501F);
  compute_.run();
  exchange_.run();
  EXPECT_THAT(transport_.sent_bytes, ElementsAre(2, 4, 6));
  EXPECT_EQ(gradients_, std::vector(6, 3.0F));
}

TEST_F(ReducerTest, AModelThatForgetsALayerIsCaught) {
  Reducer reducer = make();
  backward(reducer, {0, 3}, 1);
  EXPECT_THROW(reducer.mark_ready({4, 6}, compute_), std::logic_error);
  EXPECT_THROW(reducer.join(compute_), std::logic_error);
}

}  // namespace
}  // namespace lockstep::testing

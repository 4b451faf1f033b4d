// Work that runs beside a recurrence gives the weights that it would have given on the compute stream.
#include <gmock/gmock.h>

#include <cmath>

#include "engine/train/session.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

// Stands for a recurrence, on any device.
class WithRoom final : public Layer {
 public:
  explicit WithRoom(int& forwards_with_background) : forwards_with_background_(forwards_with_background) {}

  void forward(LayerPass& pass, const Context& context) const override {
    forwards_with_background_ += context.background != nullptr ? 1 : 0;
    if (context.background != nullptr) context.background->before_recurrence();
    pass.y = converted(pass.x, pass.x.dtype, context);
    if (context.background != nullptr) context.background->after_recurrence();
  }
  Tensor backward(LayerPass& pass, ConstMatrix dy, bool /*wants_dx*/, const Context& context) const override {
    return pass.writable(dy, context);
  }
  bool replayable() const override { return true; }
  bool leaves_room() const override { return true; }

 private:
  int& forwards_with_background_;
};

class Background : public RankTest {
 protected:
  static constexpr int kSteps = 4;

  struct Outcome {
    std::vector<float> before_gathering;
    std::vector<float> weights;
  };

  static Outcome train(Platform& platform, const ModelDefinition& definition, bool late, GraphUse graphs) {
    const bool on_gpu = rig->on_gpu();
    const SequenceData data = load_sequence_data(
        {.built_in = {.inputs = 512, .outputs = 512, .lengths = LengthPattern::mixed, .max_length = on_gpu ? 200 : 21},
         .batch = on_gpu ? 24 : 3,
         .target_per_step = true});
    Model model(definition, data.shape(), platform.build_target());
    model.initialize(3);
    Session session(platform, model, *data.train, {.optimizer = {.clip = 0.5F}, .graphs = graphs});
    if (late) session.allow_late_updates();
    for (int step = 0; step < kSteps; ++step) session.step();
    Outcome outcome{download<float>(model.parameters().weights(), platform.compute())};
    session.gather_weights();
    outcome.weights = download<float>(model.parameters().weights(), platform.compute());
    return outcome;
  }
};

TEST_F(Background, LateUpdatesGiveTheSameBitsOnceTheWeightsAreGathered) {
  int forwards_with_background = 0;
  const ModelDefinition definition{.build = [&](ModelBuilder& model) {
    model.add_linear("first", 512, 1024, Activation::tanh);
    model.add(std::make_unique<WithRoom>(forwards_with_background));
    model.add_linear("second", 1024, 1024, Activation::tanh);
    model.add(std::make_unique<WithRoom>(forwards_with_background));
    model.add_linear("head", 1024, 512, Activation::none);
  }};
  for (const int ranks : {1, kMostRanks}) {
    Platform* const platform = rig->platform(ranks, Precision::fp32);
    if (platform == nullptr) continue;
    forwards_with_background = 0;
    const Outcome prompt = train(*platform, definition, false, GraphUse::never);
    const Outcome late = train(*platform, definition, true, GraphUse::never);
    EXPECT_EQ(forwards_with_background, 2 * 2 * kSteps);
    EXPECT_TRUE(prompt.before_gathering == prompt.weights);
    EXPECT_FALSE(late.before_gathering == late.weights);
    EXPECT_TRUE(late.weights == prompt.weights) << ranks << " ranks";
  }
}

// A graph has no background work.
TEST_F(Background, GpuGradientsBesideARecurrenceAreThoseWithout) {
  if (!rig->on_gpu()) GTEST_SKIP() << "needs a GPU";
  if (!rig->platform(kMostRanks, Precision::fp32)->kernel_limits().supports(Precision::bf16))
    GTEST_SKIP() << "needs bf16";
  Platform* const platform = rig->platform(1, Precision::bf16);
  if (platform == nullptr) return;
  const ModelDefinition definition = define_model(LstmOptions{.hidden = 512, .layers = 3, .dropout = 0.1F});
  const Outcome without = train(*platform, definition, false, GraphUse::always);
  const Outcome with = train(*platform, definition, true, GraphUse::never);
  const DeviceInfo& device = platform->device().info();
  if (device.multiprocessors >= 128) {
    EXPECT_FALSE(with.before_gathering == with.weights);
  }
  EXPECT_TRUE(train(*platform, definition, true, GraphUse::never).weights == with.weights);

  // cuBLAS may split a sum differently on the two streams. Four steps of Adam move a weight by up to 0.004.
  double squares = 0;
  for (std::size_t i = 0; i < with.weights.size(); ++i) squares += std::pow(with.weights[i] - without.weights[i], 2);
  EXPECT_LT(std::sqrt(squares / static_cast<double>(with.weights.size())), 1e-4);
}

}  // namespace
}  // namespace lockstep::testing

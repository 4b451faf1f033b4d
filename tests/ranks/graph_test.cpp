// A Session's steps have the same bits as a graph and launched one by one.
#include <gmock/gmock.h>

#include "engine/train/session.hpp"
#include "models/attention.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

constexpr int kGraphTestSteps = 14;

// Its launch depends on the step, which a graph would freeze.
struct AddsInOddSteps final : Layer {
  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = converted(pass.x, pass.x.dtype, context);
    if (context.step % 2 == 1) launch(Convert{.from = pass.x, .to = pass.y, .accumulate = true}, context.stream);
  }
  Tensor backward(LayerPass& pass, ConstMatrix dy, bool /*wants_dx*/, const Context& context) const override {
    return pass.writable(dy, context);
  }
};

class Graphs : public RankTest {
 protected:
  struct Setup {
    DataOptions data{.built_in = {.inputs = 6, .outputs = 5, .lengths = LengthPattern::mixed, .max_length = 23},
                     .batch = 7,
                     .target_per_step = true};
    ModelDefinition model = define_model(LstmOptions{.hidden = 12, .layers = 2, .dropout = 0.2F});
    TrainerOptions trainer{.optimizer = {.learning_rate = 0.01F,
                                         .clip = 0.5F,
                                         .schedule = {.kind = ScheduleKind::cosine, .total_steps = kGraphTestSteps}}};
    int micro_batches = 1;
    std::function<void(Platform&, int step)> before_step = [](Platform&, int) {};
  };

  struct Outcome {
    std::vector<float> losses;
    std::vector<float> weights;
    std::vector<StepTimeline> timelines;
    int graph_steps = 0;
  };

  static Platform* platform_of(int ranks) {
    const bool has_bf16 = rig->platform(kMostRanks, Precision::fp32)->kernel_limits().supports(Precision::bf16);
    return rig->platform(ranks, has_bf16 ? Precision::bf16 : Precision::fp32);
  }

  static Outcome train(Platform& platform, Setup setup, GraphUse use) {
    const SequenceData data = load_sequence_data(setup.data);
    Model model(setup.model, data.shape(), platform.build_target());
    model.initialize(3);
    setup.trainer.graphs = use;
    Session session(platform, model,
                    {data.train.get(), platform.transport(), platform.loader_plan(kGraphTestSteps, setup.micro_batches),
                     setup.trainer});
    Outcome outcome;
    platform.spans().record_spans(true);
    platform.spans().start();
    for (int step = 0; step < kGraphTestSteps; ++step) {
      setup.before_step(platform, step);
      outcome.graph_steps += session.step().as_graph ? 1 : 0;
      const PendingTimeline timeline = platform.spans().finish_step();
      outcome.losses.push_back(session.last_loss());
      outcome.timelines.push_back(timeline.read());
    }
    platform.spans().stop();
    session.gather_weights();
    outcome.weights = download<float>(model.parameters().weights(), platform.compute());
    return outcome;
  }

  // Returns the run with graphs, on three ranks.
  static Outcome expect_the_same_bits(const Setup& setup, int graph_steps = kGraphTestSteps - 1) {
    Outcome graphed;
    for (const int ranks : {1, kMostRanks}) {
      Platform* const platform = platform_of(ranks);
      if (platform == nullptr) continue;
      const Outcome launched = train(*platform, setup, GraphUse::never);
      graphed = train(*platform, setup, GraphUse::always);
      EXPECT_EQ(launched.graph_steps, 0);
      EXPECT_EQ(graphed.graph_steps, graph_steps) << ranks << " ranks";
      EXPECT_EQ(graphed.losses, launched.losses) << ranks << " ranks";
      EXPECT_TRUE(graphed.weights == launched.weights) << ranks << " ranks";
    }
    return graphed;
  }
};

TEST_F(Graphs, AReplayHasTheStepsOwnBatchDropoutAndRate) { expect_the_same_bits({}); }

TEST_F(Graphs, LengthsMayChangeAtEveryStep) {
  Setup setup;
  setup.data.built_in.lengths = LengthPattern::random;
  setup.data.built_in.max_length = 60;
  setup.data.batch = 40;
  setup.micro_batches = 2;
  expect_the_same_bits(setup);
}

TEST_F(Graphs, AFilesShortLastBatchAndAShardedExchangeAreServed) {
  Setup setup;
  setup.data = {.train = folder_.write("sorted.ts", sorted_ts_text(35)), .batch = 8};
  setup.model = define_model(LstmOptions{.hidden = 12, .layers = 1, .pooling = Pooling::last});
  setup.trainer.exchange.kind = ExchangeKind::sharded;
  expect_the_same_bits(setup);
}

TEST_F(Graphs, LayersWithinLayersAreServed) {
  Setup setup;
  setup.data.built_in.outputs = setup.data.built_in.inputs;
  setup.model = define_model(AttentionOptions{.hidden = 8});
  expect_the_same_bits(setup);
}

TEST_F(Graphs, ALayerThatDoesNotSayItCanBeReplayedIsNot) {
  Setup setup;
  setup.model.build = [](ModelBuilder& model) {
    model.add(std::make_unique<AddsInOddSteps>());
    model.add_linear("head", model.data().inputs, model.data().outputs, Activation::none);
  };
  expect_the_same_bits(setup, 0);
}

TEST_F(Graphs, AReplayLeavesAloneWhatWasAllocatedSinceItsRecording) {
  std::vector<Tensor> kept;
  Setup setup;
  setup.before_step = [&](Platform& platform, int step) {
    for (int i = 0; step == 5 && i < 64; ++i) {
      const Matrix zeros = kept.emplace_back(platform.context().tensor(DType::f32, 1, 256));
      platform.compute().zero(zeros.data, zeros.bytes());
    }
    if (step != 7) return;
    for (const Tensor& zeros : std::exchange(kept, {}))
      EXPECT_THAT(download<float>(zeros, platform.compute()), ::testing::Each(0.0F));
  };
  expect_the_same_bits(setup);
}

TEST_F(Graphs, NoneIsReplayedOnceItsMemoryMayHaveGoneBackToTheDriver) {
  Setup setup;
  setup.before_step = [](Platform& platform, int step) {
    if (step == 5) platform.memory().flush();
  };
  expect_the_same_bits(setup, 4);
}

TEST_F(Graphs, AReplayIsAccountedForLayerByLayer) {
  const auto passes_in = [](const StepTimeline& timeline) {
    std::vector<SpanKey> passes;
    for (const Span& span : timeline.spans) {
      if (span.activity != Activity::forward && span.activity != Activity::backward) continue;
      passes.emplace_back(span.activity, span.detail);
      EXPECT_GT(span.end_ms, span.begin_ms);
      EXPECT_LE(span.end_ms, timeline.step_ms);
    }
    return passes;
  };
  const Outcome graphed = expect_the_same_bits({});
  const std::vector<SpanKey> launched = passes_in(graphed.timelines.front());
  EXPECT_EQ(launched.size(), 6U);
  for (const StepTimeline& timeline : graphed.timelines) EXPECT_EQ(passes_in(timeline), launched);
}

}  // namespace
}  // namespace lockstep::testing

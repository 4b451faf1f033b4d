#include "tests/ranks/rig.hpp"

#include <algorithm>

#include "engine/run/model_file.hpp"
#include "engine/train/session.hpp"

namespace lockstep::testing {
namespace {

// Loses one tensor's gradient on its way to the real exchange.
struct FaultyExchange final : Exchange {
  FaultyExchange(const ExchangeSetup& setup, ParameterRange lost_range)
      : real(make_allreduce_exchange(setup)),
        lost(setup.gradients.col_range(lost_range.begin, lost_range.size())),
        begin(lost_range.begin) {}

  void sum_loss(Matrix loss, Stream& compute) override { real->sum_loss(loss, compute); }
  void submit(ParameterRange ready, Stream& compute) override {
    if (ready.begin <= begin && begin < ready.end) compute.zero(lost.data, lost.bytes());
    real->submit(ready, compute);
  }
  void update(WeightUpdater& optimizer, Stream& compute) override { real->update(optimizer, compute); }

  std::unique_ptr<Exchange> real;
  Matrix lost;
  Index begin;
};

struct FaultyTransport final : Transport {
  const char* name() const override { return real->name(); }
  void all_reduce(Matrix values, Stream& stream) override {
    if (values.data != skipped) real->all_reduce(values, stream);
  }
  void reduce_scatter(Matrix values, Stream& stream) override { real->reduce_scatter(values, stream); }
  void all_gather(Matrix values, Stream& stream) override { real->all_gather(values, stream); }

  Transport* real = nullptr;
  const std::byte* skipped = nullptr;
};

Weights weights_of(const ParameterStore& parameters, const std::vector<float>& flat) {
  Weights weights;
  for (const auto& [name, shape, range] : parameters.named()) {
    weights[name] = {shape, {flat.begin() + range.begin, flat.begin() + range.end}};
  }
  return weights;
}

}  // namespace

Platform* Rig::platform(int ranks, Precision precision) {
  const auto [entry, is_new] = teams_.try_emplace({ranks, precision});
  Team& team = entry->second;
  if (is_new) {
    MPI_Comm members = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split(job_.native(), job_.rank() < ranks ? 0 : MPI_UNDEFINED, 0, &members), "splitting");
    if (members == MPI_COMM_NULL) return nullptr;
    team.world = std::make_unique<World>(members);
    check_mpi(MPI_Comm_free(&members), "freeing");
    team.platform = std::make_unique<Platform>(*team.world, PlatformOptions{placement_, precision});
  }
  return team.platform.get();
}

Trained Rig::train(Recipe recipe, int ranks) {
  Platform* const own = platform(ranks, recipe.precision);
  if (own == nullptr) return {};
  recipe.data.target_per_step = recipe.model.pooling == Pooling::none;
  SequenceData data = load_sequence_data(recipe.data);
  ModelDefinition definition = define_model(recipe.model);
  definition.build = [&, build = definition.build](ModelBuilder& builder) {
    build(builder);
    if (recipe.make_loss) builder.set_loss(recipe.make_loss());
  };
  Model model(definition, data.shape(), own->build_target());
  ParameterStore& parameters = model.parameters();
  for (const NamedParameter& each : parameters.named()) {
    if (each.name != recipe.zeroed_gradient) continue;
    recipe.trainer.make_exchange = [range = each.range](const ExchangeSetup& setup) {
      return std::make_unique<FaultyExchange>(setup, range);
    };
  }
  const std::vector<float> initial =
      recipe.init ? read_weights(*recipe.init, model, data).flat : parameters.initial_values(recipe.data.seed);
  parameters.upload(initial, own->compute());

  FaultyTransport transport;
  transport.real = own->transport();
  const StepperPlan plan{data.train.get(), ranks > 1 ? &transport : nullptr,
                         own->loader_plan(recipe.loop.steps, recipe.loop.micro_batches), recipe.trainer};
  Session trainer(*own, model, plan);
  Profiler profiler(*own, parameters);
  if (recipe.skipped_bucket) {
    transport.skipped = parameters.gradients().col_range(trainer.buckets().at(*recipe.skipped_bucket).begin, 1).data;
  }

  Trained trained{.initial = weights_of(parameters, initial), .buckets = trainer.buckets().size()};
  trained.result = run_training(*own, model, trainer, profiler, data, recipe.loop,
                                {.on_step = [&](const StepReport& report) { trained.losses.push_back(report.loss); }});
  const std::vector<float> flat = download<float>(parameters.weights(), own->compute());
  trained.weights = weights_of(parameters, flat);

  const auto replicas =
      own->world().gather(std::string(reinterpret_cast<const char*>(flat.data()), flat.size() * sizeof(float)));
  if (!recipe.skipped_bucket) {
    EXPECT_EQ(std::ranges::count(replicas, replicas.front()), ranks) << "the ranks' weights drifted apart";
  }
  return trained;
}

}  // namespace lockstep::testing

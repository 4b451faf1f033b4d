#include "engine/predict/outputs.hpp"

namespace lockstep::predict {
namespace {

void collect(const PackedIndex& index, std::span<const float> values, const StoredSource& source, Outputs& outputs) {
  const SampleList& samples = source.samples();
  const DataShape shape = source.shape();
  const bool every_step = shape.target_per_step && samples.window() == 0;
  for (int slot = 0; slot < index.sequences; ++slot) {
    const Stretch sample = samples[index.ids[slot]];
    const Stretch& sequence = samples.sequence_of(index.ids[slot]);
    for (int step = every_step ? 0 : index.lengths[slot] - 1; step < index.lengths[slot]; ++step) {
      const Index row = sample.first + step;
      const Index position = samples.set().position_of(sequence, outputs.of_steps ? std::optional(row) : std::nullopt);
      outputs.items.push_back({position, &sequence, row, std::ssize(outputs.values)});
      const std::span own =
          values.subspan((shape.target_per_step ? index.row(slot, step) : slot) * shape.outputs, shape.outputs);
      outputs.values.insert(outputs.values.end(), own.begin(), own.end());
    }
  }
}

}  // namespace

Outputs run_model(Platform& platform, Model& model, StoredSource& source) {
  const Context context = platform.context();
  Outputs outputs{.of_steps = source.shape().target_per_step || source.samples().window() > 0};
  Loader loader = platform.loader(source, platform.loader_plan(source.steps_per_epoch(), 1));
  for (Index step = 0; step < source.steps_per_epoch(); ++step) {
    const StepBatches batches = loader.next();
    for (const Batch& batch : batches.micro_batches) {
      collect(batch.layout.host, download<float>(model.forward(batch, context)->outputs, context.stream), source,
              outputs);
    }
  }
  std::ranges::stable_sort(outputs.items, {}, &Item::position);
  return outputs;
}

}  // namespace lockstep::predict

#include "engine/train/evaluation.hpp"

#include <algorithm>
#include <array>

#include "engine/train/inference.hpp"
#include "engine/train/scores.hpp"

namespace lockstep {
namespace {

double count_correct(const std::vector<float>& logits, const std::vector<int>& labels) {
  const std::size_t classes = logits.size() / labels.size();
  double correct = 0;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    const std::span<const float> scores = std::span(logits).subspan(row * classes, classes);
    correct += std::ranges::max_element(scores) - scores.begin() == labels[row] ? 1 : 0;
  }
  return correct;
}

double known_targets_of(const Batch& batch, Stream& stream) {
  Index count = 0;
  stream.copy(&count, batch.known_targets, sizeof count);
  stream.synchronize();
  return static_cast<double>(count);
}

}  // namespace

Validation evaluate(Platform& platform, Model& model, const SequenceData& data, int micro_batches) {
  SampleSource& source = *data.valid;
  const DataShape shape = source.shape();
  const Context context = platform.context();
  Stream& stream = context.stream;
  const Tensor batch_loss = context.tensor(DType::f32, 1, 1);
  std::optional<RegressionScores> scores;
  if (shape.task == Task::regress) scores.emplace(data);

  // Sums, not means, so that ranks with unequal shares weigh in rightly.
  std::array<double, 4> sums{};
  double& sequences = sums[0];
  double& rows = sums[1];  // of targets. One that lacks some values counts with the share that it has
  double& loss = sums[2];
  double& correct = sums[3];
  const auto values_a_row = static_cast<double>(shape.target_values());
  infer(platform, model, source, micro_batches, [&](const Batch& batch, ConstMatrix on_device) {
    stream.zero(batch_loss.view().data, sizeof(float));
    model.loss().apply(on_device, batch, shape.target_values(), batch_loss.view().at<float>(), DType::f32, context);

    const std::vector<float> outputs = download<float>(on_device, stream);
    const double factor = batch.known_targets != nullptr ? known_targets_of(batch, stream) / values_a_row : 1;
    sequences += batch.layout.host.sequences;
    loss += factor * download<float>(batch_loss, stream).front();
    if (scores) {
      rows += static_cast<double>(scores->add(batch.layout.host, outputs, download<float>(batch.targets, stream))) /
              values_a_row;
      return;
    }
    const std::vector<int> labels = download<int>(batch.targets, stream);
    rows += static_cast<double>(std::ranges::count_if(labels, [](int label) { return label >= 0; }));
    correct += count_correct(outputs, labels);
  });
  platform.world().sum(sums);

  Validation validation = scores ? scores->finish(platform.world()) : Validation();
  validation.count = static_cast<Index>(sequences);
  validation.loss = loss / rows;
  if (!scores) validation.accuracy = correct / rows;
  return validation;
}

}  // namespace lockstep

#include "engine/train/evaluation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/train/inference.hpp"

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

// Each row adds the mean over its `cols`. For an image, the scaling has a column a channel, and repeats.
double squared_error(const std::vector<float>& outputs, const std::vector<float>& targets, Index cols,
                     const ColumnScaling& scaling) {
  double sum = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    sum +=
        std::pow((static_cast<double>(outputs[i]) - targets[i]) * scaling.deviation[i % scaling.deviation.size()], 2);
  }
  return sum / static_cast<double>(cols);
}

}  // namespace

Validation evaluate(Platform& platform, Model& model, const SequenceData& data, int micro_batches) {
  SampleSource& source = *data.valid;
  const ColumnScaling& target_scaling = data.normalization.targets;
  const bool classify = source.shape().task == Task::classify;
  const Context context = platform.context();
  Stream& stream = context.stream;
  const Tensor batch_loss = context.tensor(DType::f32, 1, 1);

  // Sums, not means, so that ranks with unequal shares weigh in rightly.
  std::array<double, 4> sums{};
  double& sequences = sums[0];
  double& targets = sums[1];
  double& loss = sums[2];
  double& score = sums[3];
  infer(platform, model, source, micro_batches, [&](const Batch& batch, ConstMatrix on_device) {
    stream.zero(batch_loss.view().data, sizeof(float));
    model.loss().apply(on_device, batch, batch.targets.cols, batch_loss.view().at<float>(), DType::f32, context);

    const std::vector<float> outputs = download<float>(on_device, stream);
    sequences += batch.layout.host.sequences;
    targets += static_cast<double>(batch.targets.rows);
    loss += download<float>(batch_loss, stream).front();
    score += classify
                 ? count_correct(outputs, download<int>(batch.targets, stream))
                 : squared_error(outputs, download<float>(batch.targets, stream), batch.targets.cols, target_scaling);
  });
  platform.world().sum(sums);

  Validation validation;
  validation.count = static_cast<Index>(sequences);
  validation.loss = loss / targets;
  if (classify) {
    validation.accuracy = score / targets;
  } else {
    validation.rmse = std::sqrt(score / targets);
  }
  return validation;
}

}  // namespace lockstep

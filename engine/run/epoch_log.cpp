#include "engine/run/epoch_log.hpp"

#include "engine/record/metrics.hpp"

namespace lockstep {

EpochLog::EpochLog(const std::filesystem::path& file, const std::filesystem::path& metrics, Index step,
                   Index steps_per_epoch)
    : steps_per_epoch_(steps_per_epoch), epochs_(read_epochs(file)), file_(file, OutputFile::Mode::append) {
  const Index last_end = step - step % steps_per_epoch;
  if (last_end == step) return;
  read_metrics(metrics, [&](const StepReport& report) {
    if (report.step > last_end) add_step(report);
  });
}

void EpochLog::add_step(const StepReport& report) {
  loss_sum_ += static_cast<float>(report.loss);  // as the metrics have it, so that a resumed run gets the same sum
  ++steps_;
}

EpochResult EpochLog::end_epoch(Index step, const Validation& validation) {
  EpochResult result{step / steps_per_epoch_, step, loss_sum_ / static_cast<double>(steps_), validation};
  loss_sum_ = 0;
  steps_ = 0;
  file_.write(epoch_line(result));
  file_.flush();

  Validation& kept = epochs_.emplace_back(result).validation;
  kept.by_lead = std::vector<Scores>();
  kept.by_id = std::vector<NamedScores>();
  kept.by_target = std::vector<NamedScores>();
  kept.examples = std::vector<ExampleSeries>();
  return result;
}

}  // namespace lockstep

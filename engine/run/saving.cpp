// The stages of a run that write to its folder.
#include <nlohmann/json.hpp>

#include "engine/record/summary.hpp"
#include "engine/report/page.hpp"
#include "engine/run/model_file.hpp"
#include "engine/run/training_run.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string rescue_weights(const std::function<void(const fs::path&)>& save_in) try {
  const fs::path other = create_new_folder("rescued-");
  save_in(other);
  return fmt::format("; the weights were saved in {} instead", other.string());
} catch (const std::runtime_error& error) {
  return fmt::format(", and the weights could not be saved under runs/ either: {}", error.what());
}

}  // namespace

// Communicates. Rank 0 writes to the folder. If that has been removed, `rescue` gets a new folder for the weights.
void TrainingRun::write_to_folder(const std::function<void()>& write,
                                  const std::function<void(const fs::path&)>& rescue) {
  world_.agree([&] {
    if (!folder_) return;
    try {
      folder_->use(write);
    } catch (const std::runtime_error&) {
      if (!folder_->was_removed()) throw;
      const std::string saved = platform_.rehearsal() ? "" : rescue_weights(rescue);
      throw std::runtime_error(
          fmt::format("the folder {} was removed during the run{}", folder_->name().string(), saved));
    }
  });
}

void TrainingRun::save_checkpoint(const RunPosition& position, std::span<const float> best_weights) {
  Checkpoint checkpoint = capture(world_, position, best_weights, model_.parameters(), *stepper_, platform_.compute());
  checkpoint.settings = front_end_.settings();
  checkpoint.planned_steps = start_.steps;
  const auto save = [&] {
    try {
      write_checkpoint(folder_->prepare_checkpoint(), checkpoint);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(
          fmt::format("no checkpoint of step {}: {}{}", position.step, error.what(), last_checkpoint_note()));
    }
  };
  write_to_folder(save, [&](const fs::path& other) {
    write_checkpoint(other / kCheckpointName, checkpoint);
    save_model_in(other);
  });
  saved_step_ = position.step;
}

void TrainingRun::save_model_in(const fs::path& folder) {
  save_model(folder / kModelName, model_, data_, platform_.compute());
}

void TrainingRun::save_record() {
  RunRecord run = record_;
  run.folder = folder_->path();
  run.name = fs::weakly_canonical(run.folder).filename().string();
  write_file_atomically(run.folder / "trace.json", trace_json(run.timeline, world_.size(), run.rehearsed()));
  run.curves = read_curves(run.folder / "metrics.jsonl", run.result.warmup_steps);
  write_file_atomically(run.folder / "report.html",
                        render_report({.title = run.name, .runs = {run}}, front_end_.spelling()));
  folder_->write_summary(json_text(summary_json(record_, front_end_.spelling())));
}

std::string TrainingRun::last_checkpoint_note() const {
  const auto path = folder_ && saved_step_ > 0 ? folder_->latest_checkpoint() : std::nullopt;
  if (!path) return "";
  return fmt::format(". The checkpoint of step {} stands, in {}", saved_step_,
                     (folder_->name() / path->filename()).string());
}

}  // namespace lockstep

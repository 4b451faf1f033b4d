#include "engine/run/run_start.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/io/fingerprint.hpp"
#include "engine/run/model_file.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

StartingWeights first_weights(const TrainingOptions& options, Model& model, const SequenceData& data) {
  if (options.fine_tune) return weights_to_fine_tune(model_file_in(*options.fine_tune), model, data, options.data.seed);
  if (options.init) return read_weights(model_file_in(*options.init), model, data);
  return {model.parameters().initial_values(options.data.seed)};
}

// `needed` is false for a finished run that is asked for nothing more, as that is done even if its checkpoint is
// damaged.
std::optional<Checkpoint> matching_checkpoint(const RunFolder& folder, const FrontEnd& front_end, bool needed) {
  const std::optional<std::filesystem::path> path = folder.latest_checkpoint();
  if (!path) return std::nullopt;
  Checkpoint checkpoint;
  try {
    checkpoint = read_checkpoint(*path);
  } catch (const InputError& error) {
    if (!needed) return std::nullopt;
    throw InputError(
        fmt::format("cannot resume from the checkpoint: {}. Put back a copy, or pass {} in place of {} to start afresh",
                    error.what(), setting::kOverwrite, setting::kResume));
  }
  const std::string changes = front_end.changes_since(checkpoint.settings);
  if (changes.empty()) return checkpoint;
  throw InputError(
      fmt::format("cannot resume {} with what would change its result: {}. Repeat the run's own command, or start a "
                  "new run from its weights with {} {}",
                  folder.name().string(), changes, setting::kInit, path->string()));
}

std::optional<RunStart> read_folder(const RunFolder& folder, const TrainingOptions& options, const FrontEnd& front_end,
                                    Model& model, const SequenceData& data, Index steps) {
  const bool length_given = options.steps || options.epochs;
  const std::optional<FinishedRun> finished = folder.finished_run();
  const bool wants_more = !finished || (length_given && steps > finished->steps && !finished->stopped_early);
  const std::optional<Checkpoint> checkpoint = matching_checkpoint(folder, front_end, wants_more);

  if (finished && (!wants_more || !checkpoint)) {
    RunStart start{.steps = finished->steps, .already_finished = true};
    if (wants_more) {
      start.notes.push_back(
          fmt::format("It has no checkpoint, so it cannot go on to step {}. {} {} starts a new run from its weights.",
                      steps, setting::kInit, folder.name().string()));
    }
    try {
      start.state.weights = read_weights(folder.path() / kModelName, model, data).flat;
    } catch (const InputError&) {
      // It is finished all the same. Only after_training needs the weights.
    }
    return start;
  }
  if (!checkpoint) return std::nullopt;

  RunStart start{state_in(*checkpoint, model.parameters()), length_given ? steps : checkpoint->planned_steps};
  const Index step = checkpoint->position.step;
  if (step > start.steps) {
    throw InputError(fmt::format("{} is already at step {}, past the {} asked for; raise {} or {}",
                                 folder.name().string(), step, start.steps, setting::kSteps, setting::kEpochs));
  }
  if (options.data.rules_version < kDataRulesVersion) {
    start.notes.emplace_back(
        "An earlier Lockstep began this run, so it goes on with the samples that one made of the data. A new run may "
        "read the same files differently, as at gaps in time.");
  }
  if (options.trainer.optimizer.schedule.kind == ScheduleKind::cosine && start.steps != checkpoint->planned_steps) {
    start.notes.push_back(
        fmt::format("The cosine was to end at step {}. From here the rate follows one that ends at step {}.",
                    checkpoint->planned_steps, start.steps));
  }
  return start;
}

}  // namespace

void require_same_fingerprint(const World& world, const std::string& settings, std::uint64_t fingerprint) {
  const std::vector<std::string> all = world.gather(std::to_string(fingerprint));
  const auto odd = std::ranges::find_if(all, [&](const std::string& each) { return each != all.front(); });
  if (odd == all.end()) return;
  throw SharedFailure(fmt::format("the ranks were given different files: the data of {} on rank {} is not that on rank "
                                  "0. Each rank needs the whole of it, and takes its own share",
                                  settings, odd - all.begin()),
                      kExitBadInput);
}

int data_rules_to_resume(const World& world, const std::filesystem::path& folder) {
  int version = kDataRulesVersion;
  world.agree([&] {
    try {
      const auto checkpoint = world.is_root() ? latest_checkpoint_in(folder) : std::nullopt;
      if (checkpoint) version = data_rules_of_checkpoint(*checkpoint);
    } catch (const std::runtime_error&) {
      // What is wrong is said when the folder is opened and all of the checkpoint is read.
    }
    if (version <= kDataRulesVersion) return;
    throw InputError(fmt::format("{} was begun by a later Lockstep, which reads data by other rules; upgrade this one",
                                 folder.string()));
  });
  world.broadcast(std::as_writable_bytes(std::span(&version, 1)));
  return version;
}

RunStart start_afresh(const World& world, const TrainingOptions& options, Model& model, const SequenceData& data,
                      Index steps) {
  RunStart start{.steps = steps};
  world.agree([&] {
    StartingWeights weights = first_weights(options, model, data);
    start.state.weights = std::move(weights.flat);
    start.notes = std::move(weights.notes);
  });
  if (const Index warmup = options.trainer.optimizer.schedule.warmup_steps; warmup > steps && steps > 0) {
    start.notes.push_back(
        fmt::format("The run ends before its warm-up does: {} {} counts steps.", setting::kWarmup, warmup));
  }
  if (options.init || options.fine_tune) {
    Fingerprint fingerprint;
    fingerprint.add(std::as_bytes(std::span(start.state.weights)));
    require_same_fingerprint(world, fmt::to_string(options.init ? setting::kInit : setting::kFineTune),
                             fingerprint.value());
  }
  return start;
}

std::optional<RunStart> start_from_folder(const World& world, const RunFolder* folder, const TrainingOptions& options,
                                          const FrontEnd& front_end, Model& model, const SequenceData& data,
                                          Index steps) {
  std::optional<RunStart> found;
  world.agree([&] {
    if (folder != nullptr) folder->use([&] { found = read_folder(*folder, options, front_end, model, data, steps); });
  });
  const bool exists = found.has_value();
  RunStart start = std::move(found).value_or(RunStart());
  std::array<Index, 3> on_root{exists, start.steps, start.already_finished};
  world.broadcast(std::as_writable_bytes(std::span(on_root)));
  if (on_root[0] == 0) return std::nullopt;
  start.steps = on_root[1];
  start.already_finished = on_root[2] != 0;
  share(world, start.state);
  return start;
}

}  // namespace lockstep

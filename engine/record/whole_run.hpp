// The parts of a run's wall time, from the start of its process to its summary, as rank 0 went through them.
#pragma once

#include <array>

#include "engine/record/profile.hpp"

namespace lockstep {

enum class RunStage { start_up, training, validation, checkpoints, ending };
inline constexpr std::array kRunStageNames{"start-up", "training", "validation", "checkpoints", "ending"};
constexpr const char* name_of(RunStage stage) { return kRunStageNames.at(static_cast<std::size_t>(stage)); }

enum class RunPart {
  launcher,
  program,
  mpi,
  data,
  context,
  connect,
  model,
  warmup,
  steps,
  validation,
  checkpoints,
  measuring,
  closing,
  saving,
};

struct RunPartInfo {
  const char* name;  // in summary.json
  RunStage stage;
  const char* label;
  const char* meaning;
};

// In the order of RunPart, which is the order in which they begin.
inline constexpr auto kRunParts = std::to_array<RunPartInfo>({
    {"launcher", RunStage::start_up, "mpirun", "The launcher's own start, until it started rank 0."},
    {"program", RunStage::start_up, "loading the program", "Its libraries included."},
    {"mpi", RunStage::start_up, "starting MPI", "Until the ranks had met."},
    {"data", RunStage::start_up, "reading data", "A GPU opens meanwhile."},
    {"context", RunStage::start_up, "opening the device", "The driver, the device's context and its streams."},
    {"connect", RunStage::start_up, "connecting ranks", "Setting up the transport, and its first sum."},
    {"model", RunStage::start_up, "building the model",
     "The layers, the first weights or the checkpoint, and the optimizer."},
    {"warmup", RunStage::start_up, "warming up", "What the first steps took beyond the usual."},
    {"steps", RunStage::training, "training", "The steps."},
    {"validation", RunStage::validation, "validation", "Scoring the held-out data."},
    {"checkpoints", RunStage::checkpoints, "checkpoints", "Copying the state to the host, and waiting for the writer."},
    {"measuring", RunStage::ending, "measuring", "Replaying steps and gathering the ranks' times for the diagnosis."},
    {"closing", RunStage::ending, "closing", "Releasing the memory, the device and MPI."},
    {"saving", RunStage::ending, "saving", "Waiting for the model and the other files to reach the disk."},
});

constexpr const RunPartInfo& info_of(RunPart part) { return kRunParts.at(static_cast<std::size_t>(part)); }

constexpr double kLeastShownShare = 0.001;  // of the run; a smaller part is only stored

struct TimedRunPart {
  RunPartInfo info;
  double ms = 0;
};

// The parts that took any time, in order. It is empty for a run that did not store them. Parts that only a later
// version knows are counted together, as one of the ending.
std::vector<TimedRunPart> whole_run_parts(const RunProfile& profile);
double stage_ms(const RunProfile& profile, RunStage stage);

}  // namespace lockstep

// Where a run starts: from new weights, from saved ones, or from its checkpoint.
#pragma once

#include "engine/run/front_end.hpp"
#include "engine/run/options.hpp"
#include "engine/run/training_state.hpp"

namespace lockstep {

struct RunStart {
  TrainingState state;  // at step 0 it has only weights
  Index steps = 0;      // where to stop
  bool already_finished = false;
  std::vector<std::string> notes;  // on rank 0
};

// Communicates, and throws a SharedFailure unless all ranks have the same. `settings` names the files.
void require_same_fingerprint(const World& world, const std::string& settings, std::uint64_t fingerprint);

// Communicates. Returns the rules_version under which to load the data of a run that resumes in this folder.
int data_rules_to_resume(const World& world, const std::filesystem::path& folder);

// Both communicate. `steps` is what the settings, or else the defaults, ask for.
RunStart start_afresh(const World& world, const TrainingOptions& options, Model& model, const SequenceData& data,
                      Index steps);
// Returns nothing if there is nothing to resume. Only rank 0 has the folder.
std::optional<RunStart> start_from_folder(const World& world, const RunFolder* folder, const TrainingOptions& options,
                                          const FrontEnd& front_end, Model& model, const SequenceData& data,
                                          Index steps);

}  // namespace lockstep

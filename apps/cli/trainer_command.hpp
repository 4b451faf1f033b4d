// A trainer's settings come from its command line, then from --config, and then from the run of --fine-tune.
#pragma once

#include "apps/cli/flags.hpp"
#include "engine/run/options.hpp"

namespace lockstep {

struct TrainedKind {
  std::string name;                     // as the key "model" of its description has it
  std::vector<std::string> size_flags;  // of a user's own trainer
};

// Takes the place of Flags::parse, once all of the trainer's flags are declared. Afterwards the flags' arguments() need
// no --config, and the options have the recipe to fine-tune with and the data rules of the run to resume.
bool parse_trainer_command(const World& world, const Arguments& arguments, const TrainedKind& kind, Flags& flags,
                           TrainingOptions& options);

}  // namespace lockstep

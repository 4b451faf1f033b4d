// Which flags must be the same on every rank, and which must stay the same when a run is resumed. A flag that is not
// listed in settings.cpp is taken to change the result, so a new one is safe by default.
#pragma once

#include "apps/cli/program.hpp"
#include "engine/run/checkpoint.hpp"

namespace lockstep {

class Model;
struct SequenceData;
struct TrainingOptions;

// Such files are compared by their contents, so each machine may have its own copy.
bool names_an_input_file(const std::string& name);
// Also true of a --link that is neither a name nor a rate.
bool names_a_file(const std::string& name, const std::string& value);

// Returns each flag with its value, in order. A toggle's value is empty.
std::vector<std::pair<std::string, std::string>> spelled_flags(const Arguments& arguments);

// Communicates, and throws a SharedFailure that names the difference.
void require_same_flags(const World& world, const Arguments& arguments);

// Returns all that decides the weights after a given step, beyond rounding.
Settings result_settings(const Arguments& arguments, const TrainingOptions& options, const Model& model,
                         const SequenceData& data);

// Compares what the settings mean, not how they were typed. The result is empty if nothing changed, and otherwise reads
// "--lr is 0.1 now but 0.01 in the checkpoint".
std::string changes_between(const Settings& stored, const Settings& now);

}  // namespace lockstep

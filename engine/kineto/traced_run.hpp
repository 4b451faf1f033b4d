// PyTorch's profiler traces as a run. docs/traces.md says what is read and how.
#pragma once

#include "engine/record/run_record.hpp"

namespace lockstep::kineto {

// Whether the path is meant as a trace or a folder of them, and not as one of Lockstep's runs.
bool names_traces(const std::filesystem::path& path);

// Each path is a trace or a folder of them, all of one job. The record has its diagnosis and its timeline. Any fault of
// the files is an InputError.
RunRecord read_traced_run(const std::vector<std::filesystem::path>& paths);

}  // namespace lockstep::kineto

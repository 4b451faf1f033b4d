// The writer and the reader of summary.json. docs/outputs.md describes its fields; none may be renamed or removed.
#pragma once

#include "engine/io/json.hpp"
#include "engine/record/run_record.hpp"

namespace lockstep {

Json summary_json(const RunRecord& run, const Spelling& spelling);

// `path` is a run's folder or its summary.json. One that is missing, damaged or of a later format is an InputError.
RunRecord read_summary(const std::filesystem::path& path, const Spelling& spelling);

// Adds the curves, the timeline and the validation's examples from the run's folder. They can be large, and only a
// report needs them.
void read_history(RunRecord& run);

}  // namespace lockstep

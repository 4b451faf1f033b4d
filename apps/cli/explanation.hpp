// A run's record as text for the terminal. A trainer and `lockstep explain` print the same account and findings.
#pragma once

#include "engine/record/run_record.hpp"
#include "engine/report/drawing/table.hpp"

namespace lockstep {

struct ExplanationOptions {
  std::size_t first_note = 0;  // earlier ones have been printed already
  bool detail = false;         // by layer, bucket and kernel
};

// The loss, the validation, the speed and the memory.
std::string result_text(const RunRecord& run);
// The wall time by stage. For a run that did not store it, this is its start-up.
std::string whole_run_text(const RunProfile& profile);
std::string explanation(const RunRecord& run, const ExplanationOptions& options = {});

// The text is broken into lines. The first begins with `label`, and the others are indented as far.
std::string labelled(const std::string& label, const std::string& text);
std::string labelled(const std::string& label, std::span<const std::string> paragraphs);
// The title, aligned columns and the caption, after a blank line. A table with no rows gives nothing.
std::string table_text(const report::Table& table);

}  // namespace lockstep

// The sections of the page. Each function returns HTML, which is empty if the run lacks the data for it.
#pragma once

#include "engine/diagnosis/comparison.hpp"
#include "engine/report/drawing/figure.hpp"
#include "engine/report/drawing/table.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/report/sections/run_view.hpp"

namespace lockstep::report {

// overview.cpp
// The run's own verdict, or a plain statement of its step if it has none. This is text, not HTML.
std::string verdict_of(const RunRecord& run);
std::string rehearsal_banner(const RunRecord& run);
std::string headline_figures(const RunRecord& run);
std::string setup_html(const RunRecord& run);
std::string runs_table(const std::vector<RunRecord>& runs);

// findings.cpp
std::string findings_html(const RunRecord& run, const Spelling& spelling);

// bars.cpp
// A stacked bar for each rank. All runs are on one scale.
Figure draw_account_bars(std::span<const RunRecord> runs, const std::string& title);
std::string account_table(const RunRecord& run);

// waterfall.cpp
// From the ideal step to the measured one. `headline` is a verdict that the page has already given.
std::string comparison_waterfall(const Comparison& comparison, const std::string& headline);
// From a run's useful compute to its step.
std::string run_waterfall(const RunRecord& run);
// From the program's start to its end.
std::string whole_run_waterfall(const RunProfile& profile);

// timeline.cpp
std::string timeline_html(const RunRecord& run, std::size_t most_spans);

// detail.cpp
// Very many buckets are timed in groups, and then a row is a range of them. The terminal shows this table too.
Table bucket_table(const RunRecord& run);
// The first rank's. The terminal shows these two as well.
Table kernel_table(const RunRecord& run);
// The idle time and the overlap of each rank of a PyTorch job.
Table trace_table(const RunRecord& run);
// The samples and tokens of each rank.
Table work_table(const RunRecord& run);
// Tables by layer, by bucket and by rank, and of the start-up.
std::string detail_html(const RunRecord& run);

// terms.cpp
std::string terms_html();

// curves.cpp
std::string run_curves(const RunRecord& run);
// The losses of several runs in one chart.
std::string loss_overlay(const std::vector<RunRecord>& runs);

}  // namespace lockstep::report

// report.html: one file that needs no network, drawn from what runs stored.
#pragma once

#include "engine/diagnosis/comparison.hpp"
#include "engine/report/drawing/chart.hpp"
#include "engine/report/drawing/table.hpp"

namespace lockstep {

struct ReportPage {
  std::string title;
  std::string verdict;                  // if empty, that of the only run or of the first comparison
  std::vector<std::string> paragraphs;  // under the verdict
  std::vector<RunRecord> runs;
  std::vector<Comparison> comparisons;  // each is a waterfall
  std::vector<Chart> charts;
  std::vector<report::Table> tables;  // under the charts
};

// A section is left out if a run lacks the data for it.
std::string render_report(ReportPage page, const Spelling& spelling);

namespace report {
// Puts sections of HTML into a page that has the report's styles, scripts and list of terms. The title is plain text.
std::string whole_page(const std::string& title, const std::string& body);
}  // namespace report

}  // namespace lockstep

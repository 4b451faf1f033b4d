// report.html: one file that needs no network, drawn from what runs stored.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "engine/io/json.hpp"
#include "engine/report/chart.hpp"
#include "engine/report/table.hpp"

namespace lockstep {

struct ReportedRun {
  std::string name;
  Json summary;
  std::filesystem::path folder;  // its metrics.jsonl and trace.json are drawn if they are there
};

struct ReportPage {
  std::string title;
  std::string verdict;                  // if empty, that of the only run or of the first comparison
  std::vector<std::string> paragraphs;  // under the verdict
  std::vector<ReportedRun> runs;
  std::vector<Json> comparisons;  // as `lockstep compare --json` prints them; each is a waterfall
  std::vector<Chart> charts;
  std::vector<report::Table> tables;  // under the charts
};

// Missing fields and damaged files cost only the sections that need them.
std::string render_report(const ReportPage& page);

// The text of an .svg file with the runs' stacked bars on one scale, such as before and after a change.
std::string render_accounts_svg(const std::string& title, const std::vector<ReportedRun>& runs);

}  // namespace lockstep

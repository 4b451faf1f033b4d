// report.html: one file that needs no network, drawn from what runs stored.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "engine/io/json.hpp"

namespace lockstep {

struct ChartSeries {
  std::string name;
  std::vector<std::pair<double, double>> points;
  bool modelled = false;  // drawn dashed, and labelled so
};

struct Chart {
  std::string title;
  std::string x_label;
  std::string y_label;
  bool log_x = false;
  bool log_y = false;
  std::vector<ChartSeries> series;
  std::optional<std::pair<double, std::string>> mark;  // a labelled line at this x
  std::string caption;
};

struct ReportedRun {
  std::string name;
  Json summary;
  std::filesystem::path folder;  // its metrics.jsonl and trace.json are drawn if they are there
};

struct ReportPage {
  std::string title;
  std::string verdict;
  std::vector<std::string> paragraphs;  // under the verdict
  std::vector<ReportedRun> runs;
  std::vector<Json> comparisons;  // as `lockstep compare --json` prints them; each is a waterfall
  std::vector<Chart> charts;
};

std::string render_report(const ReportPage& page);

}  // namespace lockstep

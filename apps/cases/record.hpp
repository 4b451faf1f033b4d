// What a case leaves in its folder, beside the folders of its runs.
#pragma once

#include "apps/cases/catalog.hpp"

namespace lockstep::classic {

struct Record {
  const Case& which;
  const Setting& setting;
  const Story& story;
  const std::vector<Run>& runs;  // all of them, in order
  std::filesystem::path folder;
};

// The text of case.json, which is also what --json prints.
std::string record_json(const Record& record);
// report.html, each picture as an .svg file, and last case.json.
void write_record(const Record& record);

}  // namespace lockstep::classic

// A case's story for the terminal, as case.json and as a report.
#pragma once

#include "apps/cases/story/story.hpp"

namespace lockstep::classic {

struct CaseResult {
  int number = 0;
  std::string complaint;
  const Conditions& conditions;
  const Story& story;
  const std::vector<Run>& runs;  // all of them, in order
  std::filesystem::path folder;
};

std::string story_text(const Story& story);
// Writes report.html, each picture as an .svg file, and last case.json, whose text it returns.
std::string write_case_files(const CaseResult& result);

}  // namespace lockstep::classic

// What a case found. The terminal, case.json and report.html all show this.
#pragma once

#include "apps/cases/lab/lab.hpp"
#include "engine/report/drawing/chart.hpp"
#include "engine/report/drawing/table.hpp"

namespace lockstep::classic {

struct Picture {
  std::string file;  // without .svg
  Chart chart;
};

struct Story {
  std::string mistake;
  std::string cure;
  Run before;
  Run after;
  std::vector<std::string> known_for;  // the findings that the mistake leads to on a GPU
  std::vector<std::string> left_out;   // findings that the second run avoids, although nothing cures them

  std::vector<Run> side_by_side;                 // the runs that the report draws in full
  std::vector<std::pair<Run, Run>> comparisons;  // one rank and two, for a waterfall each
  std::vector<report::Table> tables;
  std::vector<Picture> pictures;
  std::string verdict;
  std::vector<std::string> conclusions;
  std::vector<std::string> caveats;  // what is real, and what is modelled, simulated or scaled down
};

// Adds a caveat if the mistake ran for fewer steps than the model's built-in workload has.
void note_fewer_steps(Story& story, const ModelKind& kind);
// Adds a caveat wherever the verdict rests on a model, on short runs, or on runs that were disturbed.
void qualify(Story& story, bool quick, const std::vector<Run>& runs);

// What became of a finding. A cost is zero where the run does not have it.
struct Outcome {
  std::string cause;
  double before_ms = 0;
  double after_ms = 0;
  const char* word = "";  // "removed", "shrunk", "not cured", "left out", "new" or "not found here"
};

// Of each cause that the mistake is known for, or that either run has.
std::vector<Outcome> outcomes_of(const Story& story);
report::Table before_and_after(const Story& story);

struct Case {
  int number;
  const char* complaint;
  Story (*investigate)(Lab&);
  bool has_link;  // whether it ever runs on two ranks
};

// The story for the terminal.
std::string story_text(const Story& story);
// Writes report.html, each picture as an .svg file, and last case.json, whose text it returns.
std::string write_case_files(const Case& which, const Story& story, const MachineLab& lab);

}  // namespace lockstep::classic

// Finds where rows are missing from a table, so that no window spans such a place.
#pragma once

#include "engine/data/time/spacing.hpp"

namespace lockstep {

struct GapRule {
  TimeSpacing spacing;
  double most_steps = 1;  // from one row of a window to the next
};

// Working days have holidays, and uneven times have no one step, so those get more room.
GapRule usual_gap_rule(const SpacingEstimate& estimate);

// Places where two neighbouring rows are over a step apart.
struct Holes {
  Index count = 0;
  std::string first;  // "90 days long and ends at row 12 (log.csv:13)"
};

struct TimeGaps {
  std::vector<Index> rows;  // each comes after a gap
  Holes gaps;
  Holes spanned;  // those that the rule allows
};

void find_gaps(const SequenceSet& set, const RowRange& sequence, const GapRule& rule, TimeGaps& found);

}  // namespace lockstep

// A table's times in ISO form, as a forecast shows them and as the user gives them.
#pragma once

#include "engine/data/time/spacing.hpp"

namespace lockstep {

// "2014-01-31T10:00:00", with a Z if the table names zones. Rows that are whole days apart give only their date.
std::string iso_text(double moment, const SequenceSet& set, const std::optional<TimeSpacing>& spacing);

// Reads a time of the set's kind. A year or a month stands for its first moment. Empty if the text is no such time.
std::optional<double> moment_in(const std::string& text, const SequenceSet& set);

}  // namespace lockstep

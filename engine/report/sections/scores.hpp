// A validation's scores as sentences and tables, for the page and the terminal alike. All of it is text, not HTML.
#pragma once

#include <span>

#include "engine/record/result.hpp"
#include "engine/report/drawing/table.hpp"

namespace lockstep::report {

// Four significant digits, or a dash.
std::string format_score(std::optional<double> score);
std::string format_percent(std::optional<double> share);
// False also where there is no naive forecast.
bool loses_to_naive(const Scores& scores);

// How good the model is. The first sentence can stand alone.
std::vector<std::string> model_verdict(const Validation& validation);

// Each of the leads, or `most` of them that include the first few and the last. A row's name is its lead.
std::vector<NamedScores> some_leads(const Validation& validation, std::size_t most);
// At most that many, from the worst: beside the naive forecast if there is one, and otherwise by NSE.
std::vector<NamedScores> worst_ids(const Validation& validation, std::size_t most);
// What worst_ids goes by, as in "by NSE".
const char* ranking_of_ids(const Validation& validation);

// It has the columns that the validation has. A row that loses to the naive forecast is blamed.
Table score_table(const std::string& heading, std::span<const NamedScores> rows, const Validation& validation);

}  // namespace lockstep::report

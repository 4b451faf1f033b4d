#include "engine/report/sections/scores.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "engine/data/text/words.hpp"
#include "engine/report/drawing/text.hpp"

namespace lockstep::report {
namespace {

// Against a naive forecast without error, any error is infinitely more.
double ratio_to_naive(const Scores& scores) {
  if (!scores.rmse || !scores.naive_rmse) return std::nan("");
  return *scores.rmse == *scores.naive_rmse ? 1 : *scores.rmse / *scores.naive_rmse;
}

// "lead 1", "leads 1 to 3 and 24", or for many scattered ones "31 of 168 leads".
std::string losing_leads(const std::vector<Scores>& by_lead) {
  constexpr std::size_t kMostRuns = 4;
  std::vector<std::string> runs;
  for (auto first = by_lead.begin(); (first = std::find_if(first, by_lead.end(), loses_to_naive)) != by_lead.end();) {
    const auto end = std::find_if_not(first, by_lead.end(), loses_to_naive);
    const Index lead = first - by_lead.begin() + 1;
    runs.push_back(end - first == 1 ? std::to_string(lead) : fmt::format("{} to {}", lead, end - by_lead.begin()));
    first = end;
  }
  const Index count = std::ranges::count_if(by_lead, loses_to_naive);
  if (count == 0) return "";
  if (runs.size() > kMostRuns) return fmt::format("at {} of {} leads", count, by_lead.size());
  const std::string last = runs.back();
  runs.pop_back();
  return fmt::format("at {} {}", count == 1 ? "lead" : "leads", joined({joined(runs, ", "), last}, " and "));
}

std::string losing_names(const std::vector<NamedScores>& all, const char* noun) {
  const Index count = std::ranges::count_if(all, loses_to_naive);
  if (count == 0 || all.size() == 1) return "";
  if (count > 1) return fmt::format("for {} of {}", count, count_of(std::ssize(all), noun));
  return fmt::format("for the {} {}", noun, excerpt(std::ranges::find_if(all, loses_to_naive)->name));
}

std::vector<std::string> verdict_beside_naive(const Validation& validation) {
  const std::string errors =
      fmt::format("its RMSE is {} against {}", format_score(validation.rmse), format_score(validation.naive_rmse));
  const std::string meaning = "The naive forecast repeats the last known value.";
  if (loses_to_naive(validation))
    return {fmt::format("The model does not beat the naive forecast: {}.", errors), meaning};
  std::vector<std::string> sentences{fmt::format("The model beats the naive forecast: {}, or {} lower.", errors,
                                                 format_percent(1 - ratio_to_naive(validation)))};
  const std::string where = joined({losing_leads(validation.by_lead), losing_names(validation.by_target, "target"),
                                    losing_names(validation.by_id, "id")},
                                   ", nor ");
  if (!where.empty()) sentences.push_back(fmt::format("It does not beat it {}.", where));
  sentences.push_back(meaning);
  return sentences;
}

}  // namespace

std::string format_score(std::optional<double> score) {
  if (!score || !known(*score)) return "-";
  const double size = std::abs(*score);
  return size >= 1e3 && size < 1e9 ? fmt::format("{:.0f}", *score) : fmt::format("{:#.4g}", *score);
}

std::string format_percent(std::optional<double> share) {
  return share && known(*share) ? fmt::format("{:.1f}%", 100 * *share) : "-";
}

bool loses_to_naive(const Scores& scores) { return scores.naive_rmse && !(ratio_to_naive(scores) < 1); }

std::vector<std::string> model_verdict(const Validation& validation) {
  const std::string samples = count_of(validation.count, "held-out sample");
  if (validation.accuracy)
    return {fmt::format("The accuracy on {} is {}.", samples, format_percent(validation.accuracy))};
  if (!validation.rmse) return {fmt::format("The loss on {} is {}.", samples, format_score(validation.loss))};

  std::vector<std::string> sentences{fmt::format("The RMSE on {} is {}.", samples, format_score(validation.rmse))};
  if (validation.naive_rmse) {
    sentences = verdict_beside_naive(validation);
  } else if (validation.nse.value_or(1) <= 0) {
    sentences.emplace_back("The model does no better than the mean of those samples' targets would.");
  }
  const Index scored = std::ranges::count_if(validation.by_id, [](const Scores& id) { return id.nse.has_value(); });
  if (validation.mean_nse && scored > 1) {
    sentences.push_back(fmt::format("The mean NSE over {} is {:.3f}.", count_of(scored, "id"), *validation.mean_nse));
  }
  if (const std::vector<double>& quantiles = validation.quantiles; validation.coverage && quantiles.size() > 1) {
    sentences.push_back(fmt::format(
        "The interval from quantile {:g} to {:g} holds {} of the truth, and should hold {}.", quantiles.front(),
        quantiles.back(), format_percent(validation.coverage), format_percent(quantiles.back() - quantiles.front())));
  }
  return sentences;
}

std::vector<NamedScores> some_leads(const Validation& validation, std::size_t most) {
  constexpr std::size_t kFirstFew = 3;
  const std::size_t horizon = validation.by_lead.size();
  std::set<std::size_t> leads;
  for (std::size_t lead = 1; lead <= (horizon <= most ? horizon : kFirstFew); ++lead) leads.insert(lead);
  for (std::size_t part = 1; horizon > most && part + kFirstFew <= most; ++part)
    leads.insert(horizon * part / (most - kFirstFew));
  std::vector<NamedScores> rows;
  rows.reserve(leads.size());
  for (const std::size_t lead : leads) rows.push_back({validation.by_lead[lead - 1], std::to_string(lead)});
  return rows;
}

std::vector<NamedScores> worst_ids(const Validation& validation, std::size_t most) {
  // Those without the score come last, among themselves by RMSE.
  const auto badness = [&](const NamedScores& id) {
    const double bad = validation.naive_rmse ? ratio_to_naive(id) : -id.nse.value_or(std::nan(""));
    const double rmse = id.rmse.value_or(-1);
    return std::pair(std::isnan(bad) ? -std::numeric_limits<double>::infinity() : bad, known(rmse) ? rmse : -1);
  };
  std::vector<NamedScores> ids = validation.by_id;
  std::ranges::stable_sort(ids, std::greater(), badness);
  ids.resize(std::min(most, ids.size()));
  return ids;
}

const char* ranking_of_ids(const Validation& validation) {
  return validation.naive_rmse ? "by RMSE over the naive forecast's" : "by NSE";
}

Table score_table(const std::string& heading, std::span<const NamedScores> rows, const Validation& validation) {
  Table table{.headings = {heading}};
  for (const NamedScores& row : rows) table.rows.push_back({.cells = {row.name}, .blamed = loses_to_naive(row)});
  const auto add_column = [&](bool wanted, const char* title, const auto& cell) {
    if (!wanted) return;
    table.headings.emplace_back(title);
    for (std::size_t row = 0; row < rows.size(); ++row) table.rows[row].cells.push_back(cell(rows[row]));
  };
  const auto error = [](std::optional<double> Scores::*score) {
    return [score](const Scores& row) { return format_score(row.*score); };
  };
  const auto efficiency = [](std::optional<double> Scores::*score) {
    return [score](const Scores& row) {
      const std::optional<double> nse = row.*score;
      return nse && std::abs(*nse) < 100 ? fmt::format("{:.3f}", *nse) : format_score(nse);
    };
  };
  const bool naive = validation.naive_rmse.has_value();
  add_column(true, "RMSE", error(&Scores::rmse));
  add_column(naive, "naive", error(&Scores::naive_rmse));
  add_column(naive, "change", [](const Scores& row) {
    const double ratio = ratio_to_naive(row);
    return known(ratio) ? fmt::format("{:+.1f}%", 100 * (ratio - 1)) : std::string("-");
  });
  add_column(true, "MAE", error(&Scores::mae));
  add_column(naive, "naive", error(&Scores::naive_mae));
  add_column(true, "NSE", efficiency(&Scores::nse));
  add_column(naive, "naive", efficiency(&Scores::naive_nse));
  add_column(validation.coverage.has_value(), "coverage",
             [](const Scores& row) { return format_percent(row.coverage); });
  return table;
}

}  // namespace lockstep::report

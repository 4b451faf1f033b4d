#include "engine/report/sections/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/report/drawing/chart.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/report/sections/scores.hpp"

namespace lockstep::report {
namespace {

constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

Chart example_chart(const ExampleSeries& example, const Validation& validation) {
  constexpr std::size_t kLongestName = 60;
  const std::size_t horizon = validation.by_lead.size();
  const std::vector<double>& quantiles = validation.quantiles;
  ChartSeries truth{.name = "truth"};
  ChartSeries predicted{.name = horizon > 0 ? "forecast" : "prediction"};
  Chart chart{.title = joined({shorten(example.id, kLongestName), horizon > 0 ? "Forecast" : "Prediction"}, ": ") +
                       " against truth",
              .x_label = "time",
              .y_label = shorten(example.target, kLongestName),
              .x_is_date = example.has_dates,
              .y_from_zero = false};
  for (const ExampleSeries::Point& point : example.points) {
    if (horizon > 1 && point.lead == 1) {  // no line joins one forecast to the next
      predicted.points.emplace_back(kNoValue, kNoValue);
      predicted.band.push_back({kNoValue, kNoValue, kNoValue});
    }
    truth.points.emplace_back(point.moment, point.truth);
    predicted.points.emplace_back(point.moment, point.prediction);
    if (quantiles.size() > 1) predicted.band.push_back({point.moment, point.low, point.high});
    chart.x_names[point.moment] = point.time;
  }
  chart.series = {std::move(predicted), std::move(truth)};
  chart.caption = joined(
      {"The end of the held-out data.",
       horizon > 1 ? fmt::format("Each stretch is one forecast of {} steps, made from the rows before it.", horizon)
                   : "",
       quantiles.size() > 1
           ? fmt::format("The shade spans quantiles {:g} to {:g}.", quantiles.front(), quantiles.back())
           : ""},
      " ");
  return chart;
}

Chart lead_chart(const Validation& validation) {
  ChartSeries model{.name = "model"};
  ChartSeries naive{.name = "naive forecast", .reference = true};
  for (int lead = 0; const Scores& scores : validation.by_lead) {
    model.points.emplace_back(++lead, scores.rmse.value_or(kNoValue));
    naive.points.emplace_back(lead, scores.naive_rmse.value_or(kNoValue));
  }
  return {.title = "Error by lead",
          .x_label = "lead",
          .y_label = "RMSE",
          .series = {std::move(model), std::move(naive)},
          .caption = "The lead counts steps from the last known row. The model is of use where its line is the lower."};
}

// Of very many epochs it takes an even sample that includes the last.
template <class Read>
ChartSeries by_epoch(const char* name, const std::vector<EpochResult>& epochs, const Read& read) {
  constexpr Index kMostPoints = 512;
  const Index stride = ceil_div(std::ssize(epochs), kMostPoints);
  ChartSeries series{.name = name};
  for (Index index = (std::ssize(epochs) - 1) % stride; index < std::ssize(epochs); index += stride)
    series.points.emplace_back(epochs[index].epoch, read(epochs[index]));
  return series;
}

std::string epoch_figures(const RunRecord& run) {
  const std::vector<EpochResult>& epochs = run.epochs;
  if (epochs.size() < 2) return "";
  Chart loss{.title = "Loss by epoch",
             .x_label = "epoch",
             .y_label = "loss",
             .series = {by_epoch("validation", epochs, [](const EpochResult& epoch) { return epoch.validation.loss; }),
                        by_epoch("training", epochs, [](const EpochResult& epoch) { return epoch.train_loss; })},
             .caption =
                 "The training loss is the mean over the epoch's steps. If the validation loss rises while it falls, "
                 "the model is overfitting."};
  const Validation& last = epochs.back().validation;
  const auto score_of = [](const EpochResult& epoch) {
    return epoch.validation.accuracy ? 100 * *epoch.validation.accuracy : epoch.validation.rmse.value_or(kNoValue);
  };
  Chart score{.title = last.accuracy ? "Validation accuracy by epoch" : "Validation error by epoch",
              .x_label = "epoch",
              .y_label = last.accuracy ? "%" : "RMSE",
              .series = {by_epoch("model", epochs, score_of)}};
  if (last.naive_rmse) {
    score.series.push_back(by_epoch("naive forecast", epochs, [&](const EpochResult&) { return *last.naive_rmse; }));
    score.series.back().reference = true;
  }
  const auto best = std::ranges::find(epochs, run.result.best_step.value_or(-1), &EpochResult::step);
  if (best != epochs.end()) loss.mark = score.mark = {best->epoch, "the model kept"};
  return figure_html(draw_chart(loss)) + figure_html(draw_chart(score));
}

std::string score_tables(const Validation& validation) {
  constexpr std::size_t kMostIds = 20;
  constexpr std::size_t kMostLeads = 200;
  const std::vector<NamedScores> worst = worst_ids(validation, kMostIds);
  const bool all_ids = worst.size() == validation.by_id.size();
  const char* marked = validation.naive_rmse ? "A row in bold does not beat the naive forecast." : "";
  Table ids = score_table("id", worst, validation);
  ids.title = all_ids ? "By id, from the worst"
                      : fmt::format("The worst {} of {}", worst.size(), count_of(std::ssize(validation.by_id), "id"));
  ids.caption = joined({fmt::format("They are ranked {}.", ranking_of_ids(validation)),
                        "NSE is 1 for a perfect model, and 0 for one that always gives the id's mean.", marked,
                        all_ids ? "" : "summary.json has every id."},
                       " ");
  std::vector<NamedScores> overall{{validation, "all"}};
  overall.insert(overall.end(), validation.by_target.begin(), validation.by_target.end());
  Table targets = score_table("target", overall, validation);
  targets.title = "Scores";
  targets.caption = overall.size() > 1 ? "RMSE and MAE are in each target's own units, which the first row mixes."
                                       : "RMSE and MAE are in the target's units.";
  Table leads = score_table("lead", some_leads(validation, kMostLeads), validation);
  leads.caption = marked;
  const std::string folded_leads =
      leads.rows.size() > 1 ? element("details", element("summary", "By lead, in numbers") + table_html(leads)) : "";
  return element("div", validation.mae ? table_html(targets) + folded_leads : "", "card") +
         element("div", worst.size() > 1 ? table_html(ids) : "", "card");
}

}  // namespace

std::string model_html(const RunRecord& run) {
  if (!run.result.validation || run.rehearsed()) return "";  // a rehearsal trains no real model
  const Validation& validation = *run.result.validation;
  std::string examples;
  for (const ExampleSeries& example : validation.examples)
    examples += figure_html(draw_chart(example_chart(example, validation)));
  const std::string leads = validation.by_lead.size() > 1 ? figure_html(draw_chart(lead_chart(validation))) : "";
  return damage_notice(kExamplesName, run.examples_damage) +
         element("p", escape(joined(model_verdict(validation), " ")), "verdict") + element("div", examples, "cards") +
         element("div", leads + epoch_figures(run), "cards curves") + score_tables(validation);
}

}  // namespace lockstep::report

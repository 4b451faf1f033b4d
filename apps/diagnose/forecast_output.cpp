#include "apps/diagnose/forecast_output.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/diagnose/sweep.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep::diagnose {
namespace {

using Points = std::vector<ForecastPoint> LinkForecast::*;

std::string same_batch(const Workload& workload) {
  return workload.batch ? fmt::format("batch {}", *workload.batch) : "the same batch";
}

std::string same_share(const Workload& workload) {
  return (workload.batch ? counted(*workload.batch, "sample") : "the same work") + " a rank";
}

report::Table link_table(const Forecast& forecast) {
  const Workload& workload = forecast.workload;
  report::Table table{
      .title =
          fmt::format("{} ranks at {}, modelled. One rank takes {}", forecast.headline_of(forecast.links.front()).ranks,
                      workload.rehearsed ? same_batch(workload) : same_share(workload), format_ms(workload.alone_ms)),
      .headings = {"link", "GB/s", "step (range)", "exposed", "speed-up",
                   workload.of_pytorch ? "best bucket_cap_mb" : "best --bucket-mib"}};
  table.caption = "Exposed is the time for which a step waits for the link.";
  if (workload.batch) {
    table.headings.emplace_back(workload.rehearsed ? "break-even batch" : "two break even at");
    table.caption += " Two ranks break even at the batch from which they are faster than one.";
  }
  for (const LinkForecast& row : forecast.links) {
    const ForecastPoint& point = forecast.headline_of(row);
    const Projection& step = point.projection;
    std::vector<std::string> cells{
        row.link.name,
        fmt::format("{:.3g}", point.link.gb_per_s),
        step_text(step),
        format_ms(step.exposed_ms),
        fmt::format("{:.2f}x", point.speedup),
        step.best_bucket_mib  ? fmt::format("{:g}, for {}", *step.best_bucket_mib, format_ms(step.best_step_ms))
        : workload.of_pytorch ? "1"
                              : "auto"};
    if (workload.batch)
      cells.push_back(row.break_even_batch ? fmt::format("{:.0f}", *row.break_even_batch) : "none in reach");
    table.rows.push_back({std::move(cells)});
  }
  return table;
}

report::Table exchange_table(const Forecast& forecast) {
  report::Table table{.title = "The same step by exchange, modelled", .headings = {"link"}};
  if (forecast.workload.alone_ms == 0) return table;
  for (const ExchangeChoice& choice : forecast.headline_of(forecast.links.front()).projection.exchanges.all) {
    table.headings.push_back(choice.name());
    if (choice.compresses())
      table.caption = "PowerSGD changes the result, so it is advised only where it is clearly the fastest.";
  }
  table.headings.insert(table.headings.end(), {"advised", "speed-up"});
  for (const LinkForecast& row : forecast.links) {
    const ForecastPoint& point = forecast.headline_of(row);
    const ExchangeChoices& choices = point.projection.exchanges;
    std::vector<std::string>& cells = table.rows.emplace_back(report::TableRow{{row.link.name}}).cells;
    for (const ExchangeChoice& choice : choices.all) cells.push_back(format_ms(choice.step_ms));
    cells.insert(cells.end(), {choices.best.name(), fmt::format("{:.2f}x", point.speedup_with(choices.best))});
  }
  return table;
}

std::string speedup_text(const Forecast& forecast, Points points, const std::string& title) {
  report::Table table{.title = title, .headings = {"ranks"}};
  for (const ForecastPoint& point : forecast.links.front().*points)
    table.headings.push_back(std::to_string(point.ranks));
  for (const LinkForecast& row : forecast.links) {
    std::vector<std::string>& cells = table.rows.emplace_back(report::TableRow{{row.link.name}}).cells;
    for (const ForecastPoint& point : row.*points)
      cells.push_back(fmt::format("{:6.{}f}", point.speedup, point.speedup < 10 ? 2 : point.speedup < 100 ? 1 : 0));
  }
  return table.headings.size() > 1 && forecast.workload.alone_ms > 0 ? table_text(table) : "";
}

Json point_json(const ForecastPoint& point) {
  const Projection& step = point.projection;
  const auto choice_json = [&](const ExchangeChoice& choice) {
    return Json{{"exchange", name_of(choice.kind)},
                {"grad_precision", choice.type == DType::bf16 && !choice.compresses() ? "bf16" : "fp32"},
                {"flags", kFlagSpelling.arguments(choice.changes)},
                {"step_ms", choice.step_ms},
                {"speedup", point.speedup_with(choice)},
                {"changes_result", choice.compresses()}};
  };
  return {{"ranks", point.ranks},
          {"link", point.link.name},
          {"step_ms", step.step_ms},
          {"step_ms_range", {step.least_step_ms, step.most_step_ms}},
          {"exposed_ms", step.exposed_ms},
          {"speedup", point.speedup},
          {"best_bucket_mib", json_or_null(step.best_bucket_mib)},
          {"best_step_ms", step.best_step_ms},
          {"best_exchange", choice_json(step.exchanges.best)},
          {"exchanges", json_list(step.exchanges.all, choice_json)}};
}

Json link_json(const LinkForecast& row) {
  return {{"name", row.link.name},
          {"gb_per_s", row.link.gb_per_s},
          {"latency_us", row.link.latency_us},
          {"between_nodes", row.link.between_nodes},
          {"peer_access", row.link.peer_access ? Json(*row.link.peer_access) : Json()},
          {"nics", row.link.network_cards},
          {"measured_on_ranks", row.link.is_measured() ? Json(row.link.curve.ranks) : Json()},
          {"break_even_batch", json_or_null(row.break_even_batch)},
          {"two_ranks", point_json(row.pair)},
          {"strong", json_list(row.strong, point_json)},
          {"weak", json_list(row.weak, point_json)}};
}

// More lines than these cannot be told apart, so of many links it draws the ones that people most often have.
Chart chart_of(const Forecast& forecast, Points points, const std::string& title) {
  constexpr std::size_t kMostLines = 6;
  std::vector<ChartSeries> lines;
  for (const LinkForecast& row : forecast.links) {
    const std::string& name = row.link.name;
    const bool common = name == "pcie3x4" || name == "pcie4x16" || name == "pcie5x16+p2p" || name == "nvlink4" ||
                        name == "eth10" || name.find('/') != std::string::npos || row.link.is_measured();
    if (forecast.links.size() > kMostLines && !common) continue;
    ChartSeries& line = lines.emplace_back(ChartSeries{.name = name, .points = {{1, 1}}, .modelled = true});
    for (const ForecastPoint& point : row.*points) line.points.emplace_back(point.ranks, point.speedup);
  }
  return speedup_chart(title, std::move(lines));
}

}  // namespace

std::string forecast_text(const Forecast& forecast) {
  return speedup_text(forecast, &LinkForecast::strong,
                      fmt::format("Modelled speed-up at {}, divided among the ranks (strong scaling)",
                                  same_batch(forecast.workload))) +
         speedup_text(forecast, &LinkForecast::weak,
                      fmt::format("Modelled speed-up at {}, so that the batch grows with the ranks (weak scaling)",
                                  same_share(forecast.workload))) +
         table_text(link_table(forecast)) + table_text(exchange_table(forecast)) + "\n" +
         labelled("", spell_settings(forecast.verdict)) + labelled("Note  ", forecast.notes);
}

Json forecast_json(const Forecast& forecast) {
  const Workload& workload = forecast.workload;
  return {{"verdict", spell_settings(forecast.verdict)},
          {"modelled", true},
          {"command", nullptr},
          {"device_name", nullptr},
          {"batch", workload.batch ? Json(*workload.batch) : Json()},
          {"one_rank_step_ms", workload.alone_ms},
          {"free_link_speedup", forecast.free_speedup},
          {"links", json_list(forecast.links, link_json)},
          {"notes", forecast.notes}};
}

ReportPage forecast_page(const Forecast& forecast, const std::string& job) {
  const Workload& workload = forecast.workload;
  ReportPage page{.title = "Forecast for " + job,
                  .verdict = spell_settings(forecast.verdict),
                  .paragraphs = {fmt::to_string(fmt::join(forecast.notes, " "))},
                  .tables = {link_table(forecast)}};
  if (workload.alone_ms == 0) return page;
  page.tables.push_back(exchange_table(forecast));
  if (!workload.strong.empty())
    page.charts.push_back(chart_of(forecast, &LinkForecast::strong, "Speed-up at " + same_batch(workload)));
  page.charts.push_back(chart_of(forecast, &LinkForecast::weak, "Speed-up at " + same_share(workload)));
  return page;
}

}  // namespace lockstep::diagnose

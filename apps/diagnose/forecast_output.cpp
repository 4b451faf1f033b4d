// A forecast as text, as JSON and as a page.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "apps/cli/explanation.hpp"
#include "apps/diagnose/forecast.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep::diagnose {
namespace {

using Points = std::vector<ForecastPoint> LinkForecast::*;

std::string verdict_of(const Forecast& forecast) {
  constexpr double kWorthwhile = 1.05;
  const auto speedup = [](const LinkForecast& row) { return row.pair.speedup; };
  const LinkForecast& best = *std::ranges::max_element(forecast.links, {}, speedup);
  const std::string opening = fmt::format("Modelled: at batch {}, a second {}", std::max(forecast.alone.batch, 2),
                                          forecast.alone.on_gpu ? "GPU" : "CPU rank");
  if (forecast.links.size() == 1) {
    const std::string bound =
        best.link.name == "free" ? "" : fmt::format(", and {:.2f}x over a free link", forecast.free_speedup);
    return fmt::format("{} gives {:.2f}x over {}{}.", opening, speedup(best), best.link.name, bound);
  }
  if (speedup(best) < kWorthwhile)
    return fmt::format("{} does not pay: it gives at most {:.2f}x, over {}.", opening, speedup(best), best.link.name);
  const LinkForecast& slowest = *std::ranges::min_element(forecast.links, {}, [&](const LinkForecast& row) {
    return speedup(row) < kWorthwhile ? 1e300 : row.link.gb_per_s;
  });
  return fmt::format("{} pays from {} ({:g} GB/s) up, where it gives {:.2f}x, and gives at most {:.2f}x.", opening,
                     slowest.link.name, slowest.link.gb_per_s, speedup(slowest), speedup(best));
}

std::size_t name_width(const Forecast& forecast) {
  std::size_t width = 10;
  for (const LinkForecast& row : forecast.links) width = std::max(width, row.link.name.size() + 1);
  return width;
}

report::Table pair_table(const Forecast& forecast) {
  report::Table table{
      .title = fmt::format("Two ranks, modelled. One rank measured {} at batch {}", format_ms(forecast.alone.step_ms),
                           forecast.alone.batch),
      .headings = {"link", "GB/s", "step", "exposed", "speed-up", "break-even batch", "best --bucket-mib"}};
  for (const LinkForecast& row : forecast.links) {
    const Projection& pair = row.pair.projection;
    table.rows.push_back(
        {{row.link.name, fmt::format("{:.3g}", row.link.gb_per_s), format_ms(pair.step_ms), format_ms(pair.exposed_ms),
          fmt::format("{:.2f}x", row.pair.speedup),
          row.break_even_batch ? fmt::format("{:.0f}", *row.break_even_batch) : "none in reach",
          pair.best_bucket_mib ? fmt::format("{:g}, for {}", *pair.best_bucket_mib, format_ms(pair.best_step_ms))
                               : "auto"}});
  }
  return table;
}

std::string pair_text(const Forecast& forecast) {
  const auto line = [width = name_width(forecast)](const std::vector<std::string>& cells) {
    return fmt::format("{:<{}}{:>7}{:>11}{:>11}{:>10}{:>18}   {}\n", cells[0], width, cells[1], cells[2], cells[3],
                       cells[4], cells[5], cells[6]);
  };
  const report::Table table = pair_table(forecast);
  std::string text = "\n" + table.title + "\n" + line(table.headings);
  for (const report::TableRow& row : table.rows) text += line(row.cells);
  return text;
}

std::string speedup_table(const Forecast& forecast, Points points, const std::string& title) {
  const std::vector<ForecastPoint>& first = forecast.links.front().*points;
  if (first.empty()) return "";
  const std::size_t width = name_width(forecast);
  std::string text = fmt::format("\n{}\n{:<{}}", title, "ranks", width);
  for (const ForecastPoint& point : first) text += fmt::format("{:>8}", point.ranks);
  for (const LinkForecast& row : forecast.links) {
    text += fmt::format("\n{:<{}}", row.link.name, width);
    for (const ForecastPoint& point : row.*points)
      text += fmt::format("{:>8.{}f}", point.speedup, point.speedup < 10 ? 2 : point.speedup < 100 ? 1 : 0);
  }
  return text + "\n";
}

Json point_json(const ForecastPoint& point) {
  const Projection& projection = point.projection;
  return {{"ranks", point.ranks},
          {"link", point.link.name},
          {"step_ms", projection.step_ms},
          {"exposed_ms", projection.exposed_ms},
          {"speedup", point.speedup},
          {"best_bucket_mib", projection.best_bucket_mib ? Json(*projection.best_bucket_mib) : Json()},
          {"best_step_ms", projection.best_step_ms}};
}

// More lines than these cannot be told apart, so of many links it draws the ones that people most often have.
Chart chart_of(const Forecast& forecast, Points points, const std::string& title) {
  constexpr std::size_t kMostLines = 6;
  Chart chart{.title = title, .x_label = "ranks", .y_label = "times one rank", .log_x = true, .log_y = true};
  double most_ranks = 1;
  for (const LinkForecast& row : forecast.links) {
    const std::string& name = row.link.name;
    const bool common = name == "pcie3x4" || name == "pcie4x16" || name == "pcie5x16" || name == "nvlink4" ||
                        name == "eth10" || name.find('/') != std::string::npos;
    if (forecast.links.size() > kMostLines && !common) continue;
    ChartSeries& line = chart.series.emplace_back(ChartSeries{.name = name, .points = {{1, 1}}, .modelled = true});
    for (const ForecastPoint& point : row.*points) line.points.emplace_back(point.ranks, point.speedup);
    most_ranks = line.points.back().first;
  }
  chart.series.push_back({.name = "ideal", .points = {{1, 1}, {most_ranks, most_ranks}}, .reference = true});
  return chart;
}

}  // namespace

std::string forecast_text(const Forecast& forecast) {
  const int batch = forecast.alone.batch;
  std::string text =
      speedup_table(forecast, &LinkForecast::strong,
                    fmt::format("Modelled speed-up at batch {} (strong scaling)", batch)) +
      speedup_table(forecast, &LinkForecast::weak,
                    fmt::format("Modelled speed-up at {} a rank (weak scaling)", counted(batch, "sample"))) +
      pair_text(forecast) + "\n" + labelled("", verdict_of(forecast));
  for (const std::string& note : forecast.notes) text += labelled("Note  ", note);
  return text + fmt::format("To rehearse one of these: {} --rehearse 2 --link {}\n", forecast.command,
                            forecast.links.front().link.name);
}

Json forecast_json(const Forecast& forecast) {
  Json links = Json::array();
  for (const LinkForecast& row : forecast.links) {
    Json json{{"name", row.link.name},
              {"gb_per_s", row.link.gb_per_s},
              {"latency_us", row.link.latency_us},
              {"between_nodes", row.link.between_nodes},
              {"break_even_batch", row.break_even_batch ? Json(*row.break_even_batch) : Json()},
              {"two_ranks", point_json(row.pair)},
              {"strong", Json::array()},
              {"weak", Json::array()}};
    for (const ForecastPoint& point : row.strong) json["strong"].push_back(point_json(point));
    for (const ForecastPoint& point : row.weak) json["weak"].push_back(point_json(point));
    links.push_back(json);
  }
  return {{"verdict", verdict_of(forecast)},
          {"modelled", true},
          {"command", forecast.command},
          {"device_name", forecast.alone.device_name},
          {"batch", forecast.alone.batch},
          {"one_rank_step_ms", forecast.alone.step_ms},
          {"free_link_speedup", forecast.free_speedup},
          {"links", links},
          {"notes", forecast.notes}};
}

ReportPage forecast_page(const Forecast& forecast) {
  const int batch = forecast.alone.batch;
  ReportPage page{.title = "Forecast for " + forecast.command,
                  .verdict = verdict_of(forecast),
                  .runs = {forecast.alone},
                  .tables = {pair_table(forecast)}};
  page.paragraphs = {
      "Each rank's compute was really run, and the links are modelled. Apart from the speed-ups and their table, this "
      "page shows the measured run on one rank.",
      fmt::to_string(fmt::join(forecast.notes, " "))};
  if (!forecast.links.front().strong.empty())
    page.charts.push_back(chart_of(forecast, &LinkForecast::strong, fmt::format("Speed-up at batch {}", batch)));
  page.charts.push_back(
      chart_of(forecast, &LinkForecast::weak, fmt::format("Speed-up at {} a rank", counted(batch, "sample"))));
  return page;
}

}  // namespace lockstep::diagnose

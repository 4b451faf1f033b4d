// lockstep forecast: its flags, and a forecast as text, as JSON and as a page.
#include "engine/forecast/forecast.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/sweep.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

using Points = std::vector<ForecastPoint> LinkForecast::*;

report::Table pair_table(const Forecast& forecast) {
  report::Table table{
      .title = fmt::format("Two ranks, modelled. One rank measured {} at batch {}", format_ms(forecast.alone.step_ms()),
                           forecast.alone.profile.batch),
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

std::string speedup_text(const Forecast& forecast, Points points, const std::string& title) {
  report::Table table{.title = title, .headings = {"ranks"}};
  for (const ForecastPoint& point : forecast.links.front().*points)
    table.headings.push_back(std::to_string(point.ranks));
  for (const LinkForecast& row : forecast.links) {
    std::vector<std::string>& cells = table.rows.emplace_back(report::TableRow{{row.link.name}}).cells;
    for (const ForecastPoint& point : row.*points)
      cells.push_back(fmt::format("{:6.{}f}", point.speedup, point.speedup < 10 ? 2 : point.speedup < 100 ? 1 : 0));
  }
  return table.headings.size() > 1 ? table_text(table) : "";
}

std::string forecast_text(const Forecast& forecast, const std::string& command) {
  const int batch = forecast.alone.profile.batch;
  return speedup_text(forecast, &LinkForecast::strong,
                      fmt::format("Modelled speed-up at batch {} (strong scaling)", batch)) +
         speedup_text(forecast, &LinkForecast::weak,
                      fmt::format("Modelled speed-up at {} a rank (weak scaling)", counted(batch, "sample"))) +
         table_text(pair_table(forecast)) + "\n" + labelled("", forecast.verdict) + labelled("Note  ", forecast.notes) +
         fmt::format("To rehearse one of these: {} --rehearse 2 --link {}\n", command,
                     forecast.links.front().link.name);
}

Json point_json(const ForecastPoint& point) {
  return {{"ranks", point.ranks},
          {"link", point.link.name},
          {"step_ms", point.projection.step_ms},
          {"exposed_ms", point.projection.exposed_ms},
          {"speedup", point.speedup},
          {"best_bucket_mib", json_or_null(point.projection.best_bucket_mib)},
          {"best_step_ms", point.projection.best_step_ms}};
}

Json link_json(const LinkForecast& row) {
  return {{"name", row.link.name},
          {"gb_per_s", row.link.gb_per_s},
          {"latency_us", row.link.latency_us},
          {"between_nodes", row.link.between_nodes},
          {"break_even_batch", json_or_null(row.break_even_batch)},
          {"two_ranks", point_json(row.pair)},
          {"strong", json_list(row.strong, point_json)},
          {"weak", json_list(row.weak, point_json)}};
}

Json forecast_json(const Forecast& forecast, const std::string& command) {
  return {{"verdict", forecast.verdict},
          {"modelled", true},
          {"command", command},
          {"device_name", forecast.alone.setup.device_name},
          {"batch", forecast.alone.profile.batch},
          {"one_rank_step_ms", forecast.alone.step_ms()},
          {"free_link_speedup", forecast.free_speedup},
          {"links", json_list(forecast.links, link_json)},
          {"notes", forecast.notes}};
}

// More lines than these cannot be told apart, so of many links it draws the ones that people most often have.
Chart chart_of(const Forecast& forecast, Points points, const std::string& title) {
  constexpr std::size_t kMostLines = 6;
  std::vector<ChartSeries> lines;
  for (const LinkForecast& row : forecast.links) {
    const std::string& name = row.link.name;
    const bool common = name == "pcie3x4" || name == "pcie4x16" || name == "pcie5x16" || name == "nvlink4" ||
                        name == "eth10" || name.find('/') != std::string::npos;
    if (forecast.links.size() > kMostLines && !common) continue;
    ChartSeries& line = lines.emplace_back(ChartSeries{.name = name, .points = {{1, 1}}, .modelled = true});
    for (const ForecastPoint& point : row.*points) line.points.emplace_back(point.ranks, point.speedup);
  }
  return speedup_chart(title, std::move(lines));
}

ReportPage forecast_page(const Forecast& forecast, const std::string& command) {
  const int batch = forecast.alone.profile.batch;
  ReportPage page{.title = "Forecast for " + command,
                  .verdict = forecast.verdict,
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

bool origin_has_link(const Sweep& sweep) { return sweep.origin() && sweep.origin()->diagnosis.measured_link; }

Link measured_link(Sweep& sweep, std::vector<std::string>& notes) {
  if (!origin_has_link(sweep) && sweep.devices() < 2) {
    throw InputError(
        "--link measured needs a second device, or a RUN that had two. Give a name, or the rate that `lockstep doctor` "
        "shows there");
  }
  const RunRecord& run = origin_has_link(sweep) ? *sweep.origin() : sweep.run(2, sweep.alone().profile.batch, {});
  if (!run.link()) throw InputError("--link measured found no gradients to time");
  notes.push_back(fmt::format("The link {} was measured in {}.", run.link()->name, run.name));
  return *run.link();
}

void forecast(const SweepOptions& options, ForecastPlan plan, const std::vector<std::string>& links) {
  for (const std::string& spec : links) {
    if (spec != "measured") parse_link(spec);  // to reject it before anything has run
  }
  Sweep sweep(options, "forecast");
  std::vector<std::string> notes = sweep.notes();
  if (links.empty()) plan.links = named_links();
  if (links.empty() && origin_has_link(sweep)) plan.links.insert(plan.links.begin(), measured_link(sweep, notes));
  for (const std::string& spec : links)
    plan.links.push_back(spec == "measured" ? measured_link(sweep, notes) : parse_link(spec));
  plan.bucket_mib = parse_number<double>(sweep.flag("--bucket-mib").value_or("auto"));
  plan.overlap = !sweep.flag("--no-overlap") || sweep.flag("--overlap");
  if (sweep.flag("--train"))
    notes.emplace_back("Weak scaling and the break-even batch assume that there is enough data to fill those batches.");

  Forecast forecast = make_forecast(sweep, sweep.alone(), plan);
  forecast.notes.insert(forecast.notes.begin(), notes.begin(), notes.end());
  const std::string command = command_line(sweep.job());
  sweep.publish(forecast_page(forecast, command), forecast_json(forecast, command), forecast_text(forecast, command));
}

}  // namespace

void run_forecast(const World& world, const Arguments& arguments) {
  SweepOptions options;
  ForecastPlan plan;
  std::vector<std::string> links;
  Flags flags("lockstep forecast [TRAINER|RUN]",
              "Says, with one GPU, whether more would help: real compute, over modelled links.",
              "The job is train_lstm, another trainer, or the one that made RUN. Other flags go to it.\n"
              "  lockstep forecast\n  lockstep forecast runs/20260101-120000 --link pcie3x4 --link nvlink");
  add_list_flag(flags, "--ranks", plan.ranks, 2, kMostSweptRanks, "The rank counts (2, 4, ... 1024)");
  flags.repeated("--link", links, "SPEC", "A name, 3.2GB/s,10us, or measured; may be repeated (all the named ones)");
  flags.integer("--node-size", plan.node_size, 1, kMostSweptRanks, "Ranks on one node (8)");
  flags.add("--between", "SPEC", "The link between nodes (ib200)",
            [&](const std::string& text) { plan.between_nodes = parse_link(text); });
  add_sweep_flags(flags, options);
  if (flags.parse(world, arguments)) world.agree([&] { forecast(options, plan, links); });
}

}  // namespace lockstep::diagnose

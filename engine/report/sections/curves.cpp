// Loss, step time and memory as training went on.
#include <fmt/format.h>

#include <algorithm>

#include "engine/report/drawing/chart.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

// A point is the mean of a bin, and the band spans its lowest and highest values.
ChartSeries series_of(const Curve& curve, const std::string& name) {
  ChartSeries series{.name = name};
  for (const Curve::Bin& bin : curve.bins()) {
    const double step = bin.step_sum / static_cast<double>(bin.count);
    series.points.emplace_back(step, bin.finite > 0 ? bin.sum / static_cast<double>(bin.finite) : std::nan(""));
    if (curve.steps_per_bin() > 1) series.band.push_back({step, bin.low, bin.high});
  }
  return series;
}

// Values that span orders of magnitude hide the small ones on a linear scale.
Chart chart_by_step(const char* title, const char* y_label, std::vector<ChartSeries> all, double widest_linear_ratio) {
  double low = std::numeric_limits<double>::infinity();
  double high = 0;
  for (const ChartSeries& series : all) {
    for (const auto& [x, y] : series.points) {
      if (!known(y)) continue;
      low = std::min(low, y);
      high = std::max(high, y);
    }
    for (const auto& [x, lowest, highest] : series.band) high = known(highest) ? std::max(high, highest) : high;
  }
  const bool log_y = low > 0 && high > widest_linear_ratio * low;
  return {.title = title, .x_label = "step", .y_label = y_label, .log_y = log_y, .series = std::move(all)};
}

Chart loss_chart(std::vector<ChartSeries> series) {
  return chart_by_step("Training loss", "loss", std::move(series), 30);
}

Chart memory_chart(const RunRecord& run) {
  Curve live;
  Curve reserved;
  for (const MemoryPoint& point : run.profile.memory) {
    live.add(point.step, point.live_mib);
    reserved.add(point.step, point.reserved_mib);
  }
  return {.title = "Device memory",
          .x_label = "step",
          .y_label = "MiB",
          .series = {series_of(live, "in use"), series_of(reserved, "reserved")},
          .caption = "Reserved memory includes the allocator's cache. It should level off."};
}

}  // namespace

std::string run_curves(const RunRecord& run) {
  const TrainingCurves& curves = run.curves;
  const std::string thinned =
      curves.loss.steps_per_bin() > 1
          ? fmt::format("A point is the mean of up to {} steps, and the shade spans their lowest and highest.",
                        format_quantity(curves.loss.steps_per_bin()))
          : "";
  Chart loss = loss_chart({series_of(curves.loss, "loss")});
  loss.caption =
      joined({run.rehearsed() ? "Rehearsed: no gradients were exchanged, so this is not the loss of a real run." : "",
              thinned},
             " ");
  if (curves.first_step_not_finite) loss.mark = {*curves.first_step_not_finite, "not finite from here"};
  Chart times = chart_by_step("Step time", "ms", {series_of(curves.step_ms, "step time")}, 12);
  times.caption = joined({run.rehearsed() ? "The times include the modelled link's waits." : "",
                          run.profile.trace ? "" : "The warm-up is left out.", thinned},
                         " ");
  return damage_notice("metrics.jsonl", curves.damage) +
         element("div",
                 figure_html(draw_chart(loss)) + figure_html(draw_chart(times)) +
                     figure_html(draw_chart(memory_chart(run))),
                 "cards curves");
}

std::string loss_overlay(const std::vector<RunRecord>& runs) {
  constexpr std::size_t kMostLines = 7;
  std::vector<ChartSeries> series;
  for (const RunRecord& run : runs) {
    if (run.curves.loss.bins().empty() || run.rehearsed()) continue;
    series.push_back({.name = run.name, .points = series_of(run.curves.loss, "").points});
  }
  if (series.size() < 2 || series.size() > kMostLines) return "";
  Chart chart = loss_chart(std::move(series));
  chart.caption = "Runs that train the same model on the same batches lie on one line, whatever their ranks.";
  return figure_html(draw_chart(chart));
}

}  // namespace lockstep::report

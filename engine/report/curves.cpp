#include "engine/report/curves.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "engine/io/plural.hpp"
#include "engine/report/text.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t kMostPoints = 512;

// Keeps bins of equally many values. When there are too many, neighbours merge, and bins hold twice as much from then
// on.
class Thinner {
 public:
  void add(double x, double y) {
    if (bins_.size() == kMostPoints && bins_.back().count == per_bin_) halve();
    if (bins_.empty() || bins_.back().count == per_bin_) bins_.emplace_back();
    bins_.back().merge(known(y) ? Bin{1, 1, x, y, y, y} : Bin{.count = 1, .x_sum = x});
  }

  long per_bin() const { return per_bin_; }

  ChartSeries series(const std::string& name) const {
    ChartSeries series{.name = name};
    for (const Bin& bin : bins_) {
      const double x = bin.x_sum / static_cast<double>(bin.count);
      series.points.emplace_back(x, bin.finite > 0 ? bin.y_sum / static_cast<double>(bin.finite) : kUnknown);
      if (per_bin_ > 1) series.band.push_back({x, bin.low, bin.high});
    }
    return series;
  }

 private:
  struct Bin {
    long count = 0;
    long finite = 0;
    double x_sum = 0;
    double y_sum = 0;
    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();

    void merge(const Bin& other) {
      *this = {count + other.count, finite + other.finite,    x_sum + other.x_sum,
               y_sum + other.y_sum, std::min(low, other.low), std::max(high, other.high)};
    }
  };

  void halve() {
    std::vector<Bin> merged(bins_.size() / 2);
    for (std::size_t i = 0; i < bins_.size(); ++i) merged[i / 2].merge(bins_[i]);
    bins_ = std::move(merged);
    per_bin_ *= 2;
  }

  std::vector<Bin> bins_;
  long per_bin_ = 1;
};

// The lines are flat, and there can be millions: a search for the key is ten times quicker than parsing them.
double number_after(std::string_view line, std::string_view key) {
  const std::size_t found = line.find(key);
  const std::size_t start = found == std::string_view::npos ? found : line.find_first_not_of(": ", found + key.size());
  double value = kUnknown;
  if (start != std::string_view::npos) std::from_chars(line.data() + start, line.data() + line.size(), value);
  return value;
}

// A loss that falls by orders of magnitude hides its end on a linear scale.
bool wants_log_scale(const std::vector<ChartSeries>& all, double ratio) {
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
  return low > 0 && high > ratio * low;
}

Chart loss_chart(std::vector<ChartSeries> series) {
  const bool log_y = wants_log_scale(series, 30);
  return {.title = "Training loss", .x_label = "step", .y_label = "loss", .log_y = log_y, .series = std::move(series)};
}

Chart memory_chart(const Run& run) {
  Thinner live;
  Thinner reserved;
  for (const Field point : run.summary["memory"]["curve"].items()) {
    if (!known(point["step"].number())) continue;
    live.add(point["step"].number(), point["live_mib"].number());
    reserved.add(point["step"].number(), point["reserved_mib"].number());
  }
  return {.title = "Device memory",
          .x_label = "step",
          .y_label = "MiB",
          .series = {live.series("in use"), reserved.series("reserved")},
          .caption = "Reserved memory includes the allocator's cache. It should level off."};
}

}  // namespace

Metrics read_metrics(const Run& run) {
  Metrics metrics;
  std::error_code ignored;
  const std::filesystem::path path = run.folder / "metrics.jsonl";
  if (run.folder.empty() || !std::filesystem::is_regular_file(path, ignored)) return metrics;
  std::ifstream file(path);
  metrics.found = file.is_open();
  const double warmup_steps = run.summary["warmup_steps"].amount();
  Thinner loss;
  Thinner step_ms;
  double lines = 0;
  for (std::string line; std::getline(file, line);) {
    const double step = number_after(line, R"("step")");
    if (!known(step) || !line.starts_with('{') || line.rfind('}') == std::string::npos) {
      metrics.damaged_lines += line.empty() ? 0 : 1;
      continue;
    }
    const double value = number_after(line, R"("loss")");
    if (!known(value) && !metrics.first_step_not_finite) metrics.first_step_not_finite = step;
    loss.add(step, value);
    if (++lines > warmup_steps) step_ms.add(step, number_after(line, R"("ms")"));
  }
  metrics.loss = loss.series("loss");
  metrics.step_ms = step_ms.series("step time");
  metrics.steps_per_point = loss.per_bin();
  return metrics;
}

std::string run_curves(const Run& run, const Metrics& metrics) {
  const std::string thinned =
      metrics.steps_per_point > 1
          ? fmt::format("A point is the mean of up to {} steps, and the shade spans their lowest and highest.",
                        format_quantity(static_cast<double>(metrics.steps_per_point)))
          : "";
  Chart loss = loss_chart({metrics.loss});
  loss.caption =
      joined({run.rehearsed() ? "Rehearsed: no gradients were exchanged, so this is not the loss of a real run." : "",
              thinned},
             " ");
  if (metrics.first_step_not_finite) loss.mark = {*metrics.first_step_not_finite, "not finite from here"};
  Chart times{
      .title = "Step time",
      .x_label = "step",
      .y_label = "ms",
      .log_y = wants_log_scale({metrics.step_ms}, 12),
      .series = {metrics.step_ms},
      .caption =
          joined({run.rehearsed() ? "With the modelled link's waits." : "", "The warm-up is left out.", thinned}, " ")};
  const std::string damage = metrics.damaged_lines == 0 ? ""
                                                        : fmt::format("metrics.jsonl is damaged: {} could not be read.",
                                                                      counted(metrics.damaged_lines, "line"));
  return element("p", damage, "missing") +
         element("div", chart_html(loss) + chart_html(times) + chart_html(memory_chart(run)), "cards curves");
}

std::string loss_overlay(const std::vector<Run>& runs, const std::vector<Metrics>& metrics) {
  constexpr std::size_t kMostLines = 7;
  std::vector<ChartSeries> series;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (metrics[i].loss.points.empty() || runs[i].rehearsed()) continue;
    series.push_back({.name = runs[i].name, .points = metrics[i].loss.points});
  }
  if (series.size() < 2 || series.size() > kMostLines) return "";
  Chart chart = loss_chart(std::move(series));
  chart.caption = "Runs that train the same model on the same batches lie on one line, whatever their ranks.";
  return chart_html(chart);
}

}  // namespace lockstep::report

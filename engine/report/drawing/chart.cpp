#include "engine/report/drawing/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "engine/report/drawing/text.hpp"
#include "engine/report/drawing/time_axis.hpp"

namespace lockstep::report {
namespace {

constexpr double kPlotHeight = 220;
constexpr std::size_t kMostMarkers = 24;  // a series with more points is a curve
constexpr std::size_t kColours = 7;
constexpr std::size_t kLongestMark = 32;
// Series differ in shape as well as in colour.
constexpr std::array kMarkers{"M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-3.5-3.5h7v7h-7z", "M0-5l4.6 8h-9.2z",
                              "M0-5l5 5-5 5-5-5z", "M0 5l4.6-8h-9.2z"};

bool drawable(double value, bool logarithmic) { return known(value) && (!logarithmic || value > 1e-100); }

bool drawable(const Chart& chart, double x, double y) { return drawable(x, chart.log_x) && drawable(y, chart.log_y); }

bool is_whole(double value) { return value == std::round(value); }

Axis horizontal_axis(const std::vector<double>& values, const Chart& chart) {
  const auto [low, high] = std::ranges::minmax(values);
  if (chart.x_is_date) return time_axis(low, high);
  if (!chart.log_x) {
    // A curve's first and last points are means, which fall just short of a round start and end.
    const double margin = values.size() > 4 * kMostMarkers ? 0.004 * (high - low) : 0;
    const bool from_zero = low > 0 && low < high / 20;
    return linear_axis(from_zero ? 0 : low, high + margin, std::ranges::all_of(values, is_whole) ? 1 : 0);
  }
  const bool doubling = low >= 1 && high < 1e6 && std::has_single_bit(static_cast<std::uint64_t>(low));
  return log_axis(low, high, doubling && is_whole(low) ? 2 : 10);
}

Axis vertical_axis(const std::vector<double>& values, const Chart& chart) {
  const auto [low, high] = std::ranges::minmax(values);
  if (chart.log_y) return log_axis(low / 1.15, high * 1.15, 10);
  if (!chart.y_from_zero) return linear_axis(low - 0.04 * (high - low), high + 0.04 * (high - low));
  return linear_axis(1.06 * std::min(low, 0.0), 1.06 * std::max(high, 0.0));
}

struct Plot {
  const Chart& chart;
  Axis x;
  Axis y;
  double top = 0;

  double pixel_y(double value) const { return top + kPlotHeight * (1 - y.percent(value) / 100); }
  // Paths cannot use percentages, so they are drawn in a box of 10,000 by 10,000 that is stretched over the plot.
  std::string place(double at, double value) const {
    return fmt::format("{:.0f},{:.0f} ", 100 * x.percent(at), 100 * (100 - y.percent(value)));
  }
  std::string stretched(const std::string& paths) const {
    return fmt::format(R"(<svg y="{:g}" width="100%" height="{:g}" viewBox="0 0 10000 10000" )"
                       R"(preserveAspectRatio="none" overflow="visible">{}</svg>)",
                       top, kPlotHeight, paths);
  }
};

std::string name_of_x(const Chart& chart, double x) {
  return chart.x_names.contains(x) ? chart.x_names.at(x) : format_quantity(x);
}

// For the script: a path's x, a space and its name, with a bar between two of them.
std::string names_attribute(const Plot& plot) {
  std::vector<std::string> names;
  names.reserve(plot.chart.x_names.size());
  for (const auto& [x, name] : plot.chart.x_names)
    names.push_back(fmt::format("{:.0f} {}", 100 * plot.x.percent(x), name));
  return names.empty() ? "" : fmt::format(R"( data-x-names="{}")", escape(joined(names, "|")));
}

std::string band_path(const Plot& plot, const ChartSeries& series, const std::string& colour) {
  std::string path;
  std::string there;
  std::string back;
  const auto close = [&] {
    if (!there.empty()) path += fmt::format("M{}{}z", std::exchange(there, ""), std::exchange(back, ""));
  };
  for (const auto& [x, low, high] : series.band) {
    if (!known(x)) close();
    if (!drawable(plot.chart, x, low) || !drawable(plot.chart, x, high)) continue;
    there += plot.place(x, high);
    back.insert(0, plot.place(x, low));
  }
  close();
  return path.empty() ? "" : fmt::format(R"(<path class="band {}" d="{}"/>)", colour, path);
}

void draw_series(Figure& figure, const Plot& plot, const ChartSeries& series, std::size_t index) {
  const std::string colour = series.reference ? "reference" : fmt::format("series{}", index % kColours);
  const std::string style = colour + (series.modelled ? " dashed" : "");
  const bool unlabelled = series.modelled && series.name.find("modelled") == std::string::npos;
  const std::string name = unlabelled ? joined({series.name, "(modelled)"}, " ") : series.name;
  const bool marked = series.points.size() <= kMostMarkers && !series.reference;
  const auto marker = [&](const std::string& position, const std::string& tip) {
    return fmt::format(R"(<svg {} overflow="visible"><path class="marker {}" d="{}">{}</path></svg>)", position, style,
                       kMarkers.at(index % kMarkers.size()), element("title", escape(tip)));
  };

  std::string path;
  std::string markers;
  bool after_gap = true;
  for (const auto& [x, y] : series.points) {
    const bool drawn = drawable(plot.chart, x, y);
    // A point between two gaps is a line of no length, which shows as a dot.
    if (drawn) path += after_gap ? fmt::format("M{0}{0}", plot.place(x, y)) : plot.place(x, y);
    after_gap = !drawn;
    if (!drawn || !marked) continue;
    markers += marker(fmt::format(R"(x="{:.2f}%" y="{:.1f}")", plot.x.percent(x), plot.pixel_y(y)),
                      joined({name, plot.chart.x_label + ": " + name_of_x(plot.chart, x),
                              plot.chart.y_label + ": " + format_number(y)},
                             "\n"));
  }
  if (path.empty()) return;
  figure.svg += plot.stretched(band_path(plot, series, colour) +
                               fmt::format(R"(<path class="line {}{}" data-name="{}" d="{}"/>)", style,
                                           marked || series.reference ? "" : " curve", escape(name), path)) +
                markers;
  if (name.empty() || (plot.chart.series.size() == 1 && !series.modelled)) return;
  figure.legend.push_back({name, fmt::format(R"(<path class="line {}" d="M0 6h22"/>)", style) +
                                     (marked ? marker(R"(x="11" y="6")", "") : "")});
}

void draw_mark(Figure& figure, const Plot& plot, double at, const std::string& label) {
  const double x = plot.x.percent(at);
  figure.vertical_line(x, plot.top - 4, plot.top + kPlotHeight, "mark");
  constexpr std::array kStyles{"strong", "strong middle", "strong end"};
  const int third = x < 30 ? 0 : x < 62 ? 1 : 2;
  figure.text(x, plot.top - 13, shorten(label, kLongestMark), kStyles.at(third), 8 * (third - 1));
  if (count_characters(label) > kLongestMark) figure.caption = joined({figure.caption, "Vertical line: " + label}, " ");
}

}  // namespace

Figure draw_chart(const Chart& chart) {
  Figure figure{.title = chart.title, .caption = chart.caption, .x_label = chart.x_label, .y_label = chart.y_label};
  std::vector<double> xs;
  std::vector<double> ys;
  const auto include = [&](double x, double y) {
    if (!drawable(chart, x, y)) return;
    xs.push_back(x);
    ys.push_back(y);
  };
  for (const ChartSeries& series : chart.series) {
    for (const auto& [x, y] : series.points) include(x, y);
    for (const auto& [x, low, high] : series.band) {
      include(x, low);
      include(x, high);
    }
  }
  if (xs.empty()) return figure;
  const bool has_mark = chart.mark && drawable(chart.mark->first, chart.log_x);
  if (has_mark) xs.push_back(chart.mark->first);

  const Plot plot{chart, horizontal_axis(xs, chart), vertical_axis(ys, chart), has_mark ? 26.0 : 8.0};
  if (chart.log_y) figure.y_label += " (log scale)";
  figure.right = 16;
  figure.height = plot.top + kPlotHeight;
  for (const Tick& tick : plot.y.ticks) {
    figure.left = std::max(figure.left, 10 + 8 * static_cast<int>(tick.label.size()));
    figure.svg += fmt::format(R"(<line class="grid" x2="100%" y1="{0:.1f}" y2="{0:.1f}"/>)", plot.pixel_y(tick.value));
    figure.text(0, plot.pixel_y(tick.value), tick.label, "muted end", -8);
  }
  figure.svg += fmt::format(R"(<line class="edge" x2="100%" y1="{0:g}" y2="{0:g}"/>)", figure.height);
  figure.add_x_axis(plot.x, plot.top);
  std::size_t coloured = 0;
  for (const ChartSeries& series : chart.series) draw_series(figure, plot, series, series.reference ? 0 : coloured++);
  if (has_mark) draw_mark(figure, plot, chart.mark->first, chart.mark->second);
  figure.attributes = fmt::format(R"( data-x="{} {} {:d}" data-y="{} {} {:d}")", plot.x.low, plot.x.high, chart.log_x,
                                  plot.y.low, plot.y.high, chart.log_y);
  figure.attributes += names_attribute(plot);
  return figure;
}

}  // namespace lockstep::report

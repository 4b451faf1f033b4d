// Line charts.
#pragma once

#include <array>
#include <map>

#include "engine/report/drawing/figure.hpp"

namespace lockstep {

struct ChartSeries {
  std::string name;
  std::vector<std::pair<double, double>> points;  // one that is not finite leaves a gap
  bool modelled = false;                          // drawn dashed, and labelled so
  bool reference = false;                         // a thin grey line, such as ideal scaling
  std::vector<std::array<double, 3>> band;        // x, lowest and highest: shaded behind the line, up to an x of NaN
};

struct Chart {
  std::string title;
  std::string x_label;
  std::string y_label;
  bool log_x = false;
  bool log_y = false;
  std::vector<ChartSeries> series;
  std::optional<std::pair<double, std::string>> mark;  // a labelled line at this x
  std::string caption;
  bool x_is_date = false;                 // in seconds since 1970
  std::map<double, std::string> x_names;  // what a tooltip says in place of these numbers
  bool y_from_zero = true;                // so that heights can be compared
};

namespace report {
// The figure is empty if no point can be drawn.
Figure draw_chart(const Chart& chart);
}  // namespace report

}  // namespace lockstep

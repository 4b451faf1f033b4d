// A drawing that fits any width. Across, places are percentages of the plot; down, they are pixels. Nothing is scaled,
// so text keeps its size on a phone. Styles are the classes of figure.css. All text is escaped here.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/report/drawing/axis.hpp"

namespace lockstep::report {

struct LegendEntry {
  std::string label;
  std::string swatch;  // SVG, 22 by 12 pixels
};

struct Box {
  double x = 0;
  double width = 0;
  double y = 0;
  double height = 0;
};

struct Figure {
  std::string title;
  std::string caption;
  std::string x_label;
  std::string y_label;
  std::vector<LegendEntry> legend;
  int left = 0;  // margins in pixels, which labels may reach into
  int right = 0;
  double height = 0;
  std::string attributes;  // what the script needs to know
  std::string svg;

  void rect(const Box& box, std::string_view style, std::string_view tip = "");
  // Marks a box as modelled.
  void hatch(const Box& box) { rect(box, "hatch"); }
  void vertical_line(double x, double top, double bottom, std::string_view style);
  // `y` is the middle of the line; `dx` is in pixels.
  void text(double x, double y, std::string_view words, std::string_view style, int dx = 0);
  // In the middle of the box, and only at those widths of the page at which it fits.
  void text_inside(const Box& box, std::string_view words, std::string_view style);
  // Grid lines from `top` to the present height, and labels below them, which add to the height.
  void add_x_axis(const Axis& axis, double top);

  // The style that hides text of that length wherever it is wider than `percent` of the plot. Nothing if it always is.
  std::optional<std::string> room_for(std::size_t characters, double percent) const;
};

LegendEntry colour_key(const std::string& label, std::string_view style, bool hatched = false);

inline constexpr const char* kHatchPattern =
    R"svg(<defs><pattern id="hatch" width="7" height="7" patternUnits="userSpaceOnUse" )svg"
    R"svg(patternTransform="rotate(45)"><rect class="stripe" width="2" height="7"/></pattern></defs>)svg";

// For the page, which must hold kHatchPattern once. `controls` is HTML that goes above the plot.
std::string figure_html(const Figure& figure, std::string_view controls = "");
// A file of its own, with its styles, title and legend.
std::string standalone_svg(const Figure& figure);

}  // namespace lockstep::report

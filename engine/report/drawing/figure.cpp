#include "engine/report/drawing/figure.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/report/assets/assets.hpp"
#include "engine/report/drawing/text.hpp"

namespace lockstep::report {
namespace {

constexpr double kCharacterWidth = 7;   // generous, for 12-pixel text
constexpr std::size_t kUnitLength = 5;  // a unit may run past the end of a line
constexpr int kFileWidth = 800;
constexpr int kFilePadding = 24;
constexpr int kFileTextWidth = kFileWidth - 2 * kFilePadding;

// SVG does not wrap text, so a file's head and foot are laid out here, from the top down.
struct FileLayout {
  std::string svg;
  double y = kFilePadding - 6;

  void paragraph(const std::string& text, const char* style, int font_size, int x = kFilePadding) {
    const auto most = static_cast<std::size_t>(kFileTextWidth / (0.55 * font_size));
    for (const std::string& line : wrap_lines(text, most)) {
      y += 1.5 * font_size;
      svg += fmt::format(R"(<text class="{}" x="{}" y="{}">{}</text>)", style, x, y - 0.75 * font_size,
                         escape(shorten(line, most + kUnitLength)));
    }
  }

  void legend(const std::vector<LegendEntry>& entries) {
    double x = kFileTextWidth;
    for (const LegendEntry& entry : entries) {
      const std::string label = shorten(entry.label, 90);
      const double width = 40 + kCharacterWidth * static_cast<double>(count_characters(label));
      if (x + width > kFileTextWidth) {
        x = 0;
        y += 22;
      }
      svg += fmt::format(R"svg(<g transform="translate({} {})">{}<text x="28" y="6">{}</text></g>)svg",
                         kFilePadding + x, y - 14, entry.swatch, escape(label));
      x += width;
    }
  }
};

}  // namespace

void Figure::rect(const Box& box, std::string_view style, std::string_view tip) {
  svg += fmt::format(R"(<rect class="{}" x="{:.2f}%" width="{:.2f}%" y="{:g}" height="{:g}">{}</rect>)", style, box.x,
                     std::max(box.width, 0.0), box.y, box.height, element("title", escape(tip)));
}

void Figure::vertical_line(double x, double top, double bottom, std::string_view style) {
  svg += fmt::format(R"(<line class="{0}" x1="{1:.2f}%" x2="{1:.2f}%" y1="{2:g}" y2="{3:g}"/>)", style, x, top, bottom);
}

void Figure::text(double x, double y, std::string_view words, std::string_view style, int dx) {
  svg += fmt::format(R"(<text class="{}" x="{:.2f}%" dx="{}" y="{:.1f}">{}</text>)", style, x, dx, y, escape(words));
}

void Figure::text_inside(const Box& box, std::string_view words, std::string_view style) {
  if (const auto room = room_for(count_characters(words), box.width))
    text(box.x + box.width / 2, box.y + box.height / 2, words, joined({"inside", *room, std::string(style)}, " "));
}

void Figure::add_x_axis(const Axis& axis, double top) {
  std::size_t longest = 0;
  double closest = 100;
  for (std::size_t i = 0; i < axis.ticks.size(); ++i) {
    longest = std::max(longest, axis.ticks[i].label.size());
    if (i > 0) closest = std::min(closest, axis.percent(axis.ticks[i].value) - axis.percent(axis.ticks[i - 1].value));
  }
  const std::string drawn = std::move(svg);
  svg.clear();
  for (std::size_t i = 0; i < axis.ticks.size(); ++i) {
    const double x = axis.percent(axis.ticks[i].value);
    vertical_line(x, top, height, "grid");
    // Where they are crowded, every second label goes first, and then all but every fourth.
    const auto room = i % 4 == 0 ? "" : room_for(longest, closest * (i % 2 == 0 ? 2 : 1));
    if (room) text(x, height + 12, axis.ticks[i].label, "muted middle " + *room);
  }
  svg = element("g", svg, "axis") + drawn;
  height += 22;
}

std::optional<std::string> Figure::room_for(std::size_t characters, double percent) const {
  // The least widths of a figure at which figure.css and page.css show each class.
  for (const auto& [style, width] : {std::pair{"", 300}, {"mid", 440}, {"wide", 740}, {"full", 960}}) {
    if (kCharacterWidth * static_cast<double>(characters) + 6 <= (width - left - right) * percent / 100) return style;
  }
  return std::nullopt;
}

LegendEntry colour_key(const std::string& label, std::string_view style, bool hatched) {
  constexpr const char* kSwatch = R"(<rect class="{}" x="8" width="14" height="12" rx="2"/>)";
  return {label, fmt::format(kSwatch, style) + (hatched ? fmt::format(kSwatch, "hatch") : "")};
}

std::string figure_html(const Figure& figure, std::string_view controls) {
  if (figure.svg.empty()) return "";
  std::string legend;
  for (const LegendEntry& entry : figure.legend) {
    legend += fmt::format(R"(<li><svg width="22" height="12" aria-hidden="true">{}</svg>{}</li>)", entry.swatch,
                          escape(entry.label));
  }
  const std::string plot = fmt::format(
      R"(<div style="padding:0 {}px 0 {}px"><svg class="plot" width="100%" height="{:g}" role="img" aria-label="{}"{}>)"
      "{}</svg>{}</div>",
      figure.right, figure.left, figure.height, escape(figure.title), figure.attributes, figure.svg,
      element("p", escape(figure.x_label), "x-label"));
  return element("figure", element("h3", escape(figure.title)) + element("ul", legend, "legend") +
                               std::string(controls) + element("p", escape(figure.y_label), "y-label") + plot +
                               element("figcaption", escape(figure.caption))) +
         "\n";
}

std::string standalone_svg(const Figure& figure) {
  FileLayout file;
  file.paragraph(figure.title, "heading", 16);
  file.legend(figure.legend);
  file.y += 8;
  file.paragraph(figure.y_label, "muted", 12);
  const int width = kFileTextWidth - figure.left - figure.right;
  file.svg += fmt::format(R"(<svg x="{}" y="{:g}" width="{}" height="{:g}" overflow="visible">{}</svg>)",
                          kFilePadding + figure.left, file.y, width, figure.height, figure.svg);
  file.y += figure.height;
  file.paragraph(figure.x_label, "muted middle", 12, kFilePadding + figure.left + width / 2);
  file.y += 6;
  file.paragraph(figure.caption, "muted", 12);
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="file" width="{0}" height="{1:g}" viewBox="0 0 {0} {1:g}" )"
      R"(role="img"><title>{2}</title><style><![CDATA[{3}]]></style>{4})"
      R"(<rect class="paper" width="100%" height="100%" rx="8"/>{5}</svg>)"
      "\n",
      kFileWidth, file.y + kFilePadding - 8, escape(figure.title), kFigureStyle, kHatchPattern, file.svg);
}

}  // namespace lockstep::report

#include "engine/report/drawing/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/report/drawing/figure.hpp"
#include "engine/report/drawing/text.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t kMostRows = 256;

double length_of(const TableRow& row) {
  double length = 0;
  for (const Slice& slice : row.bar) length += slice.amount;
  return length;
}

std::string bar_cell(const TableRow& row, double longest) {
  Figure bar;
  double x = 0;
  for (const Slice& slice : row.bar) {
    const double width = 100 * slice.amount / longest;
    bar.rect({.x = x, .width = width, .height = 12}, slice.colour);
    x += width;
  }
  return R"(<td class="bar"><svg width="100%" height="12" aria-hidden="true">)" + bar.svg + "</svg></td>";
}

}  // namespace

std::string table_html(const Table& table) {
  if (table.rows.empty()) return "";
  const auto cells = [&](const char* tag, const std::vector<std::string>& texts) {
    std::string html;
    for (std::size_t column = 0; column < texts.size(); ++column) {
      html += fmt::format("<{0}{1}>{2}</{0}>", tag, column < table.columns_of_words ? R"( class="words")" : "",
                          escape(texts[column]));
    }
    return html;
  };
  double longest = 0;
  for (const TableRow& row : table.rows) longest = std::max(longest, length_of(row));

  std::string body;
  std::size_t shown = 0;
  for (const TableRow& row : table.rows) {
    if (shown >= kMostRows && !row.blamed) continue;
    ++shown;
    body +=
        element("tr", cells("td", row.cells) + (longest > 0 ? bar_cell(row, longest) : ""), row.blamed ? "blamed" : "");
  }
  const std::string head =
      element("thead", element("tr", cells("th", table.headings) + (longest > 0 ? "<td></td>" : "")));
  const std::string cut =
      shown < table.rows.size() ? fmt::format("{} of {} rows; summary.json has all.", shown, table.rows.size()) : "";
  return element("figure", element("h3", escape(table.title)) +
                               element("div", element("table", head + element("tbody", body)), "scroll") +
                               element("figcaption", escape(joined({table.caption, cut}, " ")))) +
         "\n";
}

}  // namespace lockstep::report

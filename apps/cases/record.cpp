#include "apps/cases/record.hpp"

#include <fmt/format.h>

#include "apps/diagnose/comparison.hpp"
#include "engine/io/files.hpp"
#include "engine/report/page.hpp"

namespace lockstep::classic {
namespace {

constexpr int kCaseFormat = 1;

Json table_json(const report::Table& table) {
  Json json{{"title", table.title}, {"headings", table.headings}};
  for (const report::TableRow& row : table.rows) json["rows"].push_back(row.cells);
  return json;
}

Json chart_json(const Chart& chart) {
  Json json{{"title", chart.title}, {"x", chart.x_label}, {"y", chart.y_label}};
  for (const ChartSeries& series : chart.series)
    json["series"].push_back({{"name", series.name}, {"modelled", series.modelled}, {"points", series.points}});
  return json;
}

ReportPage page_of(const Record& record) {
  const Story& story = record.story;
  ReportPage page{.title = fmt::format("Case {}: {}", record.which.number, record.which.complaint),
                  .verdict = story.verdict,
                  .paragraphs = {"The mistake: " + story.mistake, "The cure: " + story.cure}};
  for (const std::vector<std::string>& paragraphs : {story.conclusions, story.caveats})
    page.paragraphs.insert(page.paragraphs.end(), paragraphs.begin(), paragraphs.end());
  page.runs.assign(story.side_by_side.begin(), story.side_by_side.end());
  for (const auto& [one, two] : story.comparisons) page.comparisons.push_back(diagnose::compare_runs(one, two));
  for (const Picture& picture : story.pictures) page.charts.push_back(picture.chart);
  page.tables = story.tables;
  page.tables.insert(page.tables.begin(), before_and_after(story));
  return page;
}

}  // namespace

std::string record_json(const Record& record) {
  const Story& story = record.story;
  Json json{{"format", kCaseFormat},
            {"case", record.which.number},
            {"complaint", record.which.complaint},
            {"device", name_of(record.setting.device)},
            {"quick", record.setting.quick},
            {"verdict", story.verdict},
            {"mistake", story.mistake},
            {"cure", story.cure},
            {"conclusions", story.conclusions},
            {"caveats", story.caveats},
            {"report", (record.folder / "report.html").string()}};
  for (const Outcome& each : outcomes_of(story)) {
    json["outcomes"].push_back(
        {{"cause", each.cause}, {"before_ms", each.before_ms}, {"after_ms", each.after_ms}, {"outcome", each.word()}});
  }
  for (const Run& run : record.runs) {
    json["runs"].push_back({{"name", run.name},
                            {"command", run.command},
                            {"folder", run.folder.string()},
                            {"rehearsed", run.rehearsed},
                            {"step_ms", run.step_ms}});
  }
  for (const report::Table& table : story.tables) json["tables"].push_back(table_json(table));
  json["charts"] = Json::array();
  for (const Picture& picture : story.pictures) json["charts"].push_back(chart_json(picture.chart));
  json["before"] = story.before.summary;
  json["after"] = story.after.summary;
  return json_text(json);
}

void write_record(const Record& record) {
  const ReportPage page = page_of(record);
  write_file_atomically(record.folder / "report.html", render_report(page));
  write_file_atomically(record.folder / "accounts.svg", render_accounts_svg(record.which.complaint, page.runs));
  for (const Picture& picture : record.story.pictures)
    write_file_atomically(record.folder / (picture.file + ".svg"), render_chart_svg(picture.chart));
  write_file_atomically(record.folder / "case.json", record_json(record));
}

}  // namespace lockstep::classic

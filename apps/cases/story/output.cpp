// A case's story for the terminal, as case.json and as a report.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "apps/cases/story/story.hpp"
#include "apps/cli/explanation.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/io/files.hpp"
#include "engine/record/summary.hpp"
#include "engine/report/page.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::classic {
namespace {

constexpr int kCaseFormat = 1;

std::string heading(const std::string& title) { return title + "\n" + std::string(title.size(), '-'); }

std::string run_text(const char* title, const std::string& description, const Run& run) {
  return fmt::format("\n{}\n{}\n  {}\n{}", heading(title), labelled("", description), run.command, explanation(run));
}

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

ReportPage page_of(const Case& which, const Story& story) {
  ReportPage page{.title = fmt::format("Case {}: {}", which.number, which.complaint),
                  .verdict = story.verdict,
                  .paragraphs = {"The mistake: " + story.mistake, "The cure: " + story.cure}};
  for (const std::vector<std::string>& paragraphs : {story.conclusions, story.caveats})
    page.paragraphs.insert(page.paragraphs.end(), paragraphs.begin(), paragraphs.end());
  page.runs.assign(story.side_by_side.begin(), story.side_by_side.end());
  for (const auto& [one, two] : story.comparisons) page.comparisons.push_back(compare_runs(one, two));
  for (const Picture& picture : story.pictures) page.charts.push_back(picture.chart);
  page.tables = story.tables;
  page.tables.insert(page.tables.begin(), before_and_after(story));
  return page;
}

Json case_json(const Case& which, const Story& story, const MachineLab& lab) {
  Json json{{"format", kCaseFormat},
            {"case", which.number},
            {"complaint", which.complaint},
            {"device", name_of(lab.conditions.device)},
            {"quick", lab.conditions.quick},
            {"verdict", story.verdict},
            {"mistake", story.mistake},
            {"cure", story.cure},
            {"conclusions", story.conclusions},
            {"caveats", story.caveats},
            {"report", (lab.folder() / "report.html").string()}};
  for (const Outcome& each : outcomes_of(story)) {
    json["outcomes"].push_back(
        {{"cause", each.cause}, {"before_ms", each.before_ms}, {"after_ms", each.after_ms}, {"outcome", each.word}});
  }
  for (const Run& run : lab.runs()) {
    json["runs"].push_back({{"name", run.name},
                            {"command", run.command},
                            {"folder", run.folder.string()},
                            {"rehearsed", run.rehearsed()},
                            {"step_ms", run.step_ms()}});
  }
  for (const report::Table& table : story.tables) json["tables"].push_back(table_json(table));
  json["charts"] = json_list(story.pictures, [](const Picture& picture) { return chart_json(picture.chart); });
  json["before"] = summary_json(story.before, kFlagSpelling);
  json["after"] = summary_json(story.after, kFlagSpelling);
  return json;
}

}  // namespace

std::string story_text(const Story& story) {
  std::string text =
      run_text("The mistake", story.mistake, story.before) + run_text("The cure", story.cure, story.after);
  std::vector<report::Table> tables = story.tables;
  tables.push_back(before_and_after(story));
  for (report::Table& table : tables) {
    table.title = heading(table.title);
    text += table_text(table);
  }
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}", text, heading("Real and modelled"), labelled("* ", story.caveats),
                     heading("Conclusions"), labelled("* ", story.conclusions), labelled("", story.verdict));
}

std::string write_case_files(const Case& which, const Story& story, const MachineLab& lab) {
  const ReportPage page = page_of(which, story);
  write_file_atomically(lab.folder() / "report.html", render_report(page, kFlagSpelling));
  write_file_atomically(lab.folder() / "accounts.svg",
                        standalone_svg(report::draw_account_bars(page.runs, which.complaint)));
  for (const Picture& picture : story.pictures)
    write_file_atomically(lab.folder() / (picture.file + ".svg"), standalone_svg(report::draw_chart(picture.chart)));
  std::string json = json_text(case_json(which, story, lab));
  write_file_atomically(lab.folder() / "case.json", json);
  return json;
}

}  // namespace lockstep::classic

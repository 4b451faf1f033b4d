#include "engine/report/page.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/report/assets.hpp"
#include "engine/report/bars.hpp"
#include "engine/report/curves.hpp"
#include "engine/report/detail.hpp"
#include "engine/report/findings.hpp"
#include "engine/report/overview.hpp"
#include "engine/report/text.hpp"
#include "engine/report/timeline.hpp"
#include "engine/report/waterfall.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t kSpansOnPage = 4000;  // about 110 bytes each

// The policy lets the page load nothing, from anywhere.
constexpr const char* kDocument = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}{}</style>
</head>
<body>
<svg class="patterns" aria-hidden="true">{}</svg>
<main>
{}</main>
<script>
{}</script>
</body>
</html>
)";

std::vector<Run> view_of(const std::vector<ReportedRun>& runs) {
  std::vector<Run> views;
  views.reserve(runs.size());
  for (const ReportedRun& run : runs) views.push_back({run.name, Field(run.summary), run.folder});
  return views;
}

std::string section(const char* heading, const std::string& html) {
  return html.empty() ? "" : element("section", element("h2", heading) + html) + "\n";
}

std::string folded(const std::string& heading, const std::string& html, const char* style = "") {
  return html.empty() ? "" : element("details", element("summary", heading) + html, style);
}

std::string account_card(const Run& run) {
  const char* title = run.rehearsed()             ? "The step of the rank played"
                      : run.accounts().size() > 1 ? "Each rank's step"
                                                  : "The step";
  return element("div", figure_html(draw_account_bars({run}, title)) + folded("In numbers", account_table(run)),
                 "card");
}

// All that follows a run's findings.
std::string run_sections(const Run& run, const Metrics& metrics, std::size_t most_spans) {
  return section("Where the time went", account_card(run) + run_waterfall(run)) +
         section("Timeline", timeline_html(run, most_spans)) + section("In detail", detail_html(run)) +
         section("As training went on", run_curves(run, metrics)) + section("Set-up", setup_html(run));
}

std::string folded_run(const Run& run, const Metrics& metrics, std::size_t most_spans) {
  const std::string heading = element("b", escape(run.name)) +
                              (run.rehearsed() ? element("span", "rehearsed", "chip modelled") : "") +
                              element("span", escape(verdict_of(run)), "said");
  return folded(heading, rehearsal_banner(run) + headline_figures(run) + run_sections(run, metrics, most_spans), "run");
}

std::string several_findings(const std::vector<Run>& runs) {
  constexpr std::size_t kMostUnfolded = 3;
  std::string html;
  for (const Run& run : runs) {
    const std::string heading = escape(run.name) + (run.rehearsed() ? " (rehearsed)" : "");
    const std::string findings = findings_html(run);
    html += runs.size() > kMostUnfolded || findings.empty() ? folded(heading, findings)
                                                            : element("h3", heading, "whose") + findings;
  }
  return html;
}

std::string page_body(const ReportPage& page) {
  const std::vector<Run> runs = view_of(page.runs);
  std::vector<Metrics> metrics(runs.size());
  std::ranges::transform(runs, metrics.begin(), read_metrics);
  const bool alone = runs.size() == 1;

  std::string verdict = page.verdict;
  if (verdict.empty() && !page.comparisons.empty()) verdict = Field(page.comparisons.front())["verdict"].text();
  if (verdict.empty() && alone) verdict = verdict_of(runs.front());
  std::string head = element("p", element("b", "Lockstep") + element("span", escape(page.title)), "masthead") +
                     element("h1", escape(verdict));
  for (const std::string& paragraph : page.paragraphs) head += element("p", escape(paragraph), "lead");
  std::string comparisons;
  for (const Json& comparison : page.comparisons) comparisons += comparison_waterfall(Field(comparison), verdict);
  comparisons = section("From ideal to measured", comparisons);
  std::string charts;
  for (const Chart& chart : page.charts) charts += chart_html(chart);
  charts = element("div", charts, "cards charts");
  for (const Table& table : page.tables) charts += element("div", table_html(table), "card");
  charts = element("section", charts);

  if (alone) {
    const Run& run = runs.front();
    return element("header", head + rehearsal_banner(run) + headline_figures(run)) + charts + comparisons +
           section("Findings", findings_html(run)) + run_sections(run, metrics.front(), kSpansOnPage);
  }
  if (std::ranges::any_of(runs, &Run::rehearsed)) {
    head += element("p",
                    "<b>Partly modelled.</b> In a run marked as rehearsed, one process played one rank over a modelled "
                    "link. What is hatched or dashed comes from that model.",
                    "banner");
  }
  if (runs.empty()) return element("header", head) + charts + comparisons;
  std::string each;
  for (std::size_t i = 0; i < runs.size(); ++i) each += folded_run(runs[i], metrics[i], kSpansOnPage / runs.size());
  return element("header", head) + charts + comparisons + section("Findings", several_findings(runs)) +
         section("Side by side", runs_table(runs) +
                                     element("div", figure_html(draw_account_bars(runs, "Each rank's step")), "card") +
                                     element("div", loss_overlay(runs, metrics), "card")) +
         section("Each run", each);
}

}  // namespace
}  // namespace lockstep::report

namespace lockstep {

std::string render_report(const ReportPage& page) {
  using namespace report;
  return fmt::format(kDocument, escape(joined({page.title, "Lockstep"}, " · ")), kFigureStyle, kPageStyle,
                     hatch_pattern(), page_body(page), kPageScript);
}

std::string render_accounts_svg(const std::string& title, const std::vector<ReportedRun>& runs) {
  return report::standalone_svg(report::draw_account_bars(report::view_of(runs), title));
}

}  // namespace lockstep

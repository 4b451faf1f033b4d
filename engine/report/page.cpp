#include "engine/report/page.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/report/assets/assets.hpp"
#include "engine/report/sections/model.hpp"
#include "engine/report/sections/sections.hpp"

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

std::string section(const char* heading, const std::string& html) {
  return html.empty() ? "" : element("section", element("h2", heading) + html) + "\n";
}

std::string folded(const std::string& heading, const std::string& html, const char* style = "") {
  return html.empty() ? "" : element("details", element("summary", heading) + html, style);
}

std::string account_card(const RunRecord& run) {
  const char* title = run.rehearsed()                ? "The step of the rank played"
                      : run.profile.ranks.size() > 1 ? "Each rank's step"
                                                     : "The step";
  return element("div", figure_html(draw_account_bars({&run, 1}, title)) + folded("In numbers", account_table(run)),
                 "card");
}

// All that follows a run's findings.
std::string run_sections(const RunRecord& run, std::size_t most_spans) {
  return section("The model", model_html(run)) +
         section("Where the time went", account_card(run) + run_waterfall(run)) +
         section("Timeline", timeline_html(run, most_spans)) +
         section("The whole run", whole_run_waterfall(run.profile)) + section("In detail", detail_html(run)) +
         section("As training went on", run_curves(run)) + section("Set-up", setup_html(run));
}

std::string folded_run(const RunRecord& run, std::size_t most_spans) {
  const std::string heading = element("b", escape(run.name)) +
                              (run.rehearsed() ? element("span", "rehearsed", "chip modelled") : "") +
                              element("span", escape(verdict_of(run)), "said");
  return folded(heading, rehearsal_banner(run) + headline_figures(run) + run_sections(run, most_spans), "run");
}

std::string several_findings(const std::vector<RunRecord>& runs, const Spelling& spelling) {
  constexpr std::size_t kMostUnfolded = 3;
  std::string html;
  for (const RunRecord& run : runs) {
    const std::string heading = escape(run.name) + run.suffix();
    const std::string findings = findings_html(run, spelling);
    html += runs.size() > kMostUnfolded || findings.empty() ? folded(heading, findings)
                                                            : element("h3", heading, "whose") + findings;
  }
  return html;
}

std::string page_body(const ReportPage& page, const Spelling& spelling) {
  const std::vector<RunRecord>& runs = page.runs;
  const bool alone = runs.size() == 1;

  std::string verdict = page.verdict;
  if (verdict.empty() && !page.comparisons.empty()) verdict = page.comparisons.front().verdict;
  if (verdict.empty() && alone) verdict = verdict_of(runs.front());
  std::string head = element("p", element("b", "Lockstep") + element("span", escape(page.title)), "masthead") +
                     element("h1", escape(verdict));
  for (const std::string& paragraph : page.paragraphs) head += element("p", escape(paragraph), "lead");
  std::string comparisons;
  for (const Comparison& comparison : page.comparisons) comparisons += comparison_waterfall(comparison, verdict);
  comparisons = section("From ideal to measured", comparisons);
  std::string charts;
  for (const Chart& chart : page.charts) charts += figure_html(draw_chart(chart));
  charts = element("div", charts, "cards charts");
  for (const Table& table : page.tables) charts += element("div", table_html(table), "card");
  charts = element("section", charts);

  if (alone) {
    const RunRecord& run = runs.front();
    return element("header", head + rehearsal_banner(run) + headline_figures(run)) + charts + comparisons +
           section("Findings", findings_html(run, spelling)) + run_sections(run, kSpansOnPage);
  }
  if (std::ranges::any_of(runs, &RunRecord::rehearsed)) {
    head += element("p",
                    "<b>Partly modelled.</b> In a run marked as rehearsed, one process played one rank over a modelled "
                    "link. What is hatched or dashed comes from that model.",
                    "banner");
  }
  if (runs.empty()) return element("header", head) + charts + comparisons;
  std::string each;
  for (const RunRecord& run : runs) each += folded_run(run, kSpansOnPage / runs.size());
  return element("header", head) + charts + comparisons + section("Findings", several_findings(runs, spelling)) +
         section("Side by side", runs_table(runs) +
                                     element("div", figure_html(draw_account_bars(runs, "Each rank's step")), "card") +
                                     element("div", loss_overlay(runs), "card")) +
         section("Each run", each);
}

}  // namespace
}  // namespace lockstep::report

std::string lockstep::report::whole_page(const std::string& title, const std::string& body) {
  return fmt::format(kDocument, escape(joined({title, "Lockstep"}, " · ")), kFigureStyle, kPageStyle, kHatchPattern,
                     body + section("Terms", terms_html()), kPageScript);
}

std::string lockstep::render_report(ReportPage page, const Spelling& spelling) {
  for (RunRecord& run : page.runs) run = with_settings_spelt(std::move(run), spelling);
  return report::whole_page(page.title, report::page_body(page, spelling));
}

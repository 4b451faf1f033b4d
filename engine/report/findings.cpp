#include "engine/report/findings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/report/figure.hpp"
#include "engine/report/text.hpp"

namespace lockstep::report {
namespace {

std::string entry(const char* term, const std::string& html) {
  return html.empty() ? "" : element("dt", term) + element("dd", html);
}

std::string prediction(double now_ms, double predicted_ms) {
  if (!(now_ms > 0 && predicted_ms > 0)) return predicted_ms > 0 ? format_duration(predicted_ms) + " a step" : "";
  const double longest = std::max(now_ms, predicted_ms);
  Figure bars;
  bars.rect({0, 100 * now_ms / longest, 0, 7}, "measured", "now: " + format_duration(now_ms));
  const Box predicted{0, 100 * predicted_ms / longest, 10, 7};
  bars.rect(predicted, "backward", "predicted: " + format_duration(predicted_ms));
  bars.hatch(predicted);
  return fmt::format(R"(<b>{}</b> a step in place of {}: {}× the speed. <span class="chip modelled">modelled</span>)"
                     R"(<svg class="prediction" width="100%" height="17" aria-hidden="true">{}</svg>)",
                     format_duration(predicted_ms), format_duration(now_ms), format_number(now_ms / predicted_ms),
                     bars.svg);
}

std::string finding_card(Field finding, double step_ms) {
  const std::string cause = finding["cause"].text();
  const double ms = finding["ms_per_step"].number();
  // Start-up is spread over the steps, and is no part of one.
  const bool of_step = known(ms / step_ms) && cause != "startup-dominated";
  const std::string cost = element("b", format_duration(ms)) +
                           element("span", of_step ? format_share(ms, step_ms) + " of the step" : "a step");
  const std::string chips =
      element("span", escape(cause), "chip") +
      (finding["rank"] ? element("span", "culprit: rank " + escape(finding["rank"].text()), "chip warning") : "");
  const std::string detail = entry("Evidence", escape(finding["evidence"].text())) +
                             entry("Advice", escape(finding["advice"].text())) +
                             entry("Flags", element("code", escape(command_line(finding["flags"])))) +
                             entry("For mpirun", element("code", escape(command_line(finding["launcher_flags"])))) +
                             entry("Predicted", prediction(step_ms, finding["predicted_step_ms"].number()));
  return element(
      "article",
      element("div", cost, "cost") + element("div", element("h3", escape(title_of(finding))) +
                                                        element("p", chips, "chips") + element("dl", detail)),
      fmt::format("card finding {}", colour_of_cause(cause)));
}

}  // namespace

std::string title_of(Field finding) { return finding["title"].text(finding["cause"].text("A finding")); }

std::string command_line(Field words) {
  constexpr const char* kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_./:,=+@%";
  std::vector<std::string> quoted;
  for (const Field item : words.items()) {
    const std::string word = item.text();
    std::string inner;
    for (const char letter : word) inner += letter == '\'' ? R"('\'')" : std::string(1, letter);
    quoted.push_back(!word.empty() && word.find_first_not_of(kPlain) == std::string::npos ? word : "'" + inner + "'");
  }
  return joined(quoted, " ");
}

std::string findings_html(const Run& run) {
  std::string html;
  for (const Field finding : run.summary["findings"].items()) html += finding_card(finding, run.mean_step_ms());
  if (html.empty() && !run.accounts().empty()) {
    // Before runs had a verdict, their findings were always empty.
    html = run.summary["verdict"]
               ? element("p", "<b>Nothing to mend.</b> No cause costs a tenth of the step.", "card healthy")
               : element("p", "This run was recorded without a diagnosis.", "missing");
  }
  std::string notes;
  for (const Field note : run.summary["notes"].items()) notes += element("li", escape(note.text()));
  return notes.empty() ? html : html + element("div", element("h3", "Notes") + element("ul", notes, "notes"), "card");
}

}  // namespace lockstep::report

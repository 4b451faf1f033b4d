// A card for each finding, and then the notes.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/units.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

std::string entry(const char* term, const std::string& html) {
  return html.empty() ? "" : element("dt", term) + element("dd", html);
}

std::string prediction(double now_ms, double predicted_ms, double work) {
  if (!(now_ms > 0 && predicted_ms > 0)) return predicted_ms > 0 ? format_duration(predicted_ms) + " a step" : "";
  const double longest = std::max(now_ms, predicted_ms);
  Figure bars;
  bars.rect({0, 100 * now_ms / longest, 0, 7}, "measured", "now: " + format_duration(now_ms));
  const Box predicted{0, 100 * predicted_ms / longest, 10, 7};
  bars.rect(predicted, "backward", "predicted: " + format_duration(predicted_ms));
  bars.hatch(predicted);
  return fmt::format(R"(<b>{}</b> a step in place of {}: {}× the {}. <span class="chip modelled">modelled</span>)"
                     R"(<svg class="prediction" width="100%" height="17" aria-hidden="true">{}</svg>)",
                     format_duration(predicted_ms), format_duration(now_ms),
                     format_number(work * now_ms / predicted_ms), work == 1 ? "speed" : "samples a second", bars.svg);
}

// The part of the account in which a cause shows.
std::optional<Part> part_with_cause(std::string_view name) {
  const std::map<std::string_view, Part> parts{{cause::kInputBound, Part::input},
                                               {cause::kCopyBound, Part::copy},
                                               {cause::kAllocatorBound, Part::allocator},
                                               {cause::kLaunchBound, Part::launch},
                                               {cause::kSlowLink, Part::exchange},
                                               {cause::kPoorOverlap, Part::exchange},
                                               {cause::kStraggler, Part::peer_wait},
                                               {cause::kLengthImbalance, Part::peer_wait},
                                               {cause::kExchangeContention, Part::exchange},
                                               {cause::kSyncBound, Part::launch}};
  return parts.contains(name) ? std::optional(parts.at(name)) : std::nullopt;
}

std::string finding_card(const Finding& finding, const RunRecord& run, const Spelling& spelling) {
  const double step_ms = run.mean_account().step_ms;
  const double ms = finding.ms_per_step;
  // Start-up is spread over the steps, and is not part of one.
  const bool of_step = step_ms > 0 && finding.cause != cause::kStartupDominated;
  const std::string cost = element("b", format_duration(ms)) +
                           element("span", of_step ? format_share(ms, step_ms) + " of the step" : "a step");
  const std::string chips =
      element("span", escape(finding.cause), "chip") +
      (finding.rank ? element("span", fmt::format("culprit: rank {}", *finding.rank), "chip warning") : "");
  const auto code = [&](const std::vector<SettingChange>& changes) {
    return element("code", escape(shell_line(spelling.arguments(changes))));
  };
  const std::string detail =
      entry("Evidence", escape(finding.evidence)) + entry("Advice", escape(finding.advice)) +
      entry("Flags", code(finding.changes)) + entry("For mpirun", code(finding.launcher_changes)) +
      entry("Predicted", prediction(step_ms - profiler_overhead_ms(run.profile), finding.predicted_step_ms.value_or(0),
                                    run.work_after(finding)));
  const std::string title = element("h3", escape(finding.title.empty() ? finding.cause : finding.title));
  return element(
      "article",
      element("div", cost, "cost") + element("div", title + element("p", chips, "chips") + element("dl", detail)),
      fmt::format("card finding {}", colour_of(part_with_cause(finding.cause))));
}

}  // namespace

std::string findings_html(const RunRecord& run, const Spelling& spelling) {
  std::string html;
  for (const Finding& finding : run.diagnosis.findings) html += finding_card(finding, run, spelling);
  if (html.empty() && run.timed() && (!run.profile.trace || run.profile.trace->waits_are_known())) {
    html = run.diagnosis.verdict.empty()
               ? element("p", "This run was recorded without a diagnosis.", "missing")
               : element("p", "<b>Nothing to fix.</b> No single cause wastes as much as a tenth of the step.",
                         "card healthy");
  }
  const std::string notes = list_html(run.diagnosis.notes);
  return notes.empty() ? html : html + element("div", element("h3", "Notes") + notes, "card");
}

}  // namespace lockstep::report

#include "apps/cases/story/phrases.hpp"

#include <fmt/format.h>

#include "engine/io/units.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/report/sections/run_view.hpp"

namespace lockstep::classic {

bool faster(double ms, double than_ms) {
  constexpr double kLeastGain = 1.1;
  return ms * kLeastGain < than_ms;
}

std::string times(double ratio) {
  return ratio < 1 ? fmt::format("{:.2f}x", ratio) : report::format_number(ratio) + "x";
}

std::string speed_beside(double ms, double other_ms) {
  if (faster(ms, other_ms)) return times(other_ms / ms) + " as fast as";
  return faster(other_ms, ms) ? times(ms / other_ms) + " slower than" : "about as fast as";
}

std::string change(double from_ms, double to_ms) {
  const std::string outcome = faster(to_ms, from_ms)   ? times(from_ms / to_ms) + " as fast"
                              : faster(from_ms, to_ms) ? times(to_ms / from_ms) + " slower"
                                                       : "no clear change";
  return fmt::format("from {} to {} ({})", format_ms(from_ms), format_ms(to_ms), outcome);
}

std::string list_findings(const Run& run) {
  std::string text = run.diagnosis.findings.empty() ? "nothing" : "";
  for (const Finding& each : run.diagnosis.findings) {
    const bool first = text.empty();
    if (!first) text += &each == &run.diagnosis.findings.back() ? " and " : ", ";
    text += fmt::format("{} ({}{})", each.cause, format_ms(each.ms_per_step), first ? " a step" : "");
  }
  return text;
}

std::vector<report::Slice> account_bar(const Run& run) {
  const Account account = run.mean_account();
  std::vector<report::Slice> bar;
  bar.reserve(report::kParts.size());
  for (const report::PartLook& look : report::kParts) bar.push_back({account[look.part], report::colour_of(look.part)});
  return bar;
}

std::string two_ranks_caveat(const Conditions& conditions, const Link& link) {
  if (conditions.two_ranks() == Ranks::two) {
    return conditions.on_gpu() ? "Real: two ranks, each on a GPU of its own."
                               : "Real: two ranks, each on one thread of the CPU. A core stands in for a GPU, so these "
                                 "times say nothing about GPUs.";
  }
  return fmt::format(
      "Modelled: there is one {}, so two ranks are rehearsed. The busier rank really runs, the link ({}: {:.3g} GB/s, "
      "{:g} us) is a formula, and the other rank is assumed to keep up. These are forecasts, not measured scaling.",
      conditions.on_gpu() ? "GPU" : "core", link.name, link.gb_per_s, link.latency_us);
}

std::string shared_gpu_conclusion(const Run& run) {
  return fmt::format(
      "Two real ranks also made the mistake, taking turns on the one GPU. Comparing the samples' ids shows that {} of "
      "their work was repeated, and the diagnosis finds {}. Their {} step is no measure of two GPUs.",
      format_share(run.profile.repeated_share, 1), list_findings(run), format_ms(run.step_ms()));
}

}  // namespace lockstep::classic

#include "engine/diagnosis/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

void add_minor_notes(Analysis& analysis) {
  constexpr double kSlowHostGhz = 1.2;
  const RunProfile& run = analysis.run;
  const bool advised_to_unbind = std::ranges::any_of(analysis.diagnosis.findings, [](const Finding& each) {
    return std::ranges::count(each.launcher_changes, setting::kBindTo, &SettingChange::setting) > 0;
  });
  const MachineProfile& first = run.ranks.front().machine;
  if (run.ranks.size() > 1 && is_bound(first) && !advised_to_unbind) {
    analysis.note(
        fmt::format("Rank 0 may use only {} of this machine's {}, so its steps, its loader and its exchange compete "
                    "there. mpirun {} none lets the ranks use all the cores.",
                    counted(first.cores, "core"), first.machine_cores, setting::kBindTo));
  }
  const int slowest = analysis.slowest_rank([](const RankProfile& rank) { return -rank.machine.host_ghz; });
  if (const double ghz = run.ranks[slowest].machine.host_ghz; ghz > 0 && ghz < kSlowHostGhz) {
    analysis.note(fmt::format(
        "Rank {}'s thread ran at a measured {:.2f} GHz, where 2 to 5 is usual. lockstep doctor looks for the reason.",
        slowest, ghz));
  }
  const Account path = run.critical_path();
  if (path[Part::forward] > 0 && path[Part::backward] == 0 && path[Part::optimizer] == 0) {
    analysis.note("No backward pass ran: nothing was trained, and no gradient crossed the link.");
  }
}

std::string verdict_of(const Analysis& analysis) {
  const std::vector<Finding>& findings = analysis.diagnosis.findings;
  const double exchange_ms = analysis.unexplained[Part::exchange];
  if (findings.empty() && analysis.run.trace && !analysis.run.trace->waits_are_known() &&
      analysis.significant(exchange_ms)) {
    return fmt::format(
        "Collectives hold up {} of the {} step, but these traces cannot tell a slow link from a late rank.",
        format_ms(exchange_ms), format_ms(analysis.step_ms));
  }
  if (findings.empty()) {
    return fmt::format(
        "No single cause wastes as much as a tenth of the {} step, and {} of it is compute: forward, backward and the "
        "optimizer.",
        format_ms(analysis.step_ms), format_share(analysis.run.critical_path().compute_ms(), analysis.step_ms));
  }
  const Finding& first = findings.front();
  if (first.cause == cause::kStartupDominated)
    return fmt::format("{}: {}.", first.title, format_ms(analysis.run.total_startup_ms()));
  return fmt::format("{}, which costs {} of the {} step.", first.title, format_ms(first.ms_per_step),
                     format_ms(analysis.step_ms));
}

std::string as_modelled(std::string sentence) {
  sentence.front() = static_cast<char>(std::tolower(static_cast<unsigned char>(sentence.front())));
  return "Modelled: " + sentence;
}

using Check = void (*)(Analysis&);

// Causes that distort every part come first, so that the later checks see only what is left.
std::vector<Check> checks_for(const RunProfile& profile) {
  if (profile.trace) {
    return {check_traced_duplicates, check_traced_input,      check_traced_copies,  check_traced_allocator,
            check_data_parallel,     check_traced_late_ranks, check_traced_waits,   check_traced_launches,
            check_traced_exchange,   note_profilers_overhead, note_limits_of_traces};
  }
  return {check_shared_devices, check_duplicated_work, check_input,      check_copies,
          check_allocator,      check_launches,        check_late_ranks, check_contention,
          check_small_batch,    check_exchange,        check_whole_run,  add_minor_notes};
}

Diagnosis apply_rules(const RunProfile& profile) {
  if (profile.timed_steps == 0) return {"No step was timed."};
  Analysis analysis(profile);
  if (analysis.unexplained.compute_ms() == 0 && !profile.trace) return {"The steps were not profiled."};

  for (const Check check : checks_for(profile)) check(analysis);
  std::ranges::stable_sort(analysis.diagnosis.findings, std::greater{}, &Finding::ms_per_step);
  analysis.diagnosis.verdict = profile.rehearsal ? as_modelled(verdict_of(analysis)) : verdict_of(analysis);
  if (!profile.rehearsal) analysis.diagnosis.measured_link = analysis.link();
  return std::move(analysis.diagnosis);
}

}  // namespace

Diagnosis diagnose_run(const RunProfile& profile) {
  Diagnosis diagnosis = apply_rules(profile);
  if (!profile.rehearsal) return diagnosis;
  diagnosis.notes.insert(diagnosis.notes.begin(),
                         fmt::format("This was a rehearsal of {} ranks. One process really computed the busiest rank's "
                                     "share of each batch, and waited as long as a modelled link ({}) would take. The "
                                     "other ranks are assumed to keep up. No model was saved.",
                                     profile.rehearsal->ranks, profile.rehearsal->link.description()));
  return diagnosis;
}

}  // namespace lockstep

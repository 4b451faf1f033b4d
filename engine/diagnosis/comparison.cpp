#include "engine/diagnosis/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"
#include "engine/record/trace_profile.hpp"

namespace lockstep {
namespace {

bool differ(double one, double other, double by = 0.02) { return std::abs(one - other) > by * std::max(one, other); }
const MachineProfile& machine_of(const RunRecord& run) { return run.profile.ranks.front().machine; }
// The tokens of Lockstep's own runs already count each sample once.
double distinct_share(const RunRecord& run) { return run.profile.trace ? 1 - run.profile.repeated_share : 1; }

class Comparer {
 public:
  Comparer(const RunRecord& baseline, const RunRecord& other) : baseline_(baseline), other_(other) {}

  Comparison compare() const {
    Comparison comparison{.baseline = summarize(baseline_),
                          .other = summarize(other_),
                          .modelled = modelled(),
                          .ideal_ms = ideal_ms(),
                          .speedup = speedup(),
                          .ideal_speedup = ideal_speedup(),
                          .losses = find_losses(),
                          .notes = unequal_work()};
    comparison.verdict = verdict(comparison.losses);
    comparison.equal_work = comparison.notes.empty();
    add_other_notes(comparison.notes);
    return comparison;
  }

 private:
  static ComparedRun summarize(const RunRecord& run) {
    return {run.name,
            run.setup.ranks,
            run.profile.batch,
            run.profile.tokens,
            run.mean_account().step_ms,
            run.profile.trace ? "input values" : "tokens"};
  }

  bool modelled() const { return baseline_.rehearsed() || other_.rehearsed(); }
  double ideal_ms() const { return scale_ * before_.step_ms; }
  double speedup() const { return work_ratio_ * before_.step_ms / after_.step_ms; }
  double ideal_speedup() const { return static_cast<double>(other_.setup.ranks) / baseline_.setup.ranks; }
  double excess_ms(Part part) const { return after_[part] - scale_ * before_[part]; }

  bool hosts_differ() const {
    const double before = machine_of(baseline_).host_ghz;
    const double after = machine_of(other_).host_ghz;
    return before > 0 && after > 0 && differ(before, after, 0.25);
  }

  std::string host_speeds() const {
    if (!hosts_differ()) return "";
    return fmt::format(" The host gave a measured {:.2f} GHz, against {:.2f}.", machine_of(other_).host_ghz,
                       machine_of(baseline_).host_ghz);
  }

  std::string times(Part part) const {
    return fmt::format("{}, against {} in the baseline", format_ms(after_[part]), format_ms(before_[part]));
  }

  // Names compute that is out of proportion to a rank's share after whatever else differs between the runs.
  LostTime compute_loss(double ms) const {
    const double expected_ms = scale_ * before_.passes_ms();
    const std::string measured =
        fmt::format("At the baseline's speed, forward and backward would take {} for a rank's share of the batch.",
                    format_ms(expected_ms));
    const auto named = [&](const char* cause, const std::string& now, const std::string& then) {
      return LostTime{cause, ms, fmt::format("{} It ran on {}, and the baseline on {}.", measured, now, then)};
    };
    const int threads = machine_of(other_).threads;
    const int threads_before = machine_of(baseline_).threads;
    if (const Finding* shared = other_.finding(cause::kSharedDevice))
      return {"shared device", ms, shared->title + ", so they take turns, in their compute and in the exchange."};
    if (other_.setup.device_name != baseline_.setup.device_name)
      return named("device", other_.setup.device_name, baseline_.setup.device_name);
    if (other_.setup.kernel_name() != baseline_.setup.kernel_name())
      return named("kernel", "the " + other_.setup.kernel_name() + " kernel", baseline_.setup.kernel_name());
    if (other_.setup.precision != baseline_.setup.precision)
      return named("precision", other_.setup.precision, baseline_.setup.precision);
    if (threads != threads_before && threads * threads_before > 0)
      return named("threads a rank", counted(threads, "thread") + " a rank", std::to_string(threads_before));
    if (!other_.on_gpu() && hosts_differ()) return {"host speed", ms, measured + host_speeds()};
    if (scale_ < 0.98 && ms > 0)
      return {"smaller share", ms, measured + " They take longer, as a smaller share keeps the device less busy."};
    return {"compute", ms, measured};
  }

  std::vector<LostTime> find_losses() const {
    constexpr double kLeastShare = 0.005;
    if (!profiled())
      return {{"the rest", after_.step_ms - ideal_ms(), "A run that was not profiled has no parts to compare."}};
    std::vector<LostTime> losses;
    double compute_ms = excess_ms(Part::forward) + excess_ms(Part::backward);
    double wait_ms = excess_ms(Part::peer_wait);
    const auto take = [](double& from, double wanted) {
      const double ms = std::clamp(wanted, std::min(from, 0.0), std::max(from, 0.0));
      from -= ms;
      return ms;
    };

    const double repeated_ms = after_.passes_ms() * other_.profile.repeated_share -
                               scale_ * before_.passes_ms() * baseline_.profile.repeated_share;
    losses.push_back({"duplicated work", take(compute_ms, repeated_ms),
                      fmt::format("{} of the work repeats another rank's, against {} in the baseline.",
                                  format_share(other_.profile.repeated_share, 1),
                                  format_share(baseline_.profile.repeated_share, 1))});
    // On the mean rank, a straggler's delay is partly its own compute and partly the others' wait.
    for (const auto& [run, weight] : {std::pair{&other_, 1.0}, std::pair{&baseline_, -scale_}}) {
      const Finding* late = run->finding(cause::kStraggler);
      if (late == nullptr) continue;
      const double own_share = late->rank ? 1 / static_cast<double>(run->profile.ranks.size()) : 1;
      const double ms = weight * late->ms_per_step;
      losses.push_back({"straggler", take(compute_ms, own_share * ms) + take(wait_ms, (1 - own_share) * ms),
                        fmt::format("In {}: {}.", run->name, late->title), Part::peer_wait});
    }
    losses.push_back({"exchange contention",
                      take(compute_ms, other_.contention_ms() - scale_ * baseline_.contention_ms()),
                      fmt::format("The exchange slows the backward pass beside it by {}, against {}.",
                                  format_ms(other_.contention_ms()), format_ms(baseline_.contention_ms()))});
    losses.push_back(compute_loss(compute_ms));
    // Where the findings do not blame the link for the exchange, neither does this.
    double exchange_ms = excess_ms(Part::exchange);
    const double link_ms = other_.cost_ms(cause::kSlowLink) + other_.cost_ms(cause::kPoorOverlap);
    const auto blamed =
        std::ranges::find_if(other_.diagnosis.findings, [](const Finding& each) { return each.rank.has_value(); });
    if (const Finding* shared = other_.finding(cause::kSharedDevice)) {
      losses.back().ms += take(exchange_ms, std::clamp(exchange_ms - link_ms, 0.0, shared->ms_per_step));
      if (blamed == other_.diagnosis.findings.end()) losses.back().ms += take(wait_ms, std::max(wait_ms, 0.0));
    } else if (const Finding* small = other_.finding(cause::kSmallBatch);
               small != nullptr && link_ms == 0 && exchange_ms >= after_.step_ms / 10) {
      losses.push_back({"small batch", take(exchange_ms, exchange_ms), small->evidence, Part::exchange});
    }

    losses.push_back({"peer wait", wait_ms,
                      fmt::format("Ranks wait for the last one: {}.{}", times(Part::peer_wait),
                                  blamed == other_.diagnosis.findings.end() ? "" : " " + blamed->title + "."),
                      Part::peer_wait});
    const auto add = [&](Part part, const char* meaning, const std::string& remark = "") {
      losses.push_back({name_of(part), excess_ms(part), fmt::format("{}: {}.{}", meaning, times(part), remark), part});
    };
    const char* behaved = other_.rehearsed() ? "is modelled as" : "behaved like";
    add(Part::exchange, "Waiting for gradients to cross the link",
        other_.link() ? fmt::format(" The link {} {}.", behaved, other_.link()->name) : "");
    losses.back().ms = exchange_ms;
    add(Part::optimizer, "Updating the weights, which takes as long for any batch");
    add(Part::input, "Making the batch, or waiting for it", host_speeds());
    add(Part::copy, "Waiting for the batch to reach the device");
    add(Part::allocator, "Waiting for the driver's allocator");
    add(Part::launch, "The GPU waits for its host", host_speeds());

    std::erase_if(losses, [&](const LostTime& loss) {
      return std::abs(loss.ms) < kLeastShare * std::max(after_.step_ms, ideal_ms());
    });
    std::ranges::stable_sort(losses, std::greater{}, &LostTime::ms);
    double rest_ms = after_.step_ms - ideal_ms();
    for (const LostTime& loss : losses) rest_ms -= loss.ms;
    losses.push_back({"the rest", rest_ms, "Gaps between the parts, and parts that hardly changed."});
    return losses;
  }

  bool profiled() const { return before_.compute_ms() > 0 && after_.compute_ms() > 0; }

  std::vector<std::string> unequal_work() const {
    std::vector<std::string> notes;
    const bool both_traced = other_.profile.trace && baseline_.profile.trace;
    const bool sizes_differ = other_.setup.parameters != baseline_.setup.parameters;
    if (both_traced ? sizes_differ && work_is_known_
                    : sizes_differ || other_.setup.program != baseline_.setup.program) {
      notes.push_back(fmt::format(
          "The models differ: {} with {} parameters, against {} with {}. A token is not the same work in both.",
          other_.setup.program, other_.setup.parameters, baseline_.setup.program, baseline_.setup.parameters));
    }
    if (!work_is_known_) {
      notes.emplace_back(
          "A rank is taken to have the same batch in both runs. Two traces with record_shapes=True would tell.");
    } else if (differ(other_.profile.tokens, baseline_.profile.tokens)) {
      notes.push_back(fmt::format("A step has {:.0f} {}, against {:.0f}. The ideal and the speed-up allow for that.",
                                  other_.profile.tokens, summarize(other_).unit, baseline_.profile.tokens));
    }
    if (differ(other_.profile.repeated_share, baseline_.profile.repeated_share, 0.1)) {
      notes.push_back(
          fmt::format("In {}, ranks trained on the same samples. Each sample counts once.",
                      (other_.profile.repeated_share > baseline_.profile.repeated_share ? other_ : baseline_).name));
    }
    if (profiled() && (after_[Part::backward] == 0) != (before_[Part::backward] == 0)) {
      notes.push_back(fmt::format("{} ran no backward pass.", (after_[Part::backward] == 0 ? other_ : baseline_).name));
    }
    return notes;
  }

  void add_other_notes(std::vector<std::string>& notes) const {
    if (other_.result.steps != baseline_.result.steps) {
      notes.push_back(fmt::format("The runs took {} and {} steps, so compare their steps, not their wall time.",
                                  baseline_.result.steps, other_.result.steps));
    }
    const MachineProfile& before = machine_of(baseline_);
    const MachineProfile& after = machine_of(other_);
    if (!before.cpu.empty() && !after.cpu.empty() &&
        (before.cpu != after.cpu || before.device != after.device || hosts_differ())) {
      const auto describe = [](const RunRecord& run) {
        const MachineProfile& machine = machine_of(run);
        return fmt::format("{} had {}{} at a measured {:.2f} GHz", run.name,
                           run.on_gpu() ? machine.device + ", fed by " : "", machine.cpu, machine.host_ghz);
      };
      notes.push_back(
          fmt::format("The machines, or their speeds, differ: {}; {}.", describe(baseline_), describe(other_)));
    }
    if (const Finding* late = baseline_.finding(cause::kStraggler)) {
      notes.push_back(fmt::format("The baseline itself lost {} a step: {}. That makes the other run look better.",
                                  format_ms(late->ms_per_step), late->title));
    } else if (other_.setup.ranks > baseline_.setup.ranks && speedup() > 1.05 * ideal_speedup()) {
      notes.emplace_back(
          "That beats the ideal. A smaller share of the batch may fit the processor's cache, but more often the "
          "machine's speed changed between the runs.");
    }
    for (const RunRecord* run : {&baseline_, &other_}) {
      if (run->profile.trace && !run->profile.trace->waits_are_known())
        notes.push_back(fmt::format("The traces of {} cannot tell transfer from a wait for a later rank.", run->name));
      if (run->rehearsed())
        notes.push_back(fmt::format("{} is a rehearsal: its compute is real, and its link is modelled.", run->name));
    }
  }

  std::string verdict(const std::vector<LostTime>& losses) const {
    std::string text = modelled() ? "Modelled: " : "";
    if (other_.setup.ranks != baseline_.setup.ranks) {
      text +=
          fmt::format("{} {} {:.2f}x as fast as {}, where the ideal is {:.3g}x.", counted(other_.setup.ranks, "rank"),
                      other_.setup.ranks == 1 ? "is" : "are", speedup(), baseline_.setup.ranks, ideal_speedup());
    } else if (speedup() < 1) {
      text += fmt::format("{} takes {:.2f}x as long as {}.", other_.name, 1 / speedup(), baseline_.name);
    } else {
      text += fmt::format("{} is {:.2f}x as fast as {}.", other_.name, speedup(), baseline_.name);
    }
    const bool lost = after_.step_ms > ideal_ms();
    const LostTime& largest = *(lost ? std::ranges::max_element(losses, {}, &LostTime::ms)
                                     : std::ranges::min_element(losses, {}, &LostTime::ms));
    if (!differ(after_.step_ms, ideal_ms(), 0.05) || &largest == &losses.back()) return text;
    text += fmt::format(" The largest {}: {}, {} a step.", lost ? "loss" : "gain", largest.cause,
                        format_ms(std::abs(largest.ms)));
    // A loss says where the mean rank's time went, and a finding says why.
    for (const Finding& finding : other_.diagnosis.findings) {
      if (lost && !finding.title.empty() && finding.cause != cause::kStartupDominated &&
          baseline_.finding(finding.cause) == nullptr)
        return fmt::format("{} {}.", text, finding.title);
    }
    return text;
  }

  const RunRecord& baseline_;
  const RunRecord& other_;
  const Account before_ = baseline_.mean_account();
  const Account after_ = other_.mean_account();
  // Where a trace does not give the work, the ranks are taken to have the same each, as PyTorch's batch_size has it.
  const bool work_is_known_ =
      other_.profile.tokens > 0 && baseline_.profile.tokens > 0 && !other_.profile.trace == !baseline_.profile.trace;
  const double work_ratio_ = (work_is_known_ ? other_.profile.tokens / baseline_.profile.tokens : ideal_speedup()) *
                             distinct_share(other_) / distinct_share(baseline_);
  const double scale_ = work_ratio_ * baseline_.setup.ranks / other_.setup.ranks;  // of a rank's work
};

}  // namespace

Comparison compare_runs(const RunRecord& baseline, const RunRecord& other) {
  require_timed_steps(baseline);
  require_timed_steps(other);
  return Comparer(baseline, other).compare();
}

}  // namespace lockstep

#include "apps/diagnose/comparison.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "apps/cli/explanation.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep::diagnose {
namespace {

struct Loss {
  std::string cause;
  double ms = 0;
  std::string explanation;
};

bool differ(double one, double other, double by = 0.02) { return std::abs(one - other) > by * std::max(one, other); }
double passes_ms(const Account& account) { return account[Part::forward] + account[Part::backward]; }
const MachineProfile& machine_of(const StoredRun& run) { return run.account.front().machine; }

class Comparison {
 public:
  Comparison(const StoredRun& baseline, const StoredRun& other)
      : baseline_(baseline),
        other_(other),
        before_(baseline.mean_account()),
        after_(other.mean_account()),
        work_ratio_(other.tokens_per_step / baseline.tokens_per_step),
        scale_(work_ratio_ * baseline.ranks / other.ranks) {}

  Json json() const {
    Json losses = Json::array();
    const std::vector<Loss> found = find_losses();
    for (const Loss& loss : found)
      losses.push_back({{"cause", loss.cause}, {"ms", loss.ms}, {"explanation", loss.explanation}});
    const std::vector<std::string> unequal = unequal_work();
    Json notes(unequal);
    for (const std::string& note : other_notes()) notes.push_back(note);
    return {{"verdict", verdict(found)},
            {"baseline", side(baseline_, before_)},
            {"other", side(other_, after_)},
            {"modelled", modelled()},
            {"equal_work", unequal.empty()},
            {"ideal_ms", ideal_ms()},
            {"measured_ms", after_.step_ms},
            {"speedup", speedup()},
            {"ideal_speedup", ideal_speedup()},
            {"losses", losses},
            {"notes", notes}};
  }

 private:
  static Json side(const StoredRun& run, const Account& account) {
    return {{"name", run.name},
            {"ranks", run.ranks},
            {"batch", run.batch},
            {"tokens_per_step", run.tokens_per_step},
            {"step_ms", account.step_ms}};
  }

  bool modelled() const { return baseline_.rehearsed || other_.rehearsed; }
  double ideal_ms() const { return scale_ * before_.step_ms; }
  double speedup() const { return work_ratio_ * before_.step_ms / after_.step_ms; }
  double ideal_speedup() const { return static_cast<double>(other_.ranks) / baseline_.ranks; }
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
    return fmt::format("{}, against {}", format_ms(after_[part]), format_ms(before_[part]));
  }

  // What else differs, where compute is not in proportion to a rank's share.
  Loss compute_loss(double ms) const {
    const double expected_ms = scale_ * passes_ms(before_);
    const std::string measured = fmt::format(
        "Forward and backward, at the baseline's pace, would take {} for a rank's share.", format_ms(expected_ms));
    const auto named = [&](const char* cause, const std::string& now, const std::string& then) {
      return Loss{cause, ms, fmt::format("{} It ran on {}, and the baseline on {}.", measured, now, then)};
    };
    const int threads = machine_of(other_).threads;
    const int threads_before = machine_of(baseline_).threads;
    if (const StoredFinding* shared = other_.finding("shared-device"))
      return {"shared device", ms, fmt::format("{} {}.", measured, shared->title)};
    if (other_.device_name != baseline_.device_name) return named("device", other_.device_name, baseline_.device_name);
    if (other_.kernel != baseline_.kernel) return named("kernel", "the " + other_.kernel + " kernel", baseline_.kernel);
    if (other_.precision != baseline_.precision) return named("precision", other_.precision, baseline_.precision);
    if (threads != threads_before && threads * threads_before > 0) {
      return named("threads a rank", counted(threads, "thread") + " a rank", std::to_string(threads_before));
    }
    if (!other_.on_gpu && hosts_differ()) return {"host speed", ms, measured + host_speeds()};
    if (scale_ < 0.98 && ms > 0)
      return {"smaller share", ms, measured + " A smaller share fills the device less, and sequences get no shorter."};
    return {"compute", ms, measured};
  }

  std::vector<Loss> find_losses() const {
    constexpr double kLeastShare = 0.005;
    if (!profiled())
      return {{"the rest", after_.step_ms - ideal_ms(), "A run with --profile off has no parts to compare."}};
    std::vector<Loss> losses;
    double compute_ms = excess_ms(Part::forward) + excess_ms(Part::backward);
    double wait_ms = excess_ms(Part::peer_wait);
    const auto take = [](double& from, double wanted) {
      const double ms = std::clamp(wanted, std::min(from, 0.0), std::max(from, 0.0));
      from -= ms;
      return ms;
    };

    const double repeated_ms =
        passes_ms(after_) * other_.repeated_share - scale_ * passes_ms(before_) * baseline_.repeated_share;
    losses.push_back({"duplicated work", take(compute_ms, repeated_ms),
                      fmt::format("{} of the samples that ranks trained on were another rank's too, against {}.",
                                  format_share(other_.repeated_share, 1), format_share(baseline_.repeated_share, 1))});
    // On the mean rank, a straggler's delay is partly its own compute and partly the others' wait.
    for (const auto& [run, weight] : {std::pair{&other_, 1.0}, std::pair{&baseline_, -scale_}}) {
      const StoredFinding* late = run->finding("straggler");
      if (late == nullptr) continue;
      const double own_share = late->rank ? 1 / static_cast<double>(run->account.size()) : 1;
      const double ms = weight * late->ms_per_step;
      losses.push_back({"straggler", take(compute_ms, own_share * ms) + take(wait_ms, (1 - own_share) * ms),
                        fmt::format("In {}: {}.", run->name, late->title)});
    }
    losses.push_back(compute_loss(compute_ms));

    const auto blamed =
        std::ranges::find_if(other_.findings, [](const StoredFinding& each) { return each.rank.has_value(); });
    losses.push_back({"peer wait", wait_ms,
                      fmt::format("Ranks wait for the last one: {}.{}", times(Part::peer_wait),
                                  blamed == other_.findings.end() ? "" : " " + blamed->title + ".")});
    losses.push_back(
        {"exchange", excess_ms(Part::exchange),
         fmt::format("Transfer that backward did not hide: {}.{}", times(Part::exchange),
                     other_.link ? fmt::format(" The link {} {}.", other_.rehearsed ? "is modelled as" : "behaved like",
                                               other_.link->name)
                                 : "")});
    losses.push_back(
        {"optimizer", excess_ms(Part::optimizer),
         fmt::format("Every rank updates all the weights, whatever its share: {}.", times(Part::optimizer))});
    losses.push_back({"input", excess_ms(Part::input),
                      fmt::format("Making the batch, or waiting for it: {}.{}", times(Part::input), host_speeds())});
    losses.push_back({"copy", excess_ms(Part::copy),
                      fmt::format("Waiting for the batch to reach the device: {}.", times(Part::copy))});
    losses.push_back({"allocator", excess_ms(Part::allocator),
                      fmt::format("Waiting for the driver's allocator: {}.", times(Part::allocator))});
    losses.push_back({"launch", excess_ms(Part::launch),
                      fmt::format("The GPU waits for its host: {}.{}", times(Part::launch), host_speeds())});

    std::erase_if(losses, [&](const Loss& loss) {
      return std::abs(loss.ms) < kLeastShare * std::max(after_.step_ms, ideal_ms());
    });
    std::ranges::stable_sort(losses, std::greater{}, &Loss::ms);
    double rest_ms = after_.step_ms - ideal_ms();
    for (const Loss& loss : losses) rest_ms -= loss.ms;
    losses.push_back({"the rest", rest_ms, "Gaps between the parts, and parts that hardly changed."});
    return losses;
  }

  bool profiled() const { return before_.compute_ms() > 0 && after_.compute_ms() > 0; }

  std::vector<std::string> unequal_work() const {
    std::vector<std::string> notes;
    if (other_.program != baseline_.program || other_.parameters != baseline_.parameters) {
      notes.push_back(fmt::format(
          "The models differ: {} with {:.0f} parameters, against {} with {:.0f}. A token is not the same work in both.",
          other_.program, other_.parameters, baseline_.program, baseline_.parameters));
    }
    if (differ(work_ratio_, 1)) {
      notes.push_back(
          fmt::format("A step has {:.0f} tokens, against {:.0f}. The ideal and the speed-up allow for that.",
                      other_.tokens_per_step, baseline_.tokens_per_step));
    }
    if (differ(other_.repeated_share, baseline_.repeated_share, 0.1)) {
      notes.push_back(fmt::format("In {}, ranks trained on the same samples. Each sample counts once.",
                                  (other_.repeated_share > baseline_.repeated_share ? other_ : baseline_).name));
    }
    if (profiled() && (after_[Part::backward] == 0) != (before_[Part::backward] == 0)) {
      notes.push_back(fmt::format("{} ran no backward pass.", (after_[Part::backward] == 0 ? other_ : baseline_).name));
    }
    return notes;
  }

  std::vector<std::string> other_notes() const {
    std::vector<std::string> notes;
    if (other_.steps != baseline_.steps) {
      notes.push_back(fmt::format("The runs took {:.0f} and {:.0f} steps, so compare their steps, not their wall time.",
                                  baseline_.steps, other_.steps));
    }
    const MachineProfile& before = machine_of(baseline_);
    const MachineProfile& after = machine_of(other_);
    if (!before.cpu.empty() && !after.cpu.empty() &&
        (before.cpu != after.cpu || before.device != after.device || hosts_differ())) {
      const auto describe = [](const StoredRun& run) {
        const MachineProfile& machine = machine_of(run);
        return fmt::format("{} had {}{} at a measured {:.2f} GHz", run.name,
                           run.on_gpu ? machine.device + ", fed by " : "", machine.cpu, machine.host_ghz);
      };
      notes.push_back(
          fmt::format("The machines, or their speeds, differ: {}; {}.", describe(baseline_), describe(other_)));
    }
    if (const StoredFinding* late = baseline_.finding("straggler")) {
      notes.push_back(fmt::format("The baseline itself lost {} a step: {}. That flatters the other run.",
                                  format_ms(late->ms_per_step), late->title));
    } else if (other_.ranks > baseline_.ranks && speedup() > 1.05 * ideal_speedup()) {
      notes.emplace_back(
          "That beats the ideal. A smaller share may fit a cache, but more often the machine's speed changed between "
          "the runs.");
    }
    for (const StoredRun* run : {&baseline_, &other_}) {
      if (run->rehearsed)
        notes.push_back(fmt::format("{} is a rehearsal: its compute is real, and its link is modelled.", run->name));
    }
    return notes;
  }

  std::string verdict(const std::vector<Loss>& losses) const {
    std::string text = modelled() ? "Modelled: " : "";
    if (other_.ranks != baseline_.ranks) {
      text += fmt::format("{} {} {:.2f}x as fast as {}, of an ideal {:.3g}x.", counted(other_.ranks, "rank"),
                          other_.ranks == 1 ? "is" : "are", speedup(), baseline_.ranks, ideal_speedup());
    } else if (speedup() < 1) {
      text += fmt::format("{} takes {:.2f}x as long as {}.", other_.name, 1 / speedup(), baseline_.name);
    } else {
      text += fmt::format("{} is {:.2f}x as fast as {}.", other_.name, speedup(), baseline_.name);
    }
    const bool lost = after_.step_ms > ideal_ms();
    const Loss& largest =
        *(lost ? std::ranges::max_element(losses, {}, &Loss::ms) : std::ranges::min_element(losses, {}, &Loss::ms));
    if (!differ(after_.step_ms, ideal_ms(), 0.05) || &largest == &losses.back()) return text;
    return fmt::format("{} The largest {}: {}, {} a step.", text, lost ? "loss" : "gain", largest.cause,
                       format_ms(std::abs(largest.ms)));
  }

  const StoredRun& baseline_;
  const StoredRun& other_;
  Account before_;
  Account after_;
  double work_ratio_;
  double scale_;  // of a rank's work
};

}  // namespace

Json compare_runs(const StoredRun& baseline, const StoredRun& other) {
  require_timed_steps(baseline);
  require_timed_steps(other);
  return Comparison(baseline, other).json();
}

std::string comparison_text(const Json& comparison) {
  const auto row = [](const std::string& label, const std::string& amount, const std::string& text) {
    return labelled(fmt::format("{:<16}{:>10}   ", label, amount), text);
  };
  const auto describe = [](const Json& side) {
    return fmt::format("{}: {}, {:.0f} tokens a step.", side.at("name").get<std::string>(),
                       counted(side.at("ranks").get<int>(), "rank"), side.at("tokens_per_step").get<double>());
  };
  const Json& baseline = comparison.at("baseline");
  std::string text = labelled("", comparison.at("verdict")) + "\n";
  text += row("baseline", format_ms(baseline.at("step_ms")), describe(baseline)) + "\n";
  text += row("ideal", format_ms(comparison.at("ideal_ms")), "At the baseline's cost a token and rank.");
  for (const Json& loss : comparison.at("losses")) {
    const double ms = loss.at("ms");
    text += row(loss.at("cause"), (ms < 0 ? "" : "+") + format_ms(ms), loss.at("explanation"));
  }
  text += row(comparison.at("modelled") ? "modelled" : "measured", format_ms(comparison.at("measured_ms")),
              describe(comparison.at("other")));
  if (!comparison.at("notes").empty()) text += "\n";
  for (const Json& note : comparison.at("notes")) text += labelled("Note  ", note);
  return text;
}

}  // namespace lockstep::diagnose

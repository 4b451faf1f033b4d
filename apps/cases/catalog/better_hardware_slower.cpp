// Case 3. A tiny model's step is its launches, so its time follows the CPU, and this CPU is stuck at a low clock.
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "apps/cases/catalog/catalog.hpp"
#include "apps/cases/story/phrases.hpp"
#include "engine/io/units.hpp"
#include "models/mlp.hpp"

namespace lockstep::classic {
namespace {

constexpr Index kSideSteps = 6000;

// One way to run the steps, on ever slower hosts.
struct Variant {
  std::string name;
  std::vector<Run> runs;

  double growth() const { return runs.back().step_ms() / runs.front().step_ms(); }
};

struct Evidence {
  std::vector<int> slowdowns;
  std::vector<Variant> variants{{"launch"}, {"graph"}, {"fused"}};
};

double host_ghz(const Run& run) { return run.profile.ranks.front().machine.host_ghz; }

Evidence gather_evidence(Lab& lab) {
  const Conditions& conditions = lab.conditions;
  const ModelKind& mlp = model_kind("mlp");
  Evidence seen{.slowdowns = conditions.quick ? std::vector{1, 4} : std::vector{1, 2, 4}};
  double slowest_step_ms = 0.1;  // a guess, until the first run
  for (Variant& variant : seen.variants) {
    for (const int slowdown : seen.slowdowns) {
      const std::string host = slowdown == 1 ? "host at full speed" : fmt::format("host {}x slower", slowdown);
      const std::string slow = slowdown == 1 ? "" : fmt::format(" --slow-host {}", slowdown);
      const Index steps =
          conditions.steps(slowdown == seen.slowdowns.back() ? mlp.gpu_steps : kSideSteps, slowest_step_ms, 12);
      variant.runs.push_back(lab.run({fmt::format("{}, {}", variant.name, host),
                                      fmt::format("{} --mlp-kernel {}{}", mlp.trainer, variant.name, slow), steps}));
      slowest_step_ms = seen.variants.front().runs.front().step_ms() * seen.slowdowns.back();
    }
  }
  return seen;
}

report::Table variants_table(const Evidence& seen) {
  report::Table table{.title = "The kernel variants, on a slower and slower host",
                      .caption = "Compute is forward, backward and the update. The host's speed is measured.",
                      .headings = {"run", "host", "step", "compute", "launch", "slowed by"}};
  for (const Variant& variant : seen.variants) {
    for (const Run& run : variant.runs) {
      table.rows.push_back(
          {{run.name, fmt::format("{:.2f} GHz", host_ghz(run)), format_ms(run.step_ms()), format_ms(run.compute_ms()),
            format_ms(run.part_ms(Part::launch)), times(run.step_ms() / variant.runs.front().step_ms())},
           account_bar(run)});
    }
  }
  return table;
}

Chart variants_chart(const Evidence& seen, bool on_gpu) {
  Chart chart{.title = "The step against the host's speed",
              .x_label = "times that the host is slowed",
              .y_label = "us a step",
              .log_x = true,
              .log_y = true};
  const auto add = [&](ChartSeries series, const Variant& variant, const auto& ms_of) {
    for (std::size_t i = 0; i < variant.runs.size(); ++i)
      series.points.emplace_back(seen.slowdowns[i], 1e3 * std::invoke(ms_of, variant.runs[i]));
    chart.series.push_back(std::move(series));
  };
  for (const Variant& variant : seen.variants) add({.name = variant.name}, variant, &Run::step_ms);
  if (on_gpu) add({.name = "the GPU's work in launch", .reference = true}, seen.variants.front(), &Run::compute_ms);
  return chart;
}

std::string whose_time(const Variant& variant, bool on_gpu) {
  const Run& fast = variant.runs.front();
  const Run& slow = variant.runs.back();
  const std::string facts =
      fmt::format("With a launch for each operation, a host that falls from {:.2f} to {:.2f} GHz takes the step {}.",
                  host_ghz(fast), host_ghz(slow), change(fast.step_ms(), slow.step_ms()));
  if (!on_gpu)
    return facts + " Here the host also does the arithmetic, so fewer launches cannot free the step from its speed.";
  const bool idle = slow.compute_ms() < slow.step_ms() / 2;
  return fmt::format("{} The GPU's own work goes {}, and is {} of the slow step. {}", facts,
                     change(fast.compute_ms(), slow.compute_ms()), format_share(slow.compute_ms(), slow.step_ms()),
                     idle ? "The GPU mostly waits, so a better one would not help."
                          : "This GPU is mostly busy even so, and a better one would help.");
}

std::string about_variants(const Evidence& seen) {
  const Variant& graph = seen.variants[1];
  const Variant& fused = seen.variants[2];
  return fmt::format(
      "A graph queues a whole step in one call, and the slow host takes its step {}. The fused kernel runs hundreds of "
      "steps in one launch, and the slow host takes its step {}.",
      change(graph.runs.front().step_ms(), graph.runs.back().step_ms()),
      change(fused.runs.front().step_ms(), fused.runs.back().step_ms()));
}

std::string dependence(const Evidence& seen) {
  const double before = std::min<double>(seen.variants.front().growth(), seen.slowdowns.back());
  const double after = seen.variants.back().growth();
  if (!faster(1, before)) return "The step did not follow the host";
  if (!faster(1, after)) return "The fused kernel removes the dependence on the host";
  // Growth is noisy, so only losing half of it counts.
  return after - 1 < (before - 1) / 2 ? "The fused kernel weakens the dependence on the host"
                                      : "On this machine the fused kernel does not remove the dependence on the host";
}

}  // namespace

Story better_hardware_slower(Lab& lab) {
  const bool on_gpu = lab.conditions.on_gpu();
  const Evidence seen = gather_evidence(lab);
  const Variant& launch = seen.variants.front();
  const Variant& fused = seen.variants.back();
  const std::vector<Index> widths = MlpOptions().widths;
  Story story{
      .mistake = fmt::format("A network of linear layers, with {}, {} and {} units, trains with a kernel launch for "
                             "each operation, on a machine whose CPU is stuck at a quarter of its clock.",
                             widths.at(0), widths.at(1), widths.at(2)),
      .cure =
          "Launch less: record a step as a graph, which one call replays, or run many steps in one fused kernel. The "
          "host stays slow.",
      .before = launch.runs.back(),
      .after = fused.runs.back(),
      .known_for = {cause::kLaunchBound},
      .side_by_side = {launch.runs.front(), launch.runs.back(), fused.runs.back()},
      .tables = {variants_table(seen)},
      .pictures = {{"variants", variants_chart(seen, on_gpu)}},
      .verdict = fmt::format("{}. On a host {}x slower, a step takes {} as long with a launch for each operation, and "
                             "{} as long with the fused kernel.",
                             dependence(seen), seen.slowdowns.back(), times(launch.growth()), times(fused.growth())),
      .conclusions = {whose_time(launch, on_gpu), about_variants(seen)},
      .caveats = {fmt::format("Real: every time is measured, on one rank on the {}.", on_gpu ? "GPU" : "CPU"),
                  "Simulated: the low clock. A timer keeps interrupting the thread that launches the kernels, and the "
                  "run measures the speed that is left."}};
  note_fewer_steps(story, model_kind("mlp"));
  return story;
}

}  // namespace lockstep::classic

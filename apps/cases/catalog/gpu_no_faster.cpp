// Case 5. A small recurrence gives a GPU many launches and little to do in each.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "apps/cases/catalog/catalog.hpp"
#include "apps/cases/story/phrases.hpp"
#include "engine/diagnosis/break_even.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep::classic {
namespace {

constexpr int kSmallBatch = 2;
constexpr int kLargerBatch = 32;
constexpr Index kWidth = 64;

struct Contender {
  std::string name;
  StepGrid ms;
};

struct Evidence {
  Run before;
  Run after;
  std::vector<Index> widths;
  std::vector<int> batches;
  Contender baseline;
  std::vector<Contender> challengers;  // the GPU's kernels; without a GPU, all the cores

  double at_mistake(const Contender& contender) const {
    return contender.ms.at(std::ranges::find(widths, kWidth) - widths.begin())
        .at(std::ranges::find(batches, kSmallBatch) - batches.begin());
  }
};

StepGrid best_of(StepGrid grid, const StepGrid& other) {
  for (std::size_t width = 0; width < grid.size(); ++width) {
    std::ranges::transform(grid[width], other[width], grid[width].begin(),
                           [](double a, double b) { return std::fmin(a, b); });
  }
  return grid;
}

Evidence gather_evidence(Lab& lab) {
  const ModelKind& kind = model_kind("attention");
  const Conditions& conditions = lab.conditions;
  const auto command = [&](int batch, const char* kernel) {
    return fmt::format("{} --lengths full --batch {} --lstm-kernel {}", kind.trainer, batch, kernel);
  };
  Evidence seen{.widths = conditions.quick ? std::vector<Index>{16, kWidth} : std::vector<Index>{16, kWidth, 256},
                .batches = conditions.quick ? std::vector{1, 2, 8} : std::vector{1, 2, 4, 8, 16, 32, 64, 128}};
  seen.before =
      lab.run({"small batch, stepwise", command(kSmallBatch, "stepwise"), conditions.quick ? 40 : kind.gpu_steps});
  seen.after = lab.run({"larger batch, fastest kernel", command(kLargerBatch, "auto"),
                        conditions.steps(kind.gpu_steps, seen.before.step_ms() * kLargerBatch / kSmallBatch, 10)});

  const auto sweep = [&](DeviceKind device, int threads, std::optional<LstmVariant> kernel) {
    return lab.time_attention({device, threads, kernel, seen.widths, seen.batches});
  };
  if (conditions.on_gpu()) {
    seen.challengers = {{"GPU, stepwise", sweep(DeviceKind::cuda, 1, LstmVariant::stepwise)},
                        {"GPU, fastest kernel", sweep(DeviceKind::cuda, 1, std::nullopt)}};
  }
  seen.baseline = {conditions.on_gpu() ? "CPU" : "1 thread", sweep(DeviceKind::cpu, 1, std::nullopt)};
  if (conditions.cores == 1) return seen;
  const StepGrid threaded = sweep(DeviceKind::cpu, conditions.cores, std::nullopt);
  if (conditions.on_gpu()) {
    seen.baseline.ms = best_of(seen.baseline.ms, threaded);
  } else {
    seen.challengers = {{counted(conditions.cores, "thread"), threaded}};
  }
  return seen;
}

// The first batch from which the challenger wins wherever both were timed.
std::optional<int> first_win(const Evidence& seen, const Contender& challenger, std::size_t width) {
  const std::vector<double>& own_ms = challenger.ms[width];
  const std::vector<double>& other_ms = seen.baseline.ms[width];
  std::vector<std::size_t> timed;
  for (std::size_t i = 0; i < own_ms.size() && !std::isnan(own_ms[i] + other_ms[i]); ++i) timed.push_back(i);
  const auto first = break_even(timed, [&](std::size_t i) { return faster(own_ms[i], other_ms[i]); });
  return first ? std::optional(seen.batches[*first]) : std::nullopt;
}

std::vector<Contender> contenders(const Evidence& seen) {
  std::vector<Contender> all{seen.baseline};
  all.insert(all.end(), seen.challengers.begin(), seen.challengers.end());
  return all;
}

report::Table sweep_table(const Evidence& seen) {
  report::Table table{.title = "A step against the batch and the width",
                      .caption =
                          "The width is the number of units in the first LSTM. A dash was not run, as a smaller batch "
                          "was slow already.",
                      .headings = {"width", "batch"},
                      .columns_of_words = 2};
  for (const int batch : seen.batches) table.headings.push_back(std::to_string(batch));
  for (std::size_t width = 0; width < seen.widths.size(); ++width) {
    for (const Contender& contender : contenders(seen)) {
      report::TableRow row{{std::to_string(seen.widths[width]), contender.name}};
      for (const double ms : contender.ms[width]) row.cells.push_back(std::isnan(ms) ? "-" : format_ms(ms));
      table.rows.push_back(std::move(row));
    }
  }
  return table;
}

Chart chart_by_batch(const std::string& title, const std::string& y_label) {
  return {.title = title, .x_label = "sequences a step", .y_label = y_label, .log_x = true, .log_y = true};
}

Chart width_chart(const Evidence& seen, std::size_t width) {
  Chart chart = chart_by_batch(fmt::format("A step at width {}", seen.widths[width]), "ms a step");
  for (const Contender& contender : contenders(seen)) {
    ChartSeries& series = chart.series.emplace_back(ChartSeries{.name = contender.name});
    for (std::size_t batch = 0; batch < seen.batches.size(); ++batch)
      series.points.emplace_back(seen.batches[batch], contender.ms[width][batch]);
  }
  if (seen.challengers.empty()) return chart;
  if (const std::optional<int> batch = first_win(seen, seen.challengers.front(), width))
    chart.mark = {*batch, seen.challengers.front().name + ": ahead"};
  return chart;
}

Chart crossover_chart(const Evidence& seen, bool on_gpu) {
  Chart chart = chart_by_batch(on_gpu ? "Where the GPU starts to win" : "Where more threads start to win",
                               fmt::format("times as fast as {}{}", on_gpu ? "the " : "", seen.baseline.name));
  for (const Contender& challenger : seen.challengers) {
    for (std::size_t width = 0; width < seen.widths.size(); ++width) {
      ChartSeries series{.name = fmt::format("{}, width {}", challenger.name, seen.widths[width])};
      for (std::size_t batch = 0; batch < seen.batches.size(); ++batch)
        series.points.emplace_back(seen.batches[batch], seen.baseline.ms[width][batch] / challenger.ms[width][batch]);
      chart.series.push_back(std::move(series));
    }
  }
  chart.series.push_back(
      {.name = "as fast", .points = {{seen.batches.front(), 1}, {seen.batches.back(), 1}}, .reference = true});
  return chart;
}

std::string where_it_wins(const Evidence& seen, const Contender& challenger) {
  std::vector<std::string> places;
  for (std::size_t width = 0; width < seen.widths.size(); ++width) {
    const std::optional<int> batch = first_win(seen, challenger, width);
    places.push_back(fmt::format("at width {} {}", seen.widths[width],
                                 batch ? fmt::format("ahead from batch {}", *batch) : "no lasting lead"));
  }
  return fmt::format("{}, against {}: {}.", challenger.name, seen.baseline.name, fmt::join(places, "; "));
}

std::string verdict_of(const Evidence& seen, bool on_gpu) {
  const std::string cure =
      fmt::format("takes the time for one sequence {}.",
                  change(seen.before.step_ms() / kSmallBatch, seen.after.step_ms() / kLargerBatch));
  if (!on_gpu) return "No GPU ran, so this cannot say where one wins. On the CPU the larger batch " + cure;
  return fmt::format("At batch {} with a launch for each time step, the GPU was {} the CPU. The cure {}", kSmallBatch,
                     speed_beside(seen.at_mistake(seen.challengers.front()), seen.at_mistake(seen.baseline)), cure);
}

}  // namespace

Story gpu_no_faster(Lab& lab) {
  const bool on_gpu = lab.conditions.on_gpu();
  const Evidence seen = gather_evidence(lab);
  Story story{
      .mistake = fmt::format(
          "A small model of two LSTMs and attention trains on {} sequences of {} time steps at once, and its LSTMs "
          "launch their work a time step at a time.",
          kSmallBatch, model_kind("attention").built_in.max_length),
      .cure = fmt::format("Use a kernel that runs a whole sequence, where the device has one, and a batch of {}. The "
                          "batch changes the training, so compare the time of a sequence.",
                          kLargerBatch),
      .before = seen.before,
      .after = seen.after,
      .known_for = {cause::kLaunchBound},
      .side_by_side = {seen.before, seen.after},
      .tables = {sweep_table(seen)},
      .verdict = verdict_of(seen, on_gpu),
      .conclusions = {fmt::format(
          "Forward, backward and the update are {} of the small batch's step, and the diagnosis "
          "finds {}. After the cure a step has {} times the sequences, and takes {} as long.",
          format_share(seen.before.compute_ms(), seen.before.step_ms()), list_findings(seen.before),
          kLargerBatch / kSmallBatch, times(seen.after.step_ms() / seen.before.step_ms()))},
      .caveats = {on_gpu ? fmt::format("Real: every time is measured. The CPU's is the better of one thread and {}, in "
                                       "fp32; the GPU has its default precision.",
                                       lab.conditions.cores)
                         : "Real: every time is the CPU's, and no GPU is modelled. In its place the table asks from "
                           "which size all the cores, if there are several, beat one."}};
  for (const Contender& challenger : seen.challengers) story.conclusions.push_back(where_it_wins(seen, challenger));
  if (!seen.challengers.empty()) story.pictures.push_back({"crossover", crossover_chart(seen, on_gpu)});
  for (std::size_t width = 0; width < seen.widths.size(); ++width)
    story.pictures.push_back({fmt::format("width-{}", seen.widths[width]), width_chart(seen, width)});
  return story;
}

}  // namespace lockstep::classic

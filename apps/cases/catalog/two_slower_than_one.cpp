// Case 2. Three things add up: the driver's allocator, a one-time set-up, and a batch too small to share.
#include <fmt/format.h>

#include <map>

#include "apps/cases/catalog/catalog.hpp"
#include "apps/cases/story/phrases.hpp"
#include "engine/diagnosis/break_even.hpp"
#include "engine/io/units.hpp"

namespace lockstep::classic {
namespace {

constexpr Index kSteps = 300;

struct Pair {
  int batch = 0;
  Run one;
  Run two;
};

struct Evidence {
  Link link;
  int side = 0;  // of an image
  double set_up_seconds = 0;
  Pair raw;
  std::vector<Pair> cached;  // by batch, from that of `raw`
};

Evidence gather_evidence(Lab& lab) {
  const Conditions& conditions = lab.conditions;
  const std::vector<int> batches = conditions.quick ? std::vector{4, 16} : std::vector{4, 16, 64, 256};
  Evidence seen{.link = conditions.link_or("pcie3x16+p2p"),
                .side = conditions.on_gpu() ? 128 : 32,
                .set_up_seconds = conditions.quick ? 0.5 : 5};
  const auto command = [&](int batch) {
    return fmt::format("{} --size {} --images {} --batch {}", model_kind("conv").trainer, seen.side, batches.back(),
                       batch);
  };

  const int small = batches.front();
  const std::string raw = command(small) + " --raw-allocation";
  const Index steps = conditions.quick ? 10 : conditions.on_gpu() ? kSteps : kSteps / 3;
  seen.raw = {small, lab.run({"raw, one rank", raw, steps}),
              lab.run({"raw, two ranks", fmt::format("{} --slow-start {}", raw, seen.set_up_seconds), steps,
                       conditions.two_ranks(), seen.link})};
  for (const int batch : batches) {
    const Index fitting = conditions.steps(steps, seen.raw.one.step_ms() * batch / small, 4);
    const std::string name = fmt::format("cached, batch {}, ", batch);
    seen.cached.push_back({batch, lab.run({name + "one rank", command(batch), fitting}),
                           lab.run({name + "two ranks", command(batch), fitting, conditions.two_ranks(), seen.link})});
  }
  return seen;
}

double startup_ms(const Run& run) { return run.profile.total_startup_ms(); }
double wall_ms(const Run& run) { return startup_ms(run) + static_cast<double>(run.result.timed_steps) * run.step_ms(); }

report::Table allocator_table(const Evidence& seen) {
  report::Table table{
      .title = "Raw against cached allocation",
      .caption = "Share is the allocator's share of the step. Driver calls are requests for memory after the warm-up.",
      .headings = {"run", "step", "allocator", "share", "driver calls"}};
  for (const Run* run : {&seen.raw.one, &seen.raw.two, &seen.cached.front().one, &seen.cached.front().two}) {
    const double ms = run->part_ms(Part::allocator);
    table.rows.push_back({{run->label(), format_ms(run->step_ms()), format_ms(ms), format_share(ms, run->step_ms()),
                           std::to_string(run->result.memory.driver_allocations_after_warmup)},
                          account_bar(*run)});
  }
  return table;
}

report::Table startup_table(const Evidence& seen) {
  report::Table table{.title = "Start-up, apart from the steady state",
                      .headings = {"run", "wall clock", "start-up", "of it, connecting", "steps", "step"}};
  for (const Run* run : {&seen.raw.one, &seen.raw.two}) {
    std::map<std::string, double> parts(run->profile.startup_ms.begin(), run->profile.startup_ms.end());
    table.rows.push_back({{run->label(), format_ms(wall_ms(*run)), format_ms(startup_ms(*run)),
                           format_ms(parts["connect"]), fmt::to_string(run->result.steps), format_ms(run->step_ms())}});
  }
  return table;
}

report::Table batch_table(const Evidence& seen) {
  report::Table table{.title = "Forward, backward and update against the batch",
                      .headings = {"run", "step", "forward", "backward", "update", "exchange", "launch", "speed-up"}};
  for (const Pair& pair : seen.cached) {
    for (const Run* run : {&pair.one, &pair.two}) {
      report::TableRow row{{run->label(), format_ms(run->step_ms())}, account_bar(*run)};
      for (const Part part : {Part::forward, Part::backward, Part::optimizer, Part::exchange, Part::launch})
        row.cells.push_back(format_ms(run->part_ms(part)));
      row.cells.push_back(times(pair.one.step_ms() / run->step_ms()));
      table.rows.push_back(std::move(row));
    }
  }
  return table;
}

// The first batch from which two ranks stay faster.
std::optional<Pair> first_gain(const Evidence& seen) {
  return break_even(seen.cached, [](const Pair& pair) { return faster(pair.two.step_ms(), pair.one.step_ms()); });
}

Chart chart_by_batch(const std::string& title) {
  return {.title = title, .x_label = "images a step, over all ranks", .y_label = "ms", .log_x = true, .log_y = true};
}

Chart step_chart(const Evidence& seen) {
  Chart chart = chart_by_batch("The step against the batch");
  const bool rehearsed = seen.raw.two.rehearsed();
  chart.series = {{.name = "one rank"},
                  {.name = "two ranks", .modelled = rehearsed},
                  {"raw, one rank", {{seen.raw.batch, seen.raw.one.step_ms()}}},
                  {"raw, two ranks", {{seen.raw.batch, seen.raw.two.step_ms()}}, rehearsed}};
  for (const Pair& pair : seen.cached) {
    chart.series[0].points.emplace_back(pair.batch, pair.one.step_ms());
    chart.series[1].points.emplace_back(pair.batch, pair.two.step_ms());
  }
  if (const std::optional<Pair> pair = first_gain(seen)) chart.mark = {pair->batch, "two ranks win from here"};
  return chart;
}

Chart phase_chart(const Evidence& seen) {
  Chart chart = chart_by_batch("Forward, backward and update against the batch");
  for (const auto& [part, name] :
       {std::pair{Part::forward, "forward"}, {Part::backward, "backward"}, {Part::optimizer, "update"}}) {
    ChartSeries one{.name = fmt::format("{}, one rank", name)};
    ChartSeries two{.name = fmt::format("{}, two ranks", name), .modelled = seen.raw.two.rehearsed()};
    for (const Pair& pair : seen.cached) {
      one.points.emplace_back(pair.batch, pair.one.part_ms(part));
      two.points.emplace_back(pair.batch, pair.two.part_ms(part));
    }
    chart.series.insert(chart.series.end(), {one, two});
  }
  return chart;
}

std::string about_allocator(const Evidence& seen) {
  const Run& raw = seen.raw.two;
  const bool found = raw.cost_ms(cause::kAllocatorBound) > 0;
  return fmt::format(
      "With raw allocation, the allocator takes {} of the step{}. Keeping freed memory in a cache takes the step {}.",
      format_share(raw.part_ms(Part::allocator), raw.step_ms()),
      found ? "" : ", so on this machine it is not the trouble",
      change(raw.step_ms(), seen.cached.front().two.step_ms()));
}

std::string about_startup(const Evidence& seen) {
  const auto& [batch, one, two] = seen.raw;
  return fmt::format(
      "By the wall clock two ranks are {} one: {} against {}. But {} of their time is start-up, which is paid once. "
      "Counting only the steps, they are {} one.",
      speed_beside(wall_ms(two), wall_ms(one)), format_ms(wall_ms(two)), format_ms(wall_ms(one)),
      format_share(startup_ms(two), wall_ms(two)), speed_beside(two.step_ms(), one.step_ms()));
}

std::string about_batch(const Evidence& seen) {
  const auto at = [](const Pair& pair) {
    return fmt::format(
        "At batch {}, forward and backward of half the images take {} of the time for all of them, and two ranks are "
        "{} one.",
        pair.batch, format_share(pair.two.mean_account().passes_ms(), pair.one.mean_account().passes_ms()),
        speed_beside(pair.two.step_ms(), pair.one.step_ms()));
  };
  const Pair& largest = seen.cached.back();
  return fmt::format("{} {} Every rank updates all the weights, which takes {} with one rank and {} with two.",
                     at(seen.cached.front()), at(largest), format_ms(largest.one.part_ms(Part::optimizer)),
                     format_ms(largest.two.part_ms(Part::optimizer)));
}

}  // namespace

Story two_slower_than_one(Lab& lab) {
  const Evidence seen = gather_evidence(lab);
  const std::optional<Pair> pays = first_gain(seen);
  return {
      .mistake = fmt::format(
          "A convolutional network asks the driver for the memory of every tensor, and gives it back after use (raw "
          "allocation). It has a batch of {} images of {} x {}, and its ranks are slow to connect.",
          seen.raw.batch, seen.side, seen.side),
      .cure = "Keep freed memory in a cache, and leave start-up out of the comparison.",
      .before = seen.raw.two,
      .after = seen.cached.front().two,
      .known_for = {cause::kAllocatorBound},
      .left_out = {cause::kStartupDominated},
      .side_by_side = {seen.raw.one, seen.raw.two, seen.cached.front().two},
      .comparisons = {{seen.cached.front().one, seen.cached.front().two}},
      .tables = {allocator_table(seen), startup_table(seen), batch_table(seen)},
      .pictures = {{"steps", step_chart(seen)}, {"phases", phase_chart(seen)}},
      .verdict = fmt::format(
          "Caching memory takes the step {}. {}", change(seen.raw.two.step_ms(), seen.cached.front().two.step_ms()),
          pays ? fmt::format("Two ranks beat one from a batch of {}.", pays->batch)
               : fmt::format("Up to a batch of {}, a second rank gives no lasting gain.", seen.cached.back().batch)),
      .conclusions = {about_allocator(seen), about_startup(seen), about_batch(seen)},
      .caveats = {two_ranks_caveat(lab.conditions, seen.link),
                  fmt::format("Simulated: the slow connection of the ranks is a sleep of {} s, and only the run with "
                              "the mistake has it. The cure would not shorten a real one.",
                              seen.set_up_seconds),
                  lab.conditions.on_gpu()
                      ? "Real: raw allocation calls cudaMalloc and cudaFree."
                      : "Real: raw allocation calls mmap and munmap, which never wait for a device as cudaFree does."}};
}

}  // namespace lockstep::classic

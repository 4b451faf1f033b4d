#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/bench/benchmarks.hpp"

namespace lockstep::bench {
namespace {

double checked_error(cases::Case& test_case, const cases::Values& expected, const Row& row) {
  double worst = 0;
  for (const cases::Discrepancy& each : test_case.compare(*test_case.run(), expected)) {
    if (!each.acceptable()) {
      throw std::runtime_error(fmt::format("{} {} is wrong at {}: {} is off by {:.1e}, over the {:.1e} allowed",
                                           row.name, row.version, row.shape, each.tensor, each.error, each.tolerance));
    }
    worst = std::max(worst, each.error);
  }
  return worst;
}

Row with_rates(Row row, const cases::Stage& stage, const Timing& timing, const Ceilings& ceilings) {
  row.stage = stage.name;
  row.timing = timing;
  if (stage.flops > 0) {
    row.tflops = stage.flops / timing.median_us / 1e6;
    row.share_of_ceiling = *row.tflops / ceilings.tflops;
  } else {
    row.gb_per_s = stage.bytes / timing.median_us / 1e3;
    row.share_of_ceiling = *row.gb_per_s / ceilings.gb_per_s;
  }
  if (stage.time_steps > 0) row.us_per_time_step = timing.median_us / stage.time_steps;
  return row;
}

}  // namespace

void compare_with_library(std::vector<Row>& rows, const std::string& library_version) {
  if (library_version.empty()) return;
  for (const Row& library : rows) {
    if (library.version != library_version || !library.skipped.empty()) continue;
    for (Row& row : rows) {
      if (row.stage != library.stage || !row.skipped.empty()) continue;
      row.speedup_over_library = library.timing.median_us / row.timing.median_us;
    }
  }
}

std::string describe_shape(const cases::Operation& operation, const cases::Sizes& sizes) {
  const Packing packing(cases::samples_of(sizes));
  const PackedIndex index = packing.index();
  const std::string batch =
      fmt::format("{} sequences, up to {} steps, {} tokens", sizes.batch, index.steps, index.tokens);
  switch (operation.sized_by) {
    case cases::SizedBy::lstm:
      return fmt::format("{}; {} inputs, {} x {} hidden{}", batch, sizes.inputs, sizes.directions, sizes.hidden,
                         sizes.cell == CellKind::gru ? ", GRU" : "");
    case cases::SizedBy::hidden: return fmt::format("{}; {} x {} hidden", batch, sizes.directions, sizes.hidden);
    case cases::SizedBy::linear:
      return fmt::format("{} tokens, {} inputs, {} outputs", index.tokens, sizes.inputs, sizes.outputs);
    case cases::SizedBy::outputs: return fmt::format("{} tokens, {} outputs", index.tokens, sizes.outputs);
    case cases::SizedBy::widths:
      return fmt::format("{} steps of {} rows, widths {}, fp32", sizes.fused_steps, sizes.batch,
                         fmt::join(sizes.widths, ","));
    case cases::SizedBy::images:
      return fmt::format("{} images of {} x {}, {} channels", sizes.images, sizes.height, sizes.width, sizes.channels);
    case cases::SizedBy::parameters: break;
  }
  return fmt::format("{} parameters", sizes.parameters);
}

std::vector<Row> time_operation(const cases::Operation& operation, const cases::Sizes& sizes, Stopwatch& stopwatch,
                                const Ceilings& ceilings) {
  Platform& platform = stopwatch.platform();
  std::vector<Row> rows;
  std::shared_ptr<const cases::Values> expected;
  for (const std::string& version : operation.versions) {
    const cases::CaseSpec spec{version, platform.precision(), sizes, platform.kernel_limits()};
    Row row{.name = operation.name,
            .version = version,
            .shape = describe_shape(operation, sizes),
            .skipped = cases::why_unsupported(operation, spec)};
    if (!row.skipped.empty()) {
      rows.push_back(row);
      continue;
    }

    cases::Case test_case(operation, spec, platform.device(), platform.compute());
    // Versions that stand beside a library's all compute the same thing, and their references are slow.
    if (!expected || operation.library_version.empty()) expected = test_case.expected();
    row.error = checked_error(test_case, *expected, row);

    std::vector<Action> actions;
    for (const cases::Stage& stage : test_case.stages()) actions.push_back(stage.run);
    const std::vector<Timing> timings = stopwatch.on_device(actions);
    for (std::size_t i = 0; i < timings.size(); ++i)
      rows.push_back(with_rates(row, test_case.stages()[i], timings[i], ceilings));
  }
  compare_with_library(rows, operation.library_version);
  return rows;
}

}  // namespace lockstep::bench

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "apps/bench/bench.hpp"
#include "apps/commands.hpp"
#include "comm/placement/transport_choice.hpp"

namespace lockstep::bench {
namespace {

// A benchmark reports its rows a shape at a time, so that a long sweep shows as it goes.
using Report = std::function<void(const std::vector<Row>&)>;

Selection select(const std::string& filter) {
  const auto passes = [&](const std::string& name) { return name.find(filter) != std::string::npos; };
  Selection selection{cases::all_operations(), system_benchmarks()};
  for (cases::Operation& operation : selection.operations) {
    const auto chosen = [&](const std::string& version) { return passes(operation.name + "/" + version); };
    if (std::ranges::none_of(operation.versions, chosen)) operation.versions.clear();
    // The library's version stays beside ours.
    std::erase_if(operation.versions,
                  [&](const std::string& each) { return !chosen(each) && each != operation.library_version; });
  }
  std::erase_if(selection.operations, [](const cases::Operation& each) { return each.versions.empty(); });
  std::erase_if(selection.system, [&](const SystemBenchmark& each) { return !passes(each.name); });
  if (selection.operations.empty() && selection.system.empty()) {
    throw SharedFailure(fmt::format("no benchmark's name contains \"{}\"; see --list", filter), kExitBadInput);
  }
  return selection;
}

// Ranks that timed kernels at once would slow each other down, so a job of several times only the exchange. It
// connects through the other transports only if asked to.
void keep_only_the_exchange(Selection& selection, bool by_name) {
  selection.operations.clear();
  std::erase_if(selection.system, [&](const SystemBenchmark& each) {
    return !each.needs_peers || (each.on_every_transport && !by_name);
  });
  if (selection.system.empty()) {
    throw SharedFailure("on several ranks only allreduce and collectives are timed; run the others without mpirun",
                        kExitBadInput);
  }
}

std::string describe_bytes(Index bytes) {
  if (bytes % static_cast<Index>(kMebibyte) == 0) return fmt::format("{} MiB", bytes / static_cast<Index>(kMebibyte));
  return bytes % 1024 == 0 ? fmt::format("{} KiB", bytes / 1024) : fmt::format("{} bytes", bytes);
}

void run_system(const SystemBenchmark& benchmark, const Options& options, const Stopwatch& stopwatch,
                const Report& report) {
  if (benchmark.needs_peers && stopwatch.platform().world().size() == 1) {
    return report({{.name = benchmark.name, .skipped = "needs mpirun -np 2 or more"}});
  }
  const std::vector<Index> sizes = benchmark.default_bytes.empty() ? std::vector<Index>{0}
                                   : options.bytes.empty()         ? benchmark.default_bytes
                                                                   : options.bytes;
  for (const Index bytes : sizes) {
    std::vector<Row> rows = benchmark.run(stopwatch, bytes);
    const bool skipped = !rows.front().skipped.empty();
    for (Row& row : rows) {
      row.name = benchmark.name;
      row.shape = bytes > 0 && !skipped ? describe_bytes(bytes) : "";
    }
    report(rows);
    if (skipped) return;
  }
}

void run_on_other_transports(const SystemBenchmark& benchmark, const Options& options, const Platform& usual,
                             const Report& report) {
  const World& world = usual.world();
  if (world.size() == 1 || options.platform.placement.comm) return;
  for (const CommKind kind : transports_for(usual.device().info().kind, world.on_one_machine())) {
    if (std::string_view(name_of(kind)) == usual.transport()->name()) continue;
    PlatformOptions chosen = options.platform;
    chosen.placement.comm = kind;
    try {
      Platform platform(world, chosen);
      world.or_abort([&] { run_system(benchmark, options, Stopwatch(platform, options.repeats), report); });
    } catch (const SharedFailure& failure) {
      report({{.name = benchmark.name, .version = name_of(kind), .skipped = failure.what()}});
    }
  }
}

void run_selection(const Selection& selection, const Options& options, Platform& platform) {
  const bool prints = platform.world().is_root();
  const std::optional<Ceilings> ceilings =
      selection.operations.empty() ? std::nullopt : std::optional(measure_ceilings(platform));
  if (prints && !options.json) print_now(text_heading(platform, ceilings));
  std::vector<Row> all;
  const Report report = [&](const std::vector<Row>& rows) {
    all.insert(all.end(), rows.begin(), rows.end());
    if (prints && !options.json) print_now(text_rows(rows));
  };

  Stopwatch stopwatch(platform, options.repeats);
  for (const cases::Operation& operation : selection.operations) {
    std::set<std::string> done;  // a sweep over a size that this operation lacks is one case
    for (cases::Sizes sizes : options.sizes) {
      constexpr int kCpuImageSide = 64;
      const bool on_cpu = platform.device().info().kind == DeviceKind::cpu;
      if (on_cpu && !options.lengths_given) sizes.lengths = LengthPattern::ramp;
      if (on_cpu && !options.size_given) sizes.height = sizes.width = kCpuImageSide;
      if (!done.insert(describe_shape(operation, sizes)).second) continue;
      report(time_operation(operation, sizes, stopwatch, *ceilings));
    }
  }
  for (const SystemBenchmark& each : selection.system) {
    run_system(each, options, stopwatch, report);
    if (each.on_every_transport) run_on_other_transports(each, options, platform, report);
  }
  if (prints && options.json) print_now(json_report(platform, ceilings, all));
}

}  // namespace

void run_command(const World& world, const Arguments& arguments) {
  const std::optional<Options> options = parse_options(world, arguments);
  if (!options) return;
  Selection selection = select(options->filter);
  if (options->list) {
    if (world.is_root()) print_now(listing(selection, options->json));
    return;
  }
  if (world.size() > 1) keep_only_the_exchange(selection, !options->filter.empty());
  Platform platform(world, options->platform);
  world.or_abort([&] { run_selection(selection, *options, platform); });
}

}  // namespace lockstep::bench

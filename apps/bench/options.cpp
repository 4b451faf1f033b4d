#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <type_traits>

#include "apps/bench/bench.hpp"
#include "apps/cli/training_flags.hpp"
#include "models/widths.hpp"

namespace lockstep::bench {
namespace {

constexpr const char* kDescription =
    "Checks each kernel against a float64 reference, then times it. Also times the allocator,\n"
    "launches, copies, and under mpirun the collectives. Defaults are in parentheses.\n";

constexpr const char* kExamples =
    "Examples:\n"
    "  lockstep bench\n"
    "  lockstep bench lstm --lengths full --hidden 320\n"
    "  lockstep bench lstm/cluster --sweep batch=8,64,512\n"
    "  mpirun -np 2 lockstep bench allreduce";

struct Point {
  cases::Sizes sizes;
  std::optional<Index> bytes;
};

// A size that has a flag of its own and can be swept.
struct Axis {
  std::string name;
  Index most;
  std::vector<Index> usual_sweep;
  const char* help;
  void (*set)(Point&, Index);
};

template <auto Size>
void set_size(Point& point, Index value) {
  point.sizes.*Size = static_cast<std::remove_reference_t<decltype(point.sizes.*Size)>>(value);
}

void set_image_side(Point& point, Index value) { point.sizes.height = point.sizes.width = static_cast<int>(value); }

std::vector<Axis> axes() {
  using cases::Sizes;
  constexpr Index kMostElements = (Index{1} << 31) - 1;
  constexpr Index kLongestImageSide = 1 << 14;
  const std::vector<Index> widths{64, 128, 256, 512, 1024};
  const std::vector<Index> lengths{32, 128, 512};
  const std::vector<Index> large{1 << 12, 1 << 16, 1 << 20, 1 << 24};
  return {
      {"batch", kLargestBatch, {8, 16, 32, 64, 128}, "Sequences (64)", set_size<&Sizes::batch>},
      {"max-length", kLongestBuiltInSequence, lengths, "For all lengths but ramp (245)", set_size<&Sizes::max_length>},
      {"inputs", kLargestWidth, widths, "Values a token (512)", set_size<&Sizes::inputs>},
      {"hidden", kLargestWidth, widths, "Units a direction (512)", set_size<&Sizes::hidden>},
      {"outputs", kLargestWidth, widths, "Outputs or classes (512)", set_size<&Sizes::outputs>},
      {"images", kLargestBatch, {1, 2, 4, 8}, "For convolutions (4)", set_size<&Sizes::images>},
      {"size", kLongestImageSide, {64, 128, 256, 512}, "Pixels a side (512; on a CPU, 64)", set_image_side},
      {"channels", kLargestWidth, {8, 16, 32, 64}, "Between convolutions (32)", set_size<&Sizes::channels>},
      {"parameters", kMostElements, large, "For optimizers, norm and convert (17326592)", set_size<&Sizes::parameters>},
      {"bytes", kMostElements, large, "For allocator, copy and the collectives (several)",
       [](Point& point, Index value) { point.bytes = value; }}};
}

std::vector<Point> sweep_from(const Point& base, const std::string& sweep) {
  const std::size_t equals = sweep.find('=');
  const std::vector<Axis> all = axes();
  const auto axis = std::ranges::find(all, sweep.substr(0, equals), &Axis::name);
  if (axis == all.end()) {
    throw InputError(fmt::format("--sweep takes the name of a size, as in hidden or batch=8,64, not \"{}\"", sweep));
  }
  std::vector<Index> values = axis->usual_sweep;
  if (equals != std::string::npos) {
    values.clear();
    std::istringstream list(sweep.substr(equals + 1) + ",");
    for (std::string text; std::getline(list, text, ',');) {
      values.push_back(Flags::parse_integer("--sweep " + axis->name, text, 1, axis->most));
    }
  }
  std::vector<Point> points;
  for (const Index value : values) axis->set(points.emplace_back(base), value);
  return points;
}

}  // namespace

std::optional<Options> parse_options(const World& world, const Arguments& arguments) {
  constexpr Index kMostRepeats = 1'000'000;
  Options options;
  Point base;
  std::vector<std::string> sweeps;
  Flags flags("lockstep bench", kDescription, kExamples);
  flags.add("filter", "TEXT", "Only benchmarks whose NAME or NAME/VERSION contains this",
            [&](const std::string& text) { options.filter = text; });
  flags.toggle("--list", options.list, true, "Name the benchmarks");
  flags.toggle("--json", options.json, true, "Print the results as JSON, and nothing else");
  flags.integer("--repeats", options.repeats, 1, kMostRepeats, "Timed rounds (3 to 50, by how long they take)");

  flags.group("Shape");
  flags.choice("--lengths", base.sizes.lengths, length_choices(), "As in train_lstm (mixed; on a CPU, ramp)");
  for (const Axis& axis : axes()) {
    flags.add("--" + axis.name, "N", axis.help, [&base, axis](const std::string& text) {
      axis.set(base, Flags::parse_integer("--" + axis.name, text, 1, axis.most));
    });
  }
  flags.choice("--cell", base.sizes.cell, cell_choices(), "Of the recurrent layer (lstm)");
  flags.toggle("--unidirectional", base.sizes.directions, 1, "One direction");
  flags.add("--widths", "N,N,...", "Of the fused MLP (3,128,3)",
            [&](const std::string& text) { base.sizes.widths = parse_widths("--widths", text); });
  flags.repeated("--sweep", sweeps, "SIZE[=N,N,...]", "Repeat over the values of one of the sizes above");
  add_hardware_flags(flags, options.platform);
  if (!flags.parse(world, arguments)) return std::nullopt;

  const std::string sweep = sweeps.empty() ? "" : sweeps.front();
  options.lengths_given = flags.given("--lengths") || flags.given("--max-length") || sweep.starts_with("max-length");
  options.size_given = flags.given("--size") || sweep.starts_with("size");
  world.agree([&] {
    if (sweeps.size() > 1) throw InputError("--sweep takes one size at a time");
    for (const Point& point : sweeps.empty() ? std::vector{base} : sweep_from(base, sweep)) {
      options.sizes.push_back(point.sizes);
      if (point.bytes && std::ranges::count(options.bytes, *point.bytes) == 0) options.bytes.push_back(*point.bytes);
    }
  });
  return options;
}

}  // namespace lockstep::bench

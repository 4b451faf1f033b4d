#include <fmt/format.h>

#include "apps/cases/catalog/catalog.hpp"
#include "apps/cli/flags.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/launch.hpp"
#include "engine/forecast/link_file.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::classic {
namespace {

struct Options {
  std::optional<int> number;
  std::optional<DeviceKind> device;
  std::optional<Link> link;
  std::optional<std::filesystem::path> out;
  bool quick = false;
  bool json = false;
};

std::string list_cases() {
  std::string text;
  for (const Case& each : kCases) text += fmt::format("\n  {}  {}", each.number, each.complaint);
  return text;
}

void run_case(const World& world, const Options& options) {
  diagnose::require_no_launcher("case");
  if (!options.number) throw InputError("which case? Give its number:" + list_cases());
  const Case& which = kCases.at(*options.number - 1);
  if (options.link && !which.has_link)
    throw InputError(fmt::format("case {} runs on one rank, so it has no --link", which.number));
  Conditions conditions = find_conditions(world, options.device);
  conditions.quick = options.quick;
  conditions.link = options.link;
  const std::filesystem::path folder =
      diagnose::create_folder_for_runs(options.out, fmt::format("case-{}", which.number));

  const auto say = [&](const std::string& text) {
    if (!options.json) print_now(text);
  };
  say(fmt::format(
      "Case {}: \"{}.\" Trying it on {}.\n\n", which.number, which.complaint,
      conditions.on_gpu() ? counted(conditions.gpus, "GPU") : "the CPU, with " + counted(conditions.cores, "core")));
  MachineLab lab(world, conditions, folder, say);
  Story story = which.investigate(lab);
  qualify(story, options.quick, lab.runs());

  const std::string json = write_case_files(which, story, lab);
  print_now(options.json ? json
                         : fmt::format("{}\nThe report is {}\n", story_text(story), (folder / "report.html").string()));
}

}  // namespace

void run_command(const World& world, const Arguments& arguments) {
  Options options;
  Flags flags("lockstep case",
              "Makes a classic mistake on this machine, shows its account and findings, and applies the cure.\n" +
                  list_cases() + "\n",
              "It starts its own ranks, and takes under two minutes. docs/course/ has a lesson on each case.");
  flags.add("case", "N", "Which one", [&](const std::string& text) {
    options.number = static_cast<int>(Flags::parse_integer("the case", text, 1, kCases.size()));
  });
  flags.choice("--device", options.device, auto_or(std::array{DeviceKind::cuda, DeviceKind::cpu}),
               "A GPU if there is one (auto)");
  flags.add("--link", "SPEC", "The link of rehearsals (case 1: pcie3x4; 2 and 4: pcie3x16+p2p)",
            [&](const std::string& text) { options.link = load_link(text); });
  flags.toggle("--quick", options.quick, true, "A few seconds: enough to see it work, too few to trust the times");
  flags.path("--out", options.out, "DIR", "For the report and the runs (a new folder under runs/)");
  flags.toggle("--json", options.json, true, "Print case.json, with `before` and `after`, and nothing else");
  if (flags.parse(world, arguments)) world.agree([&] { run_case(world, options); });
}

}  // namespace lockstep::classic

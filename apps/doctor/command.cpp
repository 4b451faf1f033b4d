#include "apps/cli/training_flags.hpp"
#include "apps/commands.hpp"
#include "apps/doctor/text.hpp"
#include "engine/doctor/json.hpp"
#include "engine/doctor/measure.hpp"

namespace lockstep::doctor {

void run_command(const World& world, const Arguments& arguments) {
  PlatformOptions options{.placement = {.timeout_seconds = 60}};
  PlacementOptions& placement = options.placement;
  bool json = false;
  Flags flags("lockstep doctor", "Measures the GPUs, their links and the CPU, and sets each beside what is normal.",
              "Start it as you would a trainer, to see what the trainer would get:\n  mpirun -np 2 lockstep doctor");
  flags.choice("--device", placement.device,
               {{"auto", std::nullopt}, {"cuda", DeviceKind::cuda}, {"cpu", DeviceKind::cpu}},
               "With cpu, the GPUs are left alone (auto)");
  add_comm_flag(flags, placement);
  flags.real("--timeout", placement.timeout_seconds, {0, 1e9, true}, "Seconds to wait for an allreduce (60)");
  flags.toggle(
      "--json", [&] { json = true; }, "Print the checks and all readings as one JSON document");
  if (!flags.parse(world, arguments)) return;

  const Readings readings = take_readings(world, options);
  if (!world.is_root()) return;
  const std::vector<Check> checks = judge(readings);
  print_now(json ? json_report(readings, checks) : text_report(checks, world.size()));
}

}  // namespace lockstep::doctor

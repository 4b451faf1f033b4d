#include "apps/cli/training_flags.hpp"
#include "apps/commands.hpp"
#include "apps/doctor/self_test.hpp"
#include "apps/doctor/text.hpp"
#include "comm/world/watchdog.hpp"
#include "engine/doctor/json.hpp"
#include "engine/doctor/measure.hpp"

namespace lockstep::doctor {

void run_command(const World& world, const Arguments& arguments) {
  PlatformOptions options{.placement = {.timeout_seconds = 60}};
  PlacementOptions& placement = options.placement;
  constexpr const char* kSelfTestFile = "lockstep-self-test.json";
  bool json = false;
  bool self_test = false;
  std::optional<std::filesystem::path> file;
  Flags flags("lockstep doctor", "Measures the GPUs, their links and the CPU, and sets each beside what is normal.",
              "Start it as you would a trainer, to see what the trainer would get:\n  mpirun -np 2 lockstep doctor");
  flags.choice("--device", placement.device,
               {{"auto", std::nullopt}, {"cuda", DeviceKind::cuda}, {"cpu", DeviceKind::cpu}},
               "With cpu, the GPUs are left alone (auto)");
  add_comm_flag(flags, placement);
  flags.real("--timeout", placement.timeout_seconds, {0, 1e9, true},
             "Seconds to wait for an allreduce, or for a job of the self-test (60)");
  flags.toggle(
      "--self-test", [&] { self_test = true; },
      "Without mpirun: train briefly with every transport and exchange, against one rank and the forecast");
  flags.path("--out", file, "FILE", fmt::format("Where the self-test writes its results ({})", kSelfTestFile));
  flags.toggle(
      "--json", [&] { json = true; }, "Print the checks and all readings as one JSON document");
  if (!flags.parse(world, arguments)) return;
  if (file && !self_test) throw SharedFailure("--out needs --self-test; use --json for the readings", kExitBadInput);
  if (self_test) {
    world.agree([&] { check_self_test(placement); });
    if (run_self_test({placement, file.value_or(kSelfTestFile), json}, world.watchdog()->signals())) return;
    throw SharedFailure("the self-test did not pass", kExitFailure);
  }

  const Readings readings = take_readings(world, options);
  if (!world.is_root()) return;
  const std::vector<Check> checks = judge(readings);
  print_now(json ? json_report(readings, checks) : text_report(checks, world.size()));
}

}  // namespace lockstep::doctor

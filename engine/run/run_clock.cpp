#include "engine/run/run_clock.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {

RunClock::RunClock(const Platform& platform) : mpi_started_(platform.world().created()), last_lap_(mpi_started_) {
  const PlatformTimes& times = platform.times();
  lap(RunPart::data, times.began);
  lap(RunPart::context, times.device_opened);
  lap(RunPart::connect, times.connected);
  lap(RunPart::context, times.ready);
}

void RunClock::lap(RunPart part, Clock::time_point end) {
  ms_.at(static_cast<std::size_t>(part)) += ms_between(std::exchange(last_lap_, end), end);
}

void RunClock::store_in(RunProfile& profile, const ProcessStart& start) const {
  auto laps = ms_;
  const auto ms = [&](RunPart part) -> double& { return laps.at(static_cast<std::size_t>(part)); };
  ms(RunPart::launcher) = start.launcher_ms;
  ms(RunPart::program) = start.loading_ms;
  ms(RunPart::mpi) = ms_between(start.main_began, mpi_started_);
  ms(RunPart::warmup) = std::min(warmup_ms_, ms(RunPart::steps));
  ms(RunPart::steps) -= ms(RunPart::warmup);

  profile.whole_run_ms.clear();
  for (std::size_t part = 0; part < laps.size(); ++part)
    profile.whole_run_ms.emplace_back(kRunParts.at(part).name, laps.at(part));

  // The start-up has fewer parts, and its first holds all that comes before the data.
  profile.startup_ms = {{info_of(RunPart::mpi).name, ms(RunPart::launcher) + ms(RunPart::program) + ms(RunPart::mpi)}};
  for (const RunPart part : {RunPart::data, RunPart::context, RunPart::connect, RunPart::model, RunPart::warmup})
    profile.startup_ms.emplace_back(info_of(part).name, ms(part));
}

}  // namespace lockstep

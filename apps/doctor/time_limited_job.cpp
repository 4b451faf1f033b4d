#include "apps/doctor/time_limited_job.hpp"

#include <fmt/format.h>

#include "kernels/runtime/clock.hpp"

namespace lockstep::doctor {

JobOutcome run_time_limited(const diagnose::Launch& launch, const JobSetting& setting) {
  const diagnose::CapturedStream output;
  const diagnose::CapturedStream errors;
  const Clock::time_point start = Clock::now();
  const auto seconds = [start] { return ms_between(start, Clock::now()) / 1e3; };
  std::optional<int> status;
  {
    diagnose::ChildProcess job(
        diagnose::launch_words(launch),
        {.environment = setting.environment, .output = output.descriptor(), .errors = errors.descriptor()});
    while (!status && seconds() < setting.limit_seconds && !setting.signals.stop_requested())
      status = job.wait_for(0.1);
  }
  // A trainer that is asked to stop ends with status 0.
  if (setting.signals.stop_requested()) return {JobEnd::interrupted, seconds(), "", "The self-test was stopped."};
  if (status == 0) return {JobEnd::done, seconds(), output.text()};
  const std::string how = status ? fmt::format("It ended with status {}.", *status)
                                 : fmt::format("It had not ended after {:g} s.", setting.limit_seconds);
  const std::string said = errors.first_message();
  return {status ? JobEnd::failed : JobEnd::hung, seconds(), "", said.empty() ? how : how + " " + said};
}

}  // namespace lockstep::doctor

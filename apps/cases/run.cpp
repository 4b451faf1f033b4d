#include "apps/cases/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "engine/io/files.hpp"
#include "engine/profile/step_times.hpp"

namespace lockstep::classic {

double Run::figure(const char* pointer) const { return summary.at(Json::json_pointer(pointer)); }

double Run::exchanged_bytes() const {
  double bytes = 0;
  for (const Json& bucket : summary.at("bucket_detail")) bytes += bucket.at("bytes").get<double>();
  return bytes;
}

double Run::cost_ms(const std::string& cause) const {
  const diagnose::StoredFinding* found = finding(cause);
  return found != nullptr ? found->ms_per_step : 0;
}

double Run::step_ms_with(Index samples) const {
  const std::filesystem::path path = folder / "metrics.jsonl";
  std::istringstream lines(read_file(path));
  std::vector<double> times;
  for (std::string line; std::getline(lines, line);) {
    const Json step = Json::parse(line);
    if (step.at("step") > summary.at("warmup_steps") && step.at("tokens") == samples) times.push_back(step.at("ms"));
  }
  if (times.empty()) throw std::runtime_error(fmt::format("{} has no timed batch of {}", path.string(), samples));
  std::ranges::sort(times);
  return quantile(times, 0.5);
}

}  // namespace lockstep::classic

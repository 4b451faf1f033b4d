#include "engine/train/summary.hpp"

#include <nlohmann/json.hpp>

#include "kernels/runtime/build_config.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Validation& validation) {
  Json json{{"count", validation.count}, {"loss", validation.loss}};
  if (validation.accuracy) json["accuracy"] = *validation.accuracy;
  if (validation.rmse) json["rmse"] = *validation.rmse;
  return json;
}

Json to_json(const std::vector<Account>& accounts) {
  Json json = Json::array();
  for (const Account& account : accounts) {
    Json parts;
    for (std::size_t part = 0; part < kPartNames.size(); ++part) parts[kPartNames.at(part)] = account.parts.at(part);
    json.push_back({{"rank", json.size()}, {"step_ms", account.step_ms}, {"parts", parts}});
  }
  return json;
}

}  // namespace

std::string summary_json(const RunDescription& run, const TrainingResult& result,
                         const std::vector<Account>& accounts) {
  const Json summary{
      {"format", kSummaryFormat},
      {"version", kVersion},
      {"arguments", run.arguments},
      {"device", name_of(run.device.kind)},
      {"device_name", run.device.name},
      {"ranks", run.ranks},
      {"precision", name_of(run.precision)},
      {"lstm_kernel", run.lstm ? Json(name_of(run.lstm->rung)) : Json()},
      {"lstm_kernel_reason", run.lstm && !run.lstm->why_not_faster.empty() ? Json(run.lstm->why_not_faster) : Json()},
      {"kernel", run.kernel ? Json(*run.kernel) : Json()},
      {"comm", run.comm},
      {"buckets", run.buckets},
      {"rehearsed", false},
      {"parameters", run.parameters},
      {"steps", result.steps},
      {"warmup_steps", result.warmup_steps},
      {"tokens", result.tokens},
      {"tokens_per_second", result.tokens_per_second},
      {"final_loss", result.final_loss ? Json(*result.final_loss) : Json()},
      {"step_ms", {{"median", result.step_ms.median}, {"mean", result.step_ms.mean}, {"p95", result.step_ms.p95}}},
      {"validation", result.validation ? to_json(*result.validation) : Json()},
      {"memory",
       {{"peak_mib", result.memory.peak_mib},
        {"reserved_mib", result.memory.reserved_mib},
        {"driver_allocations_after_warmup", result.memory.driver_allocations_after_warmup}}},
      {"account", to_json(accounts)},
      {"findings", Json::array()},
      {"notes", run.notes},
  };
  // An argument can be a file name in any encoding, which must not cost the run its summary.
  return summary.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep

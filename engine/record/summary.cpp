#include "engine/record/summary.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "kernels/runtime/build_config.hpp"

namespace lockstep {
namespace {

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Item, class Convert>
Json array_of(const std::vector<Item>& items, const Convert& convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json validation_json(const Validation& validation) {
  Json json{{"count", validation.count}, {"loss", validation.loss}};
  if (validation.accuracy) json["accuracy"] = *validation.accuracy;
  if (validation.rmse) json["rmse"] = *validation.rmse;
  return json;
}

Json link_json(const std::optional<Link>& link) {
  return link ? Json{{"name", link->name}, {"gb_per_s", link->gb_per_s}, {"latency_us", link->latency_us}} : Json();
}

Json rank_json(const RankProfile& rank, std::size_t number) {
  Json parts;
  for (std::size_t part = 0; part < kPartNames.size(); ++part) parts[kPartNames.at(part)] = rank.account.parts.at(part);
  const auto layer_json = [](const LayerProfile& layer) {
    return Json{{"name", layer.name},
                {"forward_ms", layer.forward_ms},
                {"backward_ms", layer.backward_ms},
                {"elements", layer.elements},
                {"lead_ms", layer.lead_ms}};
  };
  const auto kernel_json = [](const KernelProfile& kernel) {
    return Json{{"name", kernel.name}, {"phase", kernel.phase}, {"launches", kernel.launches}, {"ms", kernel.ms}};
  };
  Json by_cupti;
  for (const Part part : {Part::forward, Part::backward, Part::optimizer}) {
    if (rank.replay.by_cupti.step_ms > 0) by_cupti[name_of(part)] = rank.replay.by_cupti[part];
  }
  const MachineProfile& machine = rank.machine;
  return {{"rank", number},
          {"step_ms", rank.account.step_ms},
          {"parts", parts},
          {"hidden_exchange_ms", rank.hidden_exchange_ms},
          {"work", {{"samples", rank.work.samples}, {"tokens", rank.work.tokens}, {"longest", rank.work.longest}}},
          {"layers", array_of(rank.layers, layer_json)},
          {"kernels", array_of(rank.replay.kernels, kernel_json)},
          {"by_cupti", by_cupti},
          {"host",
           {{"queue_ms", rank.host.queue_ms},
            {"loader_ms", rank.loader.fill_ms + rank.loader.copy_call_ms},
            {"on_core_ms", rank.host.on_core_ms},
            {"off_core_ms", rank.host.off_core_ms}}},
          {"machine",
           {{"host", machine.host},
            {"device", machine.device},
            {"cpu", machine.cpu},
            {"host_ghz", machine.host_ghz},
            {"cores", machine.cores},
            {"machine_cores", machine.machine_cores},
            {"threads", machine.threads}}}};
}

Json finding_json(const Finding& finding) {
  return {{"cause", finding.cause},
          {"title", finding.title},
          {"rank", or_null(finding.rank)},
          {"ms_per_step", finding.ms_per_step},
          {"evidence", finding.evidence},
          {"advice", finding.advice},
          {"flags", finding.flags},
          {"launcher_flags", finding.launcher_flags},
          {"predicted_step_ms", or_null(finding.predicted_step_ms)}};
}

void add_profile(Json& summary, const RunProfile& profile) {
  summary["memory"]["curve"] = array_of(profile.memory, [](const MemoryPoint& point) {
    return Json{{"step", point.step}, {"live_mib", point.live_mib}, {"reserved_mib", point.reserved_mib}};
  });
  summary["startup"]["total_ms"] = profile.total_startup_ms();
  for (const auto& [name, ms] : profile.startup_ms) summary["startup"]["parts"][name] = ms;
  summary["tokens_per_step"] = profile.tokens;
  summary["repeated_share"] = profile.repeated_share;
  summary["grad_precision"] = profile.gradient_type == DType::bf16 ? "bf16" : "fp32";
  summary["measured_link"] = link_json(profile.rehearsal ? std::nullopt : measured_link(profile));
  summary["bucket_detail"] = array_of(profile.buckets, [](const BucketProfile& bucket) {
    return Json{{"bytes", bucket.bytes}, {"transfer_ms", bucket.transfer_ms}, {"count", bucket.count}};
  });
  Json& account = summary["account"] = Json::array();
  for (const RankProfile& rank : profile.ranks) account.push_back(rank_json(rank, account.size()));
}

}  // namespace

Json summary_json(const RunDescription& run, const TrainingResult& result, const RunProfile& profile,
                  const Diagnosis& diagnosis) {
  std::error_code gone;
  Json summary{
      {"format", kSummaryFormat},
      {"version", kVersion},
      {"program", program_invocation_short_name},
      {"arguments", run.arguments},
      {"directory", std::filesystem::current_path(gone).string()},
      {"verdict", diagnosis.verdict},
      {"device", name_of(run.device.kind)},
      {"device_name", run.device.name},
      {"ranks", run.ranks},
      {"batch", run.batch},
      {"precision", name_of(run.precision)},
      {"lstm_kernel", run.lstm ? Json(name_of(run.lstm->variant)) : Json()},
      {"lstm_kernel_reason", run.lstm && !run.lstm->why_not_faster.empty() ? Json(run.lstm->why_not_faster) : Json()},
      {"kernel", or_null(run.kernel)},
      {"comm", run.comm},
      {"buckets", run.buckets},
      {"rehearsed", profile.rehearsal.has_value()},
      {"link", link_json(profile.rehearsal ? std::optional(profile.rehearsal->link) : std::nullopt)},
      {"parameters", run.parameters},
      {"steps", result.steps},
      {"warmup_steps", result.warmup_steps},
      {"timed_steps", result.timed_steps},
      {"finished", result.finished},
      {"resumed_from", or_null(result.resumed_from)},
      {"stopped_early", result.stopped_early},
      {"best_step", or_null(result.best_step)},
      {"tokens", result.tokens},
      {"tokens_per_second", result.tokens_per_second},
      {"final_loss", or_null(result.final_loss)},
      {"step_ms", {{"median", result.step_ms.median}, {"mean", result.step_ms.mean}, {"p95", result.step_ms.p95}}},
      {"validation", result.validation ? validation_json(*result.validation) : Json()},
      {"memory",
       {{"peak_mib", result.memory.peak_mib},
        {"reserved_mib", result.memory.reserved_mib},
        {"driver_allocations_after_warmup", result.memory.driver_allocations_after_warmup}}},
  };
  add_profile(summary, profile);
  summary["findings"] = array_of(diagnosis.findings, finding_json);
  summary["notes"] = run.notes;
  for (const std::string& note : diagnosis.notes) summary["notes"].push_back(note);
  return summary;
}

}  // namespace lockstep

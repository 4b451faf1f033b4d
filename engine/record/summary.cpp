// A field is required if the first runs of format 1 had it and the diagnosis needs it. A new field must be optional.
#include "engine/record/summary.hpp"

#include <fmt/format.h>

#include "engine/io/files.hpp"
#include "engine/record/json_field.hpp"
#include "engine/record/trace_profile.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

constexpr int kSummaryFormat = 1;
constexpr std::size_t kRequiredParts = 10;

void bind_link(const JsonField& json, Link& link) {
  json.optional("name", link.name);
  json.required("gb_per_s", link.gb_per_s, NumberRange{.least = 1e-12});
  json.optional("latency_us", link.latency_us);
}

void bind_memory_point(const JsonField& json, MemoryPoint& point) {
  json.required("step", point.step);
  json.required("live_mib", point.live_mib);
  json.required("reserved_mib", point.reserved_mib);
}

void bind_bucket(const JsonField& json, BucketProfile& bucket) {
  json.required("bytes", bucket.bytes);
  json.required("transfer_ms", bucket.transfer_ms);
  json.optional("count", bucket.count, NumberRange{.most = 1e6});
}

void bind_layer(const JsonField& json, LayerProfile& layer) {
  json.required("name", layer.name);
  json.required("forward_ms", layer.forward_ms);
  json.required("backward_ms", layer.backward_ms);
  json.optional("elements", layer.elements, NumberRange{.most = 1e12});
  json.optional("lead_ms", layer.lead_ms);
}

void bind_kernel(const JsonField& json, KernelProfile& kernel) {
  json.required("name", kernel.name);
  json.required("phase", kernel.phase);
  json.required("launches", kernel.launches);
  json.required("ms", kernel.ms);
}

void bind_phases(const JsonField& json, Account& phases) {
  for (const Part part : kComputeParts) json.required(name_of(part), phases[part]);
  phases.step_ms = phases.compute_ms();
}

void bind_machine(const JsonField& json, MachineProfile& machine) {
  json.optional("host", machine.host);
  json.optional("device", machine.device);
  json.optional("cpu", machine.cpu);
  json.optional("host_ghz", machine.host_ghz);
  json.optional("cores", machine.cores);
  json.optional("machine_cores", machine.machine_cores);
  json.optional("threads", machine.threads);
}

// A step is zero if none was timed. Other figures are divided by it, so it cannot be vanishingly short.
void bind_step(const JsonField& json, const char* name, double& ms) {
  constexpr double kShortestMs = 1e-6;
  json.required(name, ms, NumberRange{.least = 0});
  if (json.reading() && ms > 0 && ms < kShortestMs) json[name].reject("is too short to be true");
}

void bind_rank(const JsonField& json, RankProfile& rank) {
  json.blank("rank");  // keeps the first place for the entry's number, which summary_json fills in
  bind_step(json, "step_ms", rank.account.step_ms);
  for (std::size_t part = 0; part < kPartNames.size(); ++part) {
    double& ms = rank.account.parts.at(part);
    part < kRequiredParts ? json["parts"].required(kPartNames.at(part), ms)
                          : json["parts"].optional(kPartNames.at(part), ms);
  }
  if (!json.reading() && rank.machine.host.empty()) return;  // the earliest runs stored nothing more
  json.optional("hidden_exchange_ms", rank.hidden_exchange_ms);
  if (json.reading() || rank.replay.optimizer_ms > 0) {  // both need a replay
    json.optional("contention_ms", rank.contention_ms);
    json.optional("replayed_optimizer_ms", rank.replay.optimizer_ms);
  }
  if (json.reading() || rank.exchange_arithmetic_ms > 0)
    json.optional("exchange_arithmetic_ms", rank.exchange_arithmetic_ms);
  json["work"].optional("samples", rank.work.samples);
  json["work"].optional("tokens", rank.work.tokens);
  json["work"].optional("longest", rank.work.longest);
  json.optional("layers", rank.layers, bind_layer);
  json.optional("kernels", rank.replay.kernels, bind_kernel);
  const bool has_cupti = json.reading() || rank.replay.by_cupti.step_ms > 0;
  has_cupti ? json.optional("by_cupti", rank.replay.by_cupti, bind_phases) : json.blank("by_cupti");
  rank.loader.fill_ms += rank.loader.copy_call_ms;  // only their sum is stored
  json["host"].optional("queue_ms", rank.host.queue_ms, kAnySign);
  json["host"].optional("loader_ms", rank.loader.fill_ms);
  json["host"].optional("on_core_ms", rank.host.on_core_ms);
  json["host"].optional("off_core_ms", rank.host.off_core_ms);
  json.optional("machine", rank.machine, bind_machine);
}

void bind_setup(const JsonField& json, RunRecord& run) {
  RunSetup& setup = run.setup;
  json.optional("version", setup.version);
  json.optional("program", setup.program);
  json.optional("arguments", setup.arguments);
  json.optional("directory", setup.directory);
  if (json.reading() || !run.diagnosis.verdict.empty()) json.optional("verdict", run.diagnosis.verdict);
  json.required("device", setup.device);
  run.profile.device = setup.device == name_of(DeviceKind::cuda) ? DeviceKind::cuda : DeviceKind::cpu;
  json.optional("device_name", setup.device_name);
  json.required("ranks", setup.ranks, NumberRange{.least = 1});
  json.optional("batch", run.profile.batch);
  json.optional("precision", setup.precision);
  if (json.reading() || setup.cell) json.optional("cell", setup.cell);
  json.optional("lstm_kernel", setup.lstm_kernel);
  json.optional("lstm_kernel_reason", setup.lstm_kernel_reason);
  json.optional("kernel", setup.kernel);
  json.optional("comm", setup.comm);
  if (json.reading() || setup.gpu_parts) json.optional("gpu_parts", setup.gpu_parts);
  json.optional("buckets", setup.buckets);
  bool rehearsed = run.rehearsed();
  json.optional("rehearsed", rehearsed);
  if (rehearsed && json.reading()) run.profile.rehearsal = {.ranks = setup.ranks};
  rehearsed ? json.required("link", run.profile.rehearsal->link, bind_link) : json.blank("link");
  json.optional("parameters", setup.parameters);
}

void bind_result(const JsonField& json, TrainingResult& result) {
  json.required("steps", result.steps);
  json.optional("warmup_steps", result.warmup_steps);
  if (json.reading()) result.timed_steps = std::max<Index>(result.steps - result.warmup_steps, 0);
  json.optional("timed_steps", result.timed_steps);
  json.optional("finished", result.finished);
  json.optional("resumed_from", result.resumed_from);
  json.optional("stopped_early", result.stopped_early);
  json.optional("best_step", result.best_step);
  if (json.reading() || result.loss_scale) {
    json.optional("loss_scale", result.loss_scale);
    json.optional("skipped_steps", result.skipped_steps);
  }
  json.optional("tokens", result.tokens);
  json.optional("tokens_per_second", result.tokens_per_second);
  json.optional("final_loss", result.final_loss, kAnySign);
  json["step_ms"].optional("median", result.step_ms.median);
  bind_step(json["step_ms"], "mean", result.step_ms.mean);
  json["step_ms"].optional("p95", result.step_ms.p95);
  json.optional("validation", result.validation, bind_validation);
  json["memory"].optional("peak_mib", result.memory.peak_mib);
  json["memory"].optional("reserved_mib", result.memory.reserved_mib);
  json["memory"].optional("driver_allocations_after_warmup", result.memory.driver_allocations_after_warmup);
}

void bind_named_times(const JsonField& json, NamedTimes& parts, double total_ms) {
  json.optional("total_ms", total_ms);
  if (json.reading()) {
    for (const std::string& name : json["parts"].member_names()) parts.emplace_back(name, 0);
  }
  for (auto& [name, ms] : parts) json["parts"].required(name, ms);
}

void bind_startup(const JsonField& json, RunProfile& profile) {
  bind_named_times(json, profile.startup_ms, profile.total_startup_ms());
}

void bind_whole_run(const JsonField& json, RunProfile& profile) {
  bind_named_times(json, profile.whole_run_ms, profile.total_run_ms());
  json.optional("background_writing_ms", profile.background_writing_ms);
}

void bind_type(const JsonField& json, const char* name, DType& type) {
  std::string text = type == DType::bf16 ? "bf16" : type == DType::f16 ? "fp16" : "fp32";
  json.optional(name, text);
  type = text == "bf16" ? DType::bf16 : text == "fp16" ? DType::f16 : DType::f32;
}

void bind_exchange(const JsonField& json, ExchangeProfile& exchange) {
  if (!json.reading() && exchange.powersgd_rank == 0)
    return;  // runs from before there was a choice stored none of this
  json.optional("exchange", exchange.name);
  bind_type(json, "weight_precision", exchange.weight_type);
  json.optional("clips", exchange.clips);
  if (json.reading() || !exchange.shardable) json.optional("shardable", exchange.shardable);
  json.optional("powersgd_rank", exchange.powersgd_rank);
  json.optional("powersgd_bytes", exchange.powersgd_bytes);
}

void bind_measurements(const JsonField& json, RunRecord& run) {
  RunProfile& profile = run.profile;
  json["memory"].optional("curve", profile.memory, bind_memory_point);
  if (json.reading() || !profile.startup_ms.empty()) json.optional("startup", profile, bind_startup);
  if (json.reading() || !profile.whole_run_ms.empty()) json.optional("whole_run", profile, bind_whole_run);
  if (json.reading()) {
    profile.timed_steps = run.result.timed_steps;
    profile.tokens = static_cast<double>(run.result.tokens) / static_cast<double>(std::max<Index>(run.result.steps, 1));
  }
  json.optional("tokens_per_step", profile.tokens);
  json.optional("repeated_share", profile.repeated_share, NumberRange{.most = 1});
  bind_type(json, "grad_precision", profile.gradient_type);
  bind_exchange(json, profile.exchange);
  if (json.reading() || profile.data_samples) json.optional("data_samples", profile.data_samples);
  json.optional("measured_link", run.diagnosis.measured_link, bind_link);
  json.optional("bucket_detail", profile.buckets, bind_bucket);
  json.required("account", profile.ranks, bind_rank);
  if (profile.ranks.empty()) json["account"].reject("has no ranks");
}

void bind_finding(const JsonField& json, Finding& finding, const Spelling& spelling) {
  std::vector<std::string> flags = spelling.arguments(finding.changes);
  std::vector<std::string> launcher_flags = spelling.arguments(finding.launcher_changes);
  json.required("cause", finding.cause);
  json.optional("title", finding.title);
  json.optional("rank", finding.rank);
  json.required("ms_per_step", finding.ms_per_step);
  json.required("evidence", finding.evidence);
  json.required("advice", finding.advice);
  json.required("flags", flags);
  json.optional("launcher_flags", launcher_flags);
  json.optional("predicted_step_ms", finding.predicted_step_ms, kAnySign);
  finding.changes = spelling.changes(flags);
  finding.launcher_changes = spelling.changes(launcher_flags);
}

void bind_summary(const JsonField& json, RunRecord& run, const Spelling& spelling) {
  bind_setup(json, run);
  bind_result(json, run.result);
  bind_measurements(json, run);
  json.required("findings", run.diagnosis.findings,
                [&](const JsonField& item, Finding& finding) { bind_finding(item, finding, spelling); });
  json.optional("notes", run.diagnosis.notes);
  if (json.reading() || !run.epochs.empty()) json.optional("epochs", run.epochs, bind_epoch);
}

}  // namespace

Json summary_json(const RunRecord& run, const Spelling& spelling) {
  RunRecord copy = with_settings_spelt(run, spelling);
  Json summary{{"format", kSummaryFormat}};
  bind_summary({&summary, JsonField::Direction::write}, copy, spelling);
  for (std::size_t index = 0; index < run.profile.ranks.size(); ++index) {
    Json& entry = summary.at("account").at(index);
    entry["rank"] = run.profile.number_of_rank(index);
    if (!run.profile.trace) continue;
    const TracedRank& traced = run.profile.trace->ranks.at(index);
    entry["idle_percent"] = json_or_null(traced.idle_percent);
    entry["overlap_percent"] = json_or_null(traced.overlap_percent);
    entry["collective_ms"] = traced.collective_ms;
    entry["unprofiled_step_ms"] = json_or_null(traced.recorder.unprofiled_step_ms);
  }
  return summary;
}

RunRecord read_summary(const std::filesystem::path& path, const Spelling& spelling) {
  namespace fs = std::filesystem;
  std::error_code unreadable;
  const fs::path file = fs::is_directory(path, unreadable) ? path / "summary.json" : path;
  if (!fs::exists(path, unreadable)) throw InputError(fmt::format("there is no run at {}", path.string()));
  if (!fs::is_regular_file(file, unreadable)) {
    throw InputError(
        fmt::format("{} has no summary.json, so it is not the folder of a run that has ended", path.string()));
  }
  const fs::path folder = fs::weakly_canonical(fs::absolute(file)).parent_path();
  // The earliest runs name no program, as there was only one.
  RunRecord run{.name = folder.filename().string(), .folder = folder, .setup = {.program = "train_lstm"}};
  const auto damaged = [&](const std::exception& error) {
    return InputError(fmt::format("{} is not a run's summary, or is damaged: {:.200}", file.string(), error.what()));
  };
  try {
    Json summary = parse_shallow(read_file(file));
    const JsonField json(&summary, JsonField::Direction::read);
    int format = 0;
    json.required("format", format, NumberRange{.least = 1});
    if (format > kSummaryFormat) {
      throw InputError(fmt::format("{} has format {}, and this version reads up to {}; use a later one", file.string(),
                                   format, kSummaryFormat));
    }
    bind_summary(json, run, spelling);
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const DamagedField& error) {
    throw damaged(error);
  }
  return run;
}

void read_history(RunRecord& run) {
  run.curves = read_curves(run.folder / "metrics.jsonl", run.result.warmup_steps);
  run.timeline = read_timeline(run.folder / "trace.json");
  if (std::optional<Validation>& validation = run.result.validation)
    run.examples_damage = read_examples(run.folder / kExamplesName, validation->examples);
}

}  // namespace lockstep

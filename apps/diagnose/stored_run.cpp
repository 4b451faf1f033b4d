#include "apps/diagnose/stored_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/explanation.hpp"
#include "engine/io/files.hpp"
#include "engine/record/summary.hpp"

namespace lockstep::diagnose {
namespace {

namespace fs = std::filesystem;

constexpr double kLargestCount = 2e9;
constexpr double kLargestAmount = 1e18;
constexpr double kShortestStepMs = 1e-6;

// Zero if it is absent.
double amount(const Json& parent, const char* name, double most = kLargestAmount) {
  constexpr double kRounding = -1e-3;
  if (!parent.is_object()) throw std::invalid_argument(fmt::format("\"{}\" is not within an object", name));
  if (!parent.contains(name) || parent.at(name).is_null()) return 0;
  const Json& field = parent.at(name);
  if (!field.is_number() || !(field.get<double>() >= kRounding && field.get<double>() <= most)) {
    throw std::invalid_argument(fmt::format("\"{}\" is not a number from 0 to {:g}", name, most));
  }
  return std::max(0.0, field.get<double>());
}

int count(const Json& parent, const char* name) { return static_cast<int>(amount(parent, name, kLargestCount)); }

bool has(const Json& parent, const char* name) { return parent.contains(name) && !parent.at(name).is_null(); }

std::string text(const Json& parent, const char* name) {
  return has(parent, name) ? parent.at(name).get<std::string>() : "";
}

RankProfile read_rank(const Json& json) {
  RankProfile rank{.account = {.step_ms = amount(json, "step_ms")}};
  for (std::size_t part = 0; part < kPartNames.size(); ++part) {
    rank.account.parts.at(part) = amount(json.at("parts"), kPartNames.at(part));
  }
  const Json work = json.value("work", Json::object());
  rank.work = {amount(work, "samples"), amount(work, "tokens"), amount(work, "longest")};
  for (const Json& layer : json.value("layers", Json::array())) {
    rank.layers.push_back({text(layer, "name"), static_cast<Index>(amount(layer, "elements", 1e12)),
                           amount(layer, "forward_ms"), amount(layer, "backward_ms"), amount(layer, "lead_ms")});
  }
  const Json machine = json.value("machine", Json::object());
  rank.machine = {.host = text(machine, "host"),
                  .device = text(machine, "device"),
                  .cpu = text(machine, "cpu"),
                  .host_ghz = amount(machine, "host_ghz"),
                  .threads = count(machine, "threads"),
                  .cores = count(machine, "cores"),
                  .machine_cores = count(machine, "machine_cores")};
  return rank;
}

StoredFinding read_finding(const Json& json) {
  return {json.at("cause"),
          text(json, "title"),
          has(json, "rank") ? std::optional(count(json, "rank")) : std::nullopt,
          amount(json, "ms_per_step"),
          json.at("flags"),
          json.value("launcher_flags", Json::array()),
          has(json, "predicted_step_ms") ? std::optional(amount(json, "predicted_step_ms")) : std::nullopt};
}

void read_fields(StoredRun& run) {
  const Json& summary = run.summary;
  run.program = has(summary, "program") ? text(summary, "program") : "train_lstm";
  run.arguments = summary.value("arguments", std::vector<std::string>());
  run.directory = text(summary, "directory");
  run.on_gpu = summary.at("device") == "cuda";
  run.device_name = text(summary, "device_name");
  run.precision = text(summary, "precision");
  run.kernel = text(summary, has(summary, "kernel") ? "kernel" : "lstm_kernel");
  run.gradient_type = text(summary, "grad_precision") == "bf16" ? DType::bf16 : DType::f32;
  run.ranks = count(summary, "ranks");
  run.batch = count(summary, "batch");
  run.parameters = amount(summary, "parameters");
  run.steps = amount(summary, "steps");
  run.step_ms = amount(summary.at("step_ms"), "mean");
  run.tokens_per_step = has(summary, "tokens_per_step") ? amount(summary, "tokens_per_step")
                                                        : amount(summary, "tokens") / std::max(run.steps, 1.0);
  run.repeated_share = amount(summary, "repeated_share", 1);
  run.rehearsed = summary.value("rehearsed", false);
  if (const char* name = run.rehearsed ? "link" : "measured_link"; has(summary, name)) {
    const Json& link = summary.at(name);
    run.link = Link{text(link, "name"), amount(link, "gb_per_s"), amount(link, "latency_us")};
    if (run.link->gb_per_s == 0) throw std::invalid_argument("its link has no rate");
  }
  for (const Json& rank : summary.at("account")) run.account.push_back(read_rank(rank));
  for (const Json& finding : summary.at("findings")) run.findings.push_back(read_finding(finding));
  if (run.ranks == 0 || run.account.empty()) throw std::invalid_argument("it has no ranks");
  if (run.step_ms > 0 && run.step_ms < kShortestStepMs) throw std::invalid_argument("its step is too short to be true");
  amount(summary.value("startup", Json::object()), "total_ms");
  for (const Json& bucket : summary.value("bucket_detail", Json::array())) {
    for (const char* name : {"bytes", "transfer_ms"}) amount(bucket, name);
    amount(bucket, "count", 1e6);
  }
  explanation(summary, {.detail = true});  // which reads the other fields
}

Json parse_shallow(const std::string& bytes) {
  constexpr int kDeepest = 32;  // copying and printing recurse
  return Json::parse(bytes, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kDeepest) throw std::invalid_argument("it is nested too deeply");
    return true;
  });
}

}  // namespace

Account StoredRun::mean_account() const {
  Account mean;
  for (const RankProfile& rank : account) mean.add(rank.account, 1 / static_cast<double>(account.size()));
  return mean;
}

const StoredFinding* StoredRun::finding(const std::string& cause) const {
  const auto found = std::ranges::find(findings, cause, &StoredFinding::cause);
  return found == findings.end() ? nullptr : &*found;
}

StoredRun read_run(const fs::path& path) {
  std::error_code unreadable;
  const fs::path file = fs::is_directory(path, unreadable) ? path / "summary.json" : path;
  if (!fs::exists(path, unreadable)) throw InputError(fmt::format("there is no run at {}", path.string()));
  if (!fs::is_regular_file(file, unreadable)) {
    throw InputError(
        fmt::format("{} has no summary.json, so it is not the folder of a run that has ended", path.string()));
  }
  StoredRun run;
  run.folder = fs::weakly_canonical(fs::absolute(file)).parent_path();
  run.name = run.folder.filename().string();
  const auto damaged = [&](const std::exception& error) {
    return InputError(fmt::format("{} is not a run's summary, or is damaged: {:.200}", file.string(), error.what()));
  };
  try {
    run.summary = parse_shallow(read_file(file));
    const int format = count(run.summary, "format");
    if (format == 0) throw std::invalid_argument("it has no \"format\"");
    if (format > kSummaryFormat) {
      throw InputError(fmt::format("{} has format {}, and this version reads up to {}; use a later one", file.string(),
                                   format, kSummaryFormat));
    }
    read_fields(run);
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const std::invalid_argument& error) {
    throw damaged(error);
  }
  return run;
}

void require_timed_steps(const StoredRun& run) {
  if (run.step_ms > 0 && run.mean_account().step_ms >= kShortestStepMs && run.tokens_per_step > 0) return;
  throw InputError(fmt::format("the run {} timed no step; run it for more --steps", run.name));
}

}  // namespace lockstep::diagnose

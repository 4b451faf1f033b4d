#include "apps/doctor/self_test.hpp"

#include <fmt/format.h>

#include <array>

#include "apps/diagnose/scratch_folder.hpp"
#include "apps/doctor/self_test_results.hpp"
#include "apps/doctor/time_limited_job.hpp"
#include "apps/split/split_gpu.hpp"
#include "comm/exchange/exchange.hpp"
#include "comm/placement/transport_choice.hpp"
#include "engine/io/files.hpp"
#include "engine/record/metrics.hpp"

namespace lockstep::doctor {
namespace {

constexpr std::array kExchanges{ExchangeKind::allreduce, ExchangeKind::sharded, ExchangeKind::powersgd};

// PowerSGD changes the result, but on any number of ranks alike.
ExchangeKind reference_for(ExchangeKind exchange) {
  return exchange == ExchangeKind::powersgd ? exchange : ExchangeKind::allreduce;
}

// Ranks round otherwise than one rank does, since their products have other shapes and their sums another order.
double tolerance_for(const Json& summary) { return summary.value("precision", "") == "fp32" ? 1e-4 : 2e-3; }

// On a GPU it has the default layers and precision, so that the usual kernels run beside the exchange. With few inputs
// and outputs the loss falls soon, and a wrong gradient shows in it.
Arguments workload_flags(DeviceKind device, int ranks) {
  Arguments flags{"--device", name_of(device), "--steps", "20",        "--lengths",
                  "mixed",    "--inputs",      "32",      "--outputs", "16"};
  const Arguments sizes =
      device == DeviceKind::cuda
          ? Arguments{"--batch", std::to_string(64 * ranks), "--max-length", "100"}
          : Arguments{"--batch", "16", "--max-length", "30", "--hidden", "64", "--layers", "2", "--lr", "0.01"};
  flags.insert(flags.end(), sizes.begin(), sizes.end());
  return flags;
}

// mpirun may print warnings before the document. It is null if there is none.
Json document_in(const std::string& output) {
  const std::size_t begin = output.find("{\n");
  const std::size_t end = output.rfind('}');
  if (begin == std::string::npos || end < begin) return {};
  Json document = Json::parse(output.substr(begin, end + 1 - begin), nullptr, /*allow_exceptions=*/false);
  return document.is_object() ? document : Json();
}

class SelfTest {
 public:
  SelfTest(const SelfTestOptions& options, const StopSignals& signals) : options_(options), signals_(signals) {}

  bool run() {
    try {
      // Each saving replaces the file, which must not happen to a device such as /dev/null.
      if (exists(options_.file) && !is_regular_file(options_.file))
        throw InputError(fmt::format("{} is not a regular file", options_.file.string()));
      save();  // a file that cannot be written should not cost a minute
    } catch (const std::runtime_error& error) {
      throw InputError(fmt::format("{}; choose another --out", error.what()));
    }
    place_ranks();
    consult_doctor();
    for (const ExchangeKind exchange : kExchanges) {
      if (reference_for(exchange) == exchange)
        results_.references[name_of(exchange)] = train(1, {"--exchange", name_of(exchange)}).first;
    }
    show(heading_text(results_));
    for (const CommKind transport : transports()) try_transport(transport);
    results_.finished = !signals_.stop_requested();
    save();
    show(fmt::format("\n{} It took {:.0f} s.\nAll results are in {}; attach that file to a bug report.\n",
                     verdict_text(results_), results_.seconds, options_.file.string()));
    if (options_.json) print_now(results_json(results_));
    return results_.passed();
  }

 private:
  DeviceKind device() const { return results_.layout == RankLayout::cpus ? DeviceKind::cpu : DeviceKind::cuda; }

  std::vector<CommKind> transports() const {
    const std::optional<CommKind> only = options_.placement.comm;
    return only ? std::vector{*only} : transports_for(device(), /*one_machine=*/true);
  }

  // This process opens no GPU, since one in exclusive-process mode would then be closed to the jobs.
  void place_ranks() {
    if (options_.placement.device == DeviceKind::cpu) return;
    const GpuCensus gpus = count_gpus();
    if (gpus.count == 0) {
      results_.notes.push_back(fmt::format("There is no GPU to test: {}.", gpus.why_none));
    } else if (gpus.count > 1) {
      results_.layout = RankLayout::gpus;
      results_.ranks = gpus.count;
    } else {
      try {
        parts_.emplace(split::find_gpu_to_split(), results_.ranks);
        results_.layout = RankLayout::parts_of_one_gpu;
      } catch (const std::runtime_error& error) {
        share_the_gpu(error.what());
      }
    }
  }

  void share_the_gpu(const std::string& why_not_split) {
    parts_.reset();
    results_.layout = RankLayout::shared_gpu;
    results_.notes.push_back(fmt::format(
        "The ranks take turns on the GPU, so their times say little. It could not be split: {}.", why_not_split));
  }

  JobOutcome start(diagnose::Launch launch, double limit_seconds) const {
    if (signals_.stop_requested()) return {.end = JobEnd::interrupted, .failure = "The self-test was stopped."};
    // The job's own watchdog goes first, since it can say where the ranks are stuck.
    launch.flags.insert(launch.flags.end(), {"--json", "--timeout", fmt::format("{:g}", limit_seconds / 2)});
    return run_time_limited(launch,
                            {parts_ ? parts_->environment() : diagnose::EnvironmentChanges(), limit_seconds, signals_});
  }

  static diagnose::Launch launch_on(int ranks, std::string program, Arguments flags) {
    return {std::move(program), ranks, std::move(flags), {"--bind-to", "none"}};
  }

  // Returns null, and adds a note, if the doctor gives no report.
  Json ask_doctor(int ranks, std::optional<CommKind> transport) {
    Arguments flags{"doctor", "--device", name_of(device())};
    if (transport) flags.insert(flags.end(), {"--comm", name_of(*transport)});
    const JobOutcome outcome = start(launch_on(ranks, std::filesystem::read_symlink("/proc/self/exe"), flags),
                                     (transport ? 1 : 2) * options_.placement.timeout_seconds);
    Json report = document_in(outcome.output);
    if (report.is_null() && outcome.end != JobEnd::interrupted) {
      results_.notes.push_back(fmt::format(
          "`{}` gave no report. {}", diagnose::command_line(launch_on(ranks, "lockstep", flags)), outcome.failure));
    }
    return report;
  }

  void consult_doctor() {
    Json& report = results_.doctor;
    report = ask_doctor(results_.ranks, options_.placement.comm);
    if (const std::string failures = parts_ ? parts_->logged_failures() : ""; !failures.empty()) {
      share_the_gpu(failures);
      report = ask_doctor(results_.ranks, options_.placement.comm);
    }
    if (report.is_null()) {
      // One transport has brought the doctor down. The readings, and the other transports, can still be had.
      report = ask_doctor(1, std::nullopt);
      for (const CommKind transport : options_.placement.comm ? std::vector<CommKind>() : transports()) {
        Json alone = ask_doctor(results_.ranks, transport);
        for (const Json& measured : alone["transports"]) report["transports"].push_back(measured);
      }
    }
    save();
  }

  Json measurement_of(CommKind transport) const {
    if (!results_.doctor.contains("transports")) return Json::object();
    for (const Json& measured : results_.doctor["transports"]) {
      if (measured["transport"] == name_of(transport)) return measured;
    }
    return Json::object();
  }

  std::pair<TrainerJob, JobEnd> train(int ranks, const Arguments& choices) const {
    diagnose::Launch launch = launch_on(ranks, "train_lstm", workload_flags(device(), results_.ranks));
    launch.flags.insert(launch.flags.end(), choices.begin(), choices.end());
    // On the CPU one rank would otherwise take the cores of all.
    if (device() == DeviceKind::cpu) launch.flags.insert(launch.flags.end(), {"--threads", "1"});
    TrainerJob job{.command = (parts_ ? fmt::format("lockstep split --parts {} --ranks {} -- ", results_.ranks, ranks) +
                                            diagnose::command_line({launch.program, 1, launch.flags})
                                      : diagnose::command_line(launch))};
    const diagnose::ScratchFolder folder(std::filesystem::temp_directory_path(), "lockstep-self-test");
    launch.flags.insert(launch.flags.end(), {"--checkpoint-every", "0", "--out", (folder.path() / "run").string()});
    const JobOutcome outcome = start(launch, options_.placement.timeout_seconds);
    job.seconds = outcome.seconds;
    job.failure = outcome.failure;
    read_metrics(folder.path() / "run/metrics.jsonl", [&](const StepReport& step) { job.losses.push_back(step.loss); });
    if (outcome.end != JobEnd::done) return {job, outcome.end};

    Json summary = document_in(outcome.output);
    if (!summary["step_ms"]["median"].is_number()) {
      job.failure = "It printed no summary.";
      return {job, JobEnd::failed};
    }
    job.step_ms = summary["step_ms"]["median"].get<double>();
    for (const char* name :
         {"device_name", "precision", "lstm_kernel", "comm", "exchange", "gpu_parts", "step_ms", "notes"})
      job.summary[name] = summary[name];
    for (Json& rank : summary["account"]) job.summary["account"].push_back(rank["parts"]);
    return {job, JobEnd::done};
  }

  void run_trial(Trial& trial, ExchangeKind exchange, const std::string& link) const {
    Arguments choices{"--comm", trial.transport, "--exchange", trial.exchange};
    const auto [job, end] = train(results_.ranks, choices);
    trial.run = job;
    trial.reason = job.failure;
    if (end == JobEnd::failed) trial.status = TrialStatus::failed;
    if (end == JobEnd::hung) trial.status = TrialStatus::hung;
    if (end != JobEnd::done) return;

    if (const TrainerJob& reference = results_.references.at(name_of(reference_for(exchange)));
        reference.failure.empty()) {
      trial.loss_difference = loss_difference(job.losses, reference.losses);
      trial.tolerance = tolerance_for(job.summary);
      trial.status = trial.loss_difference <= trial.tolerance ? TrialStatus::passed : TrialStatus::differs;
      if (trial.status == TrialStatus::differs)
        trial.reason = fmt::format("Its losses are not one rank's, to within the {:g} of rounding.", *trial.tolerance);
    } else {
      trial.status = TrialStatus::failed;
      trial.reason = "It ran, but the run on one rank that it is compared with did not.";
    }
    if (link.empty()) return;
    choices.insert(choices.end(), {"--rehearse", std::to_string(results_.ranks), "--link", link});
    trial.rehearsal = train(1, choices).first;
  }

  void try_transport(CommKind transport) {
    const Json measured = measurement_of(transport);
    bool has_hung = false;
    for (const ExchangeKind exchange : kExchanges) {
      if (signals_.stop_requested()) return;
      Trial trial{.transport = name_of(transport), .exchange = name_of(exchange)};
      if (measured.value("unavailable", false)) {
        trial.status = TrialStatus::unavailable;
        trial.reason = measured.value("failure", "");
      } else if (has_hung) {
        trial.reason = "This transport has hung once already.";
      } else {
        run_trial(trial, exchange, measured.value("link", ""));
        has_hung = trial.status == TrialStatus::hung;
      }
      results_.trials.push_back(trial);
      save();
      show(trial_text(trial));
    }
  }

  // After each job, so that there is a file even if one of them brings the machine down.
  void save() {
    results_.seconds = ms_between(start_, Clock::now()) / 1e3;
    write_file_atomically(options_.file, results_json(results_));
  }

  // The file is worth writing even if stdout cannot be.
  void show(const std::string& text) {
    if (shows_text_ && try_to_print(text)) shows_text_ = false;
  }

  const SelfTestOptions& options_;
  const StopSignals& signals_;
  bool shows_text_ = !options_.json;
  Clock::time_point start_ = Clock::now();
  SelfTestResults results_;
  std::optional<split::SplitGpu> parts_;
};

}  // namespace

void check_self_test(const PlacementOptions& placement) {
  diagnose::require_no_launcher("doctor --self-test");
  const GpuCensus gpus = placement.device == DeviceKind::cpu ? GpuCensus{0, "--device cpu was given"} : count_gpus();
  if (gpus.count > 0) return;
  if (placement.device == DeviceKind::cuda) throw InputError(fmt::format("--device cuda: {}", gpus.why_none));
  if (placement.comm && std::ranges::count(transports_for(DeviceKind::cpu, /*one_machine=*/true), *placement.comm) == 0)
    throw InputError(fmt::format("--comm {} needs GPUs, but {}", name_of(*placement.comm), gpus.why_none));
}

bool run_self_test(const SelfTestOptions& options, StopSignals& signals) {
  signals.defer(true);
  return SelfTest(options, signals).run();
}

}  // namespace lockstep::doctor

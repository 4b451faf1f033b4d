// lockstep forecast: for a job that it rehearses, or for any model from the figures of one GPU.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "apps/cli/training_flags.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/forecast_output.hpp"
#include "apps/diagnose/sweep.hpp"
#include "engine/forecast/link_file.hpp"
#include "engine/kineto/traced_run.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

constexpr std::array kFigureFlags{"--forward-ms", "--backward-ms", "--optimizer-ms", "--gradient-mib"};

struct ForecastOptions {
  SweepOptions sweep;
  ForecastPlan plan;
  std::vector<std::string> links;
  StepFigures figures;
};

// The flags of a trainer that say how it exchanges gradients. `flags` says what becomes of the rest.
TrainerOptions read_exchange_flags(const Arguments& job, Flags& flags, ForecastPlan& plan) {
  TrainingOptions options;
  add_exchange_flags(flags, options);
  flags.toggle("--no-overlap", plan.overlap, false, "");
  flags.toggle("--overlap", plan.overlap, true, "");
  flags.parse_alone(job);
  plan.bucket_mib = options.trainer.bucket_mib;
  return options.trainer;
}

bool origin_has_link(const Sweep& sweep) { return sweep.origin() && sweep.origin()->diagnosis.measured_link; }

Link measured_link(Sweep& sweep, std::vector<std::string>& notes) {
  if (!origin_has_link(sweep) && sweep.devices() < 2) {
    throw InputError(
        "--link measured needs a second device, or a RUN that had two. Give a name, or a file with what `lockstep "
        "doctor` prints there");
  }
  const RunRecord& run = origin_has_link(sweep) ? *sweep.origin() : sweep.run(2, sweep.alone().profile.batch, {});
  if (!run.link()) throw InputError("--link measured found no gradients to time");
  notes.push_back(fmt::format("The link {} was measured in {}.", run.link()->name, run.name));
  return *run.link();
}

void forecast_a_job(ForecastOptions options) {
  ForecastPlan& plan = options.plan;
  // The links come first, so that a bad one is rejected before anything has run.
  const bool wants_measured = std::ranges::count(options.links, "measured") > 0;
  for (const std::string& spec : options.links) plan.links.push_back(spec == "measured" ? Link() : load_link(spec));
  Sweep sweep(options.sweep, "forecast");
  std::vector<std::string> notes = sweep.notes();
  if (options.links.empty()) {
    plan.links = named_links();
    if (origin_has_link(sweep)) plan.links.insert(plan.links.begin(), measured_link(sweep, notes));
  } else if (wants_measured) {
    std::ranges::replace(plan.links, "", measured_link(sweep, notes), &Link::name);
  }
  Arguments others;
  Flags flags("", "", "");
  flags.pass_on(others);
  read_exchange_flags(sweep.job().flags, flags, plan);
  if (sweep.flag("--train"))
    notes.emplace_back("Weak scaling and the break-even batch assume that there is enough data to fill those batches.");

  Forecast forecast = make_forecast(rehearse_workload(sweep, sweep.alone(), plan.ranks), plan);
  forecast.notes.insert(forecast.notes.begin(), notes.begin(), notes.end());
  const std::string command = command_line(sweep.job());
  ReportPage page = forecast_page(forecast, command);
  page.runs = {sweep.alone()};
  page.paragraphs.insert(page.paragraphs.begin(),
                         "Each rank's compute was really run, and the links are modelled. Apart from the speed-ups and "
                         "their table, this page shows the measured run on one rank.");
  Json json = forecast_json(forecast);
  json["command"] = command;
  json["device_name"] = sweep.alone().setup.device_name;
  sweep.publish(page, json,
                fmt::format("{}To rehearse one of these: {}\n", forecast_text(forecast),
                            command_line(rehearsal_of(sweep.job(), 2, forecast.links.front().link))));
}

// Where nothing is run, a folder is written only if one is asked for.
void publish_forecast(const Forecast& forecast, const std::string& job, const SweepOptions& options) {
  if (!options.out) return print_now(options.json ? json_text(forecast_json(forecast)) : forecast_text(forecast));
  publish_in(create_folder_for_runs(options.out, "forecast"), "forecast", forecast_page(forecast, job),
             forecast_json(forecast), options.json ? std::nullopt : std::optional(forecast_text(forecast)));
}

void forecast_from_figures(ForecastOptions options, const Flags& given) {
  for (const char* name : {"--forward-ms", "--backward-ms", "--gradient-mib"}) {
    if (!given.given(name)) throw InputError(fmt::format("a forecast from figures also needs {}", name));
  }
  const Arguments& job = options.sweep.job;
  if (options.sweep.steps || (!job.empty() && !job.front().starts_with("-")))
    throw InputError("a forecast from figures runs nothing, so it takes no trainer, run or --steps");
  ForecastPlan& plan = options.plan;
  for (const std::string& spec : options.links) {
    if (spec == "measured")
      throw InputError("--link measured needs a job; give a file with what `lockstep doctor` prints");
    plan.links.push_back(load_link(spec));
  }
  if (plan.links.empty()) plan.links = named_links();
  StepFigures& figures = options.figures;
  Flags flags("", "", "");
  flags.integer("--batch", figures.batch, 1, kLargestSweptBatch, "");
  figures.traits.weight_type = DType::bf16;
  flags.choice("--precision", figures.traits.weight_type,
               {{"fp32", DType::f32}, {"tf32", DType::f32}, {"bf16", DType::bf16}, {"fp16", DType::f16}}, "");
  flags.add("--clip", "", "", [&](const std::string& norm) {
    figures.traits.clips = Flags::parse_real("--clip", norm, {0, 1e30, true}) > 0;
  });
  const TrainerOptions trainer = read_exchange_flags(job, flags, plan);
  if (figures.traits.weight_type == DType::f16) figures.traits.clips = true;  // loss scaling needs the norm too
  figures.exchange = trainer.exchange.kind;
  figures.gradient_type = trainer.gradient_type;
  figures.traits.powersgd_rank = trainer.exchange.powersgd_rank;

  publish_forecast(make_forecast(workload_of(figures, plan.ranks), plan),
                   fmt::format("{:g} MiB of gradients", figures.gradient_mib), options.sweep);
}

bool starts_with_traces(const Arguments& job) {
  std::error_code unreadable;
  if (job.empty()) return false;
  const std::string& path = job.front();  // any other file is a trainer
  return (std::filesystem::is_directory(path, unreadable) || path.ends_with(".json") || path.ends_with(".gz")) &&
         kineto::names_traces(path);
}

void forecast_from_traces(ForecastOptions options, const Flags& given) {
  constexpr double kBucketMibOfDdp = 25;
  given.reject({"--forward-ms", "--backward-ms", "--optimizer-ms", "--steps"},
               "cannot be used with traces, which give the step");
  ForecastPlan& plan = options.plan;
  Arguments paths;
  Flags flags("", "", "");
  flags.pass_on(paths);
  plan.bucket_mib = kBucketMibOfDdp;
  flags.real("--bucket-mib", plan.bucket_mib, {1.0 / 64, 1e6}, "");
  flags.toggle("--no-overlap", plan.overlap, false, "");
  flags.parse_alone(options.sweep.job);
  for (const std::string& path : paths) {
    if (path.starts_with("-")) throw InputError(fmt::format("{} cannot be used with traces; see --help", path));
  }
  const RunRecord run = kineto::read_traced_run({paths.begin(), paths.end()});
  for (const std::string& spec : options.links) {
    if (spec == "measured" && !run.link())
      throw InputError("--link measured needs the traces of all ranks of a job, with the sizes of its allreduces");
    plan.links.push_back(spec == "measured" ? *run.link() : load_link(spec));
  }
  if (plan.links.empty()) plan.links = named_links();
  if (options.links.empty() && run.link()) plan.links.insert(plan.links.begin(), *run.link());
  const std::optional<double> mib =
      given.given("--gradient-mib") ? std::optional(options.figures.gradient_mib) : std::nullopt;
  publish_forecast(make_forecast(traced_workload(run, mib, plan.ranks), plan), run.name, options.sweep);
}

void add_figure_flags(Flags& flags, StepFigures& figures) {
  constexpr Bounds kMs{0, 1e9};
  flags.group("Any model, from one GPU's figures; with them go --batch and a trainer's flags for the exchange");
  flags.real("--forward-ms", figures.forward_ms, kMs, "The forward pass of a step");
  flags.real("--backward-ms", figures.backward_ms, kMs, "Its backward pass");
  flags.real("--optimizer-ms", figures.optimizer_ms, kMs, "Its update (0)");
  flags.real("--gradient-mib", figures.gradient_mib, {0, 1e9, true}, "The gradients in fp32: 4 bytes a parameter");
}

}  // namespace

void run_forecast(const World& world, const Arguments& arguments) {
  ForecastOptions options;
  ForecastPlan& plan = options.plan;
  Flags flags("lockstep forecast [TRAINER|RUN|TRACES]",
              "Says, with one GPU, whether more would help: real compute, over modelled links.",
              "The job is train_lstm, another trainer, or the one that made RUN. Other flags go to it.\n"
              "  lockstep forecast\n  lockstep forecast runs/20260101-120000 --link pcie3x4 --link nvlink\n"
              "  lockstep forecast --forward-ms 47 --backward-ms 87 --optimizer-ms 7 --gradient-mib 315 --ranks 4");
  add_list_flag(flags, "--ranks", plan.ranks, 2, kMostSweptRanks, "The rank counts (2, 4, ... 1024)");
  flags.repeated("--link", options.links, "SPEC",
                 "A name, 3.2GB/s,10us, a FILE from all_reduce_perf or the doctor, or measured; may be repeated (all "
                 "the named ones)");
  flags.integer("--node-size", plan.node_size, 1, kMostSweptRanks, "Ranks on one node (8)");
  flags.add("--between", "SPEC", "The link between nodes (ib200)",
            [&](const std::string& text) { plan.between_nodes = load_link(text); });
  flags.integer("--nics", plan.network_cards, 1, kMostNetworkCards, "Network cards a node (1)");
  add_sweep_flags(flags, options.sweep);
  add_figure_flags(flags, options.figures);
  if (!flags.parse(world, arguments)) return;
  const bool has_figures = std::ranges::any_of(kFigureFlags, [&](const char* name) { return flags.given(name); });
  world.agree([&] {
    if (starts_with_traces(options.sweep.job)) return forecast_from_traces(options, flags);
    has_figures ? forecast_from_figures(options, flags) : forecast_a_job(options);
  });
}

}  // namespace lockstep::diagnose

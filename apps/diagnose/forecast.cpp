// lockstep forecast: rehearses each share once, and projects it over every link.
#include "apps/diagnose/forecast.hpp"
#include "kernels/runtime/errors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/diagnose/commands.hpp"
#include "apps/diagnose/sweep.hpp"
#include "engine/io/files.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"

namespace lockstep::diagnose {
namespace {

constexpr int kMostRanks = 65536;

struct ForecastOptions {
  SweepOptions sweep;
  std::vector<int> ranks{2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
  std::vector<std::string> links;
  Link between = parse_link("ib200");
  int node_size = 8;
};

RehearsedShare share_of(const StoredRun& run) {
  const RankProfile& rank = run.account.front();
  if (rank.account.compute_ms() == 0) throw InputError("a forecast needs the account, so it cannot have --profile off");
  if (rank.account[Part::backward] == 0)
    throw InputError("the job ran no backward pass, so no link would matter; drop --forward-only");
  return {rank.work.samples, rank.account, rank.layers};
}

Link measured_link(Sweep& sweep, std::vector<std::string>& notes) {
  const bool stored = sweep.origin() && !sweep.origin()->rehearsed && sweep.origin()->link;
  if (!stored && sweep.devices() < 2) {
    throw InputError(
        "--link measured needs a second device, or a RUN that had two. Give a name, or the rate that `lockstep doctor` "
        "shows there");
  }
  const StoredRun& run = stored ? *sweep.origin() : sweep.run(2);
  if (!run.link) throw InputError("--link measured found no gradients to time");
  notes.push_back(fmt::format("The link {} was measured in {}.", run.link->name, run.name));
  return *run.link;
}

std::vector<Link> links_to_sweep(Sweep& sweep, const ForecastOptions& options, std::vector<std::string>& notes) {
  std::vector<Link> links = options.links.empty() ? named_links() : std::vector<Link>();
  if (options.links.empty() && sweep.origin() && !sweep.origin()->rehearsed && sweep.origin()->link) {
    links.insert(links.begin(), measured_link(sweep, notes));
  }
  for (const std::string& spec : options.links)
    links.push_back(spec == "measured" ? measured_link(sweep, notes) : parse_link(spec));
  return links;
}

class Forecaster {
 public:
  Forecaster(Sweep& sweep, const ForecastOptions& options)
      : sweep_(sweep), options_(options), alone_(sweep.run(1)), batch_(filled_batch(alone_)) {}

  Forecast forecast() {
    Forecast forecast{.command = command_line(sweep_.job()), .alone = alone_, .notes = sweep_.notes()};
    const std::vector<Link> links = links_to_sweep(sweep_, options_, forecast.notes);
    const std::vector<RehearsedShare> shares = rehearse_shares(forecast.notes);
    for (const Link& link : links) {
      LinkForecast& row = forecast.links.emplace_back(LinkForecast{.link = link, .pair = point(pair(), link, 2)});
      for (const int ranks : options_.ranks) {
        if (ranks <= batch_) row.strong.push_back(point(rehearse(ranks, batch_), link, ranks));
        row.weak.push_back(point(rehearse(2, 2 * batch_), link, ranks));
      }
      row.break_even_batch =
          break_even_batch(shares, alone_.account.front().work.samples, alone_.step_ms, exchange(link, 2));
    }
    forecast.free_speedup = point(pair(), parse_link("free"), 2).speedup;
    if (options_.ranks.back() > options_.node_size && !std::ranges::all_of(links, &Link::between_nodes)) {
      forecast.notes.push_back(
          fmt::format("A node holds {} ranks. More also cross {}, and the ring moves at the pace of the slower link.",
                      options_.node_size, options_.between.name));
    }
    forecast.notes.emplace_back(
        "The exchange is one ring, and no rank is late. On hundreds of ranks NCCL's trees beat a ring's latency, and "
        "stragglers cost more.");
    if (!alone_.on_gpu)
      forecast.notes.emplace_back(
          "The ranks rehearsed are CPU ranks. A GPU computes far faster, so the same link hides less.");
    return forecast;
  }

 private:
  const StoredRun& rehearse(int ranks, int batch) { return sweep_.run(ranks, batch, "free"); }
  const StoredRun& pair() { return rehearse(2, std::max(batch_, 2)); }

  // The larger shares show where the device fills up, which the break-even batch depends on.
  std::vector<RehearsedShare> rehearse_shares(std::vector<std::string>& notes) {
    constexpr double kLongestStepMs = 1000;
    std::vector<RehearsedShare> shares{share_of(pair()), share_of(rehearse(2, 2 * batch_))};
    for (const int ranks : options_.ranks) {
      if (ranks <= batch_) shares.push_back(share_of(rehearse(ranks, batch_)));
    }
    if (options_.ranks.back() > batch_)
      notes.push_back(fmt::format("At the same batch the sweep stops at {}, a sample each.", counted(batch_, "rank")));
    if (sweep_.flag("--train"))
      notes.emplace_back(
          "Weak scaling and the break-even batch take it that there is enough such data to fill those batches.");
    try {
      for (const int times : {4, 16}) {
        if (times * alone_.step_ms > kLongestStepMs) break;
        const StoredRun& run = rehearse(2, 2 * times * batch_);
        shares.push_back(share_of(run));
        if (filled_batch(run) < run.batch) break;
      }
    } catch (const std::runtime_error&) {
      notes.emplace_back("A much larger share could not be run here, so a break-even batch may not fit in memory.");
    }
    return shares;
  }

  ExchangeModel exchange(const Link& link, int ranks) const {
    return {.link = link_of_ring(link, options_.between, ranks, options_.node_size),
            .ranks = ranks,
            .type = alone_.gradient_type,
            .bucket_mib = parse_number<double>(sweep_.flag("--bucket-mib").value_or("auto")),
            .overlap = !sweep_.flag("--no-overlap") || sweep_.flag("--overlap")};
  }

  // The speed-up is in tokens a second, and each of the `ranks` has a share like the rehearsal's.
  ForecastPoint point(const StoredRun& rehearsal, const Link& link, int ranks) const {
    const ExchangeModel model = exchange(link, ranks);
    const Projection projection = project(share_of(rehearsal), model);
    const double tokens = rehearsal.tokens_per_step * ranks / rehearsal.ranks;
    return {ranks, model.link, projection, tokens / alone_.tokens_per_step * alone_.step_ms / projection.step_ms};
  }

  Sweep& sweep_;
  const ForecastOptions& options_;
  const StoredRun& alone_;
  int batch_;
};

void forecast(const ForecastOptions& options) {
  for (const std::string& spec : options.links) {
    if (spec != "measured") parse_link(spec);  // to refuse it before anything has run
  }
  Sweep sweep(options.sweep, "forecast");
  const Forecast forecast = Forecaster(sweep, options).forecast();
  const std::filesystem::path report = sweep.folder() / "report.html";
  write_file_atomically(report, render_report(forecast_page(forecast)));
  Json json = forecast_json(forecast);
  json["report"] = report.string();
  write_file_atomically(sweep.folder() / "forecast.json", json_text(json));
  print_now(options.sweep.json ? json_text(json)
                               : fmt::format("{}The report is {}\n", forecast_text(forecast), report.string()));
}

}  // namespace

void run_forecast(const World& world, const Arguments& arguments) {
  ForecastOptions options;
  Flags flags("lockstep forecast [TRAINER|RUN]",
              "Says, with one GPU, whether more would help: real compute, over modelled links.",
              "The job is train_lstm, another trainer, or the one that made RUN. Other flags go to it.\n"
              "  lockstep forecast\n  lockstep forecast runs/20260101-120000 --link pcie3x4 --link nvlink");
  add_list_flag(flags, "--ranks", options.ranks, 2, kMostRanks, "The rank counts (2, 4, ... 1024)");
  flags.repeated("--link", options.links, "SPEC",
                 "A name, 3.2GB/s,10us, or measured; may be repeated (all the named ones)");
  flags.integer("--node-size", options.node_size, 1, kMostRanks, "Ranks on one node (8)");
  flags.add("--between", "SPEC", "The link between nodes (ib200)",
            [&](const std::string& text) { options.between = parse_link(text); });
  add_sweep_flags(flags, options.sweep);
  if (flags.parse(world, arguments)) world.agree([&] { forecast(options); });
}

}  // namespace lockstep::diagnose

#include "engine/kineto/traced_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/findings.hpp"
#include "engine/io/files.hpp"
#include "engine/io/plural.hpp"
#include "engine/kineto/job_files.hpp"
#include "engine/kineto/matching.hpp"

namespace lockstep::kineto {
namespace {

namespace fs = std::filesystem;

using Ranks = std::vector<RankSteps>;

double share_of_each(const auto& items) { return 1 / static_cast<double>(items.size()); }

Intervals transfers_of(const RankSteps& rank, bool of_allreduces) {
  std::vector<Interval> times;
  for (const Collective& each : rank.collectives) {
    if (each.is_allreduce == of_allreduces)
      times.push_back({each.end - each.transfer_ms.value_or(each.ms()), each.end});
  }
  return Intervals(std::move(times));
}

TraceProfile describe_traces(const Ranks& ranks, const std::vector<double>& offsets) {
  TraceProfile job = ranks.front().job;
  double collective_ms = 0;
  double sized_ms = 0;
  double earliest = ranks.front().steps.front().begin + offsets.front();
  for (std::size_t index = 0; const RankSteps& rank : ranks) {
    job.step_bounds = std::max(job.step_bounds, rank.job.step_bounds);
    job.has_host_events &= rank.job.has_host_events;
    job.has_shapes &= rank.job.has_shapes;
    job.ranks.push_back(rank.figures);
    job.ranks.back().late_start_ms = rank.steps.front().begin + offsets[index++];
    earliest = std::min(earliest, job.ranks.back().late_start_ms);
    for (const Collective& each : rank.collectives) {
      collective_ms += each.ms();
      job.matched_share += each.transfer_ms ? each.ms() : 0;
      sized_ms += each.bytes > 0 || !each.is_allreduce ? each.ms() : 0;
    }
  }
  for (TracedRank& rank : job.ranks) rank.late_start_ms -= earliest;
  job.has_collectives = collective_ms > 0;
  job.matched_share = job.has_collectives ? job.matched_share / collective_ms : 0;
  job.has_message_sizes = sized_ms > collective_ms / 2;
  job.other_transfer_ms = transfers_of(ranks.front(), false).ms() * share_of_each(ranks.front().steps);
  return job;
}

// The rank that waits least in a step is the one that the others wait for.
void add_accounts(const Ranks& ranks, bool steps_are_common, RunProfile& profile) {
  for (const RankSteps& rank : ranks) {
    RankProfile& own = profile.ranks.emplace_back(rank.profile);
    for (const Step& step : rank.steps) {
      own.account.add(step.account, share_of_each(rank.steps));
      own.work.tokens += step.batch_elements * share_of_each(rank.steps);
    }
    const Intervals transfers = transfers_of(rank, true) | transfers_of(rank, false);
    own.hidden_exchange_ms = (transfers - rank.exposed).ms() * share_of_each(rank.steps);
    own.buckets_held_back = !rank.job.sums_during_backward;
    own.last_share = steps_are_common ? 0 : share_of_each(ranks);
    own.when_last.add(own.account, own.last_share);
    profile.tokens += own.work.tokens * rank.job.world_size * share_of_each(ranks);
    profile.rank_numbers.push_back(rank.rank.value_or(0));
  }
  const double weight = share_of_each(ranks.front().steps);
  for (std::size_t step = 0; steps_are_common && step < ranks.front().steps.size(); ++step) {
    const auto last = std::ranges::min_element(ranks, {}, [&](const RankSteps& rank) {
      return rank.steps[step].account[Part::exchange] + rank.steps[step].account[Part::peer_wait];
    });
    RankProfile& late = profile.ranks[last - ranks.begin()];
    late.when_last.add(last->steps[step].account, weight);
    late.last_share += weight;
    double most = 0;
    for (const RankSteps& rank : ranks) most = std::max(most, rank.steps[step].batch_elements);
    profile.most_work.tokens += weight * most;
  }
}

// The mean step's allreduces, in their order. Where several run at once, each gets its share of their time.
void add_buckets(const RankSteps& rank, RunProfile& profile) {
  constexpr std::size_t kMostRows = 32;
  constexpr double kFewBytes = 1024;
  std::map<Index, std::size_t> counts;
  std::vector<BucketProfile> each_one;
  double total_ms = 0;
  for (const Collective& each : rank.collectives) {
    if (!each.is_allreduce || !each.transfer_ms || each.bytes == 0) continue;
    const std::size_t place = counts[each.step]++;
    each_one.resize(std::max(each_one.size(), place + 1));
    each_one[place].bytes += each.bytes * share_of_each(rank.steps);
    each_one[place].transfer_ms += *each.transfer_ms;
    total_ms += *each.transfer_ms;
    if (each.bytes <= kFewBytes && (profile.small_exchange_ms == 0 || *each.transfer_ms < profile.small_exchange_ms))
      profile.small_exchange_ms = *each.transfer_ms;
  }
  if (total_ms <= 0) return;
  const double scale = std::min(1.0, transfers_of(rank, true).ms() / total_ms) * share_of_each(rank.steps);
  const std::size_t a_row = ceil_div(std::ssize(each_one), kMostRows);
  for (std::size_t place = 0; place < each_one.size(); ++place) {
    if (place % a_row == 0) profile.buckets.push_back({.count = 0});
    BucketProfile& row = profile.buckets.back();
    row = {row.bytes + each_one[place].bytes, row.transfer_ms + scale * each_one[place].transfer_ms, row.count + 1};
  }
}

// Without shapes the gradients are taken to be of one size, which the allreduces give.
void size_gradients(const RankSteps& first, RunProfile& profile) {
  constexpr double kMostParameters = 1e12;
  double bytes = 0;
  for (const Collective& each : first.collectives)
    bytes += each.is_allreduce ? each.bytes * share_of_each(first.steps) : 0;
  const double elements =
      bytes / std::max(first.job.summed_passes, 1.0) / static_cast<double>(size_of(profile.gradient_type));
  for (RankProfile& rank : profile.ranks) {
    const bool sized = std::ranges::any_of(rank.layers, [](const LayerProfile& layer) { return layer.elements > 0; });
    if (!sized && elements == 0) continue;
    const double most = std::max(1.0, kMostParameters * share_of_each(rank.layers));
    for (LayerProfile& layer : rank.layers) {  // a scalar has no shape either
      const double own = sized ? static_cast<double>(layer.elements) : elements * share_of_each(rank.layers);
      layer.elements = std::llround(std::clamp(own, 1.0, most));
    }
  }
}

// Ranks that divide a model between them have the same batch on purpose.
double repeated_share(const TraceProfile& job) {
  std::map<std::string, int> ranks_with;
  for (const TracedRank& rank : job.ranks) ++ranks_with[rank.recorder.batch_digest];
  if (ranks_with.contains("") || (job.has_collectives && !job.uses_ddp)) return 0;
  return 1 - static_cast<double>(ranks_with.size()) * share_of_each(job.ranks);
}

void add_step_times(const Ranks& ranks, RunRecord& run) {
  std::map<Index, std::pair<double, int>> by_number;
  for (const RankSteps& rank : ranks) {
    for (const Step& step : rank.steps) {
      by_number[step.number].first += step.ms();
      ++by_number[step.number].second;
    }
  }
  std::vector<double> times;
  for (const auto& [number, total] : by_number) {
    times.push_back(total.first / total.second);
    run.curves.step_ms.add(number, times.back());
  }
  std::ranges::sort(times);
  run.result.step_ms = {.median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2,
                        .mean = run.mean_account().step_ms,
                        .p95 = times[times.size() * 95 / 100]};
  run.result.steps = run.result.timed_steps = run.profile.timed_steps = std::ssize(ranks.front().steps);
  run.profile.training_ms = run.step_ms() * static_cast<double>(run.result.steps);
}

void add_to_timeline(const RankSteps& rank, int index, double offset, Timeline& timeline) {
  if (rank.timeline.empty()) return;
  const Intervals waits = waits_for_peers(rank);
  const auto add = [&](TimelineEvent event, Interval time) {
    event.rank = index;
    event.start_ms = time.begin + offset;
    event.ms = time.ms();
    timeline.events.push_back(std::move(event));
  };
  const auto add_split = [&](const TimelineEvent& event, Interval time) {
    const std::span<const Interval> near = waits.overlapping(time);
    const Intervals waited = Intervals({near.begin(), near.end()}) & Intervals({time});
    const Intervals moved = Intervals({time}) - waited;
    for (const Interval& each : moved.all()) add(event, each);
    for (const Interval& each : waited.all())
      add({0, event.track, event.step, 0, 0, Part::peer_wait, "peer wait"}, each);
  };
  for (const TimelineEvent& event : rank.timeline) {
    const Interval time{event.start_ms, event.start_ms + event.ms};
    event.part == Part::exchange ? add_split(event, time) : add(event, time);
  }
  for (const Collective& each : rank.collectives) {
    if (each.step <= rank.timeline.back().step)
      add_split({0, Track::exchange, each.step, 0, 0, Part::exchange, each.kind}, each);
  }
}

RunRecord named_after(const std::vector<fs::path>& paths) {
  const fs::path first = fs::weakly_canonical(fs::absolute(paths.front()));
  const fs::path folder = fs::is_directory(first) ? first : first.parent_path();
  return {.name = (paths.size() == 1 ? first : folder).filename().string(), .folder = folder};
}

}  // namespace

bool names_traces(const fs::path& path) {
  constexpr std::size_t kSummaryBytes = 1 << 16;  // by which it has named its account
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) {
    const auto has = [&](const char* name) { return fs::exists(path / name, unreadable); };
    return !has("summary.json") && !has("metrics.jsonl") && std::ranges::any_of(json_files_in(path), names_traces);
  }
  if (!fs::exists(path, unreadable) || path.filename() == "summary.json") return false;
  if (!fs::is_regular_file(path, unreadable)) return true;
  std::string start;
  InputFile(path).read_into(start, kSummaryBytes);
  const auto has = [&](const char* key) { return start.find(key) != std::string::npos; };
  return has("\"traceEvents\"") || !(has("\"account\"") || (has("\"format\"") && has("\"ranks\"")));
}

RunRecord read_traced_run(const std::vector<fs::path>& paths) {
  auto [ranks, left_out] = read_job_files(paths);
  const std::optional<std::size_t> lost_steps = keep_common_steps(ranks);
  if (lost_steps > 0)
    left_out.push_back(fmt::format("Left out: {} that not every rank recorded.", counted(*lost_steps, "step")));
  if (!lost_steps) left_out.emplace_back("The ranks recorded different steps, so their collectives cannot be matched.");
  const std::vector<double> offsets = match_collectives(ranks);
  const RankSteps& first = ranks.front();

  RunRecord run = named_after(paths);
  RunProfile& profile = run.profile;
  TraceProfile job = describe_traces(ranks, offsets);
  job.left_out = std::move(left_out);
  profile.device = first.on_gpu ? DeviceKind::cuda : DeviceKind::cpu;
  profile.gradient_type = first.has_half_gradients ? DType::bf16 : DType::f32;
  profile.repeated_share = repeated_share(job);
  add_accounts(ranks, lost_steps.has_value(), profile);
  if (job.waits_are_known() && job.world_size > 1) add_buckets(first, profile);
  size_gradients(first, profile);
  add_step_times(ranks, run);
  if (!(run.step_ms() > 1e-6)) throw InputError(fmt::format("no time passes in the steps of {}", first.path.string()));
  for (int index = 0; index < std::ssize(ranks); ++index)
    add_to_timeline(ranks[index], index, offsets[index], run.timeline);

  const std::string& version = first.figures.recorder.version;
  run.setup = {.program = version.empty() ? "PyTorch" : "PyTorch " + version,
               .device = name_of(profile.device),
               .device_name = first.profile.machine.device,
               .ranks = job.world_size,
               .comm = job.backend,
               .buckets = profile.bucket_count()};
  for (const LayerProfile& layer : first.profile.layers) run.setup.parameters += layer.elements;
  profile.trace = std::make_shared<const TraceProfile>(std::move(job));
  run.diagnosis = diagnose_run(profile);
  return run;
}

}  // namespace lockstep::kineto

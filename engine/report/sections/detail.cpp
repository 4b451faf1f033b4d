// Tables of the time by layer and by bucket, of the work by rank, and of the start-up.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/io/units.hpp"
#include "engine/record/trace_profile.hpp"
#include "engine/record/whole_run.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

Table layer_table(const RunRecord& run) {
  const auto ranks = static_cast<double>(run.profile.ranks.size());
  std::vector<LayerProfile> layers;
  std::map<std::string, std::size_t> places;
  double longest = 0;
  for (const RankProfile& rank : timed_ranks(run)) {
    for (const LayerProfile& own : rank.layers) {
      const auto [place, is_new] = places.emplace(own.name, layers.size());
      if (is_new) layers.push_back({own.name});
      LayerProfile& layer = layers[place->second];
      layer.forward_ms += own.forward_ms / ranks;
      layer.backward_ms += own.backward_ms / ranks;
      longest = std::max({longest, layer.forward_ms, layer.backward_ms});
    }
  }
  Table table{.title = "By layer",
              .caption = ranks > 1 ? "Mean ms a step, over the ranks." : "Mean ms a step.",
              .headings = {"layer", "forward", "backward"}};
  for (const LayerProfile& layer : layers) {
    table.rows.push_back(
        {{layer.name, format_column(layer.forward_ms, longest), format_column(layer.backward_ms, longest)},
         {{layer.forward_ms, "forward"}, {layer.backward_ms, "backward"}}});
  }
  return table;
}

// Only for a run that did not store the whole of its time.
Table startup_table(const RunProfile& profile) {
  if (!profile.whole_run_ms.empty()) return {};
  const double total_ms = profile.total_startup_ms();
  Table table{.title = "Start-up",
              .caption = format_duration(total_ms) + " in all, before the first timed step.",
              .headings = {"part", "ms"}};
  for (const auto& [name, ms] : profile.startup_ms) {
    const auto* const part = std::ranges::find(kRunParts, name, &RunPartInfo::name);
    table.rows.push_back({{part != kRunParts.end() ? part->label : name, format_column(ms, total_ms)}, {{ms}}});
  }
  return table;
}

}  // namespace

Table work_table(const RunRecord& run) {
  Table table{.title = "Work by rank",
              .caption =
                  "The figures are for an average step. Longest is the longest sequence, and a token is one element of "
                  "a sequence. The bar shows tokens.",
              .headings = {"rank", "samples", "longest", "tokens"}};
  if (std::ranges::none_of(run.profile.ranks, [](const RankProfile& rank) { return rank.work.samples > 0; })) return {};
  const std::set<int> culprits = culprits_of(run);
  for (const RankProfile& rank : timed_ranks(run)) {
    const auto number = static_cast<int>(table.rows.size());
    table.rows.push_back({{run.rehearsed() ? "played" : std::to_string(number), format_quantity(rank.work.samples),
                           format_quantity(rank.work.longest), format_quantity(rank.work.tokens)},
                          {{rank.work.tokens}},
                          culprits.contains(number)});
  }
  return table;
}

Table bucket_table(const RunRecord& run) {
  if (run.profile.transfer_ms() <= 0) return {};
  double hidden_ms = 0;
  for (const RankProfile& rank : run.profile.ranks)
    hidden_ms += rank.hidden_exchange_ms / static_cast<double>(run.profile.ranks.size());
  Table table{
      .title = run.rehearsed() ? "By bucket (modelled)" : "By bucket",
      .caption = fmt::format("The time to sum each group of gradients over the ranks, in the order that backward "
                             "finishes them. Of that, {} a step ran beside backward, and the step waited for {}.",
                             format_duration(hidden_ms), format_duration(run.mean_account()[Part::exchange])),
      .headings = {"bucket", "size", "ms", "GB/s"}};
  if (run.contention_ms() > 0)
    table.caption += fmt::format(" Running beside it slowed backward by {}.", format_duration(run.contention_ms()));
  const double longest = std::ranges::max(run.profile.buckets, {}, &BucketProfile::transfer_ms).transfer_ms;
  for (Index first = 0; const auto& [bytes, ms, count] : run.profile.buckets) {
    const std::string label = count == 1 ? fmt::to_string(first) : fmt::format("{} to {}", first, first + count - 1);
    table.rows.push_back({{label, format_bytes(bytes), format_column(ms, longest), format_number(bytes / ms / 1e6)},
                          {{ms, "exchange"}}});
    first += count;
  }
  return table;
}

Table kernel_table(const RunRecord& run) {
  constexpr std::size_t kMostKernels = 12;
  Table table{.title = fmt::format("Rank {}'s longest kernels", run.profile.number_of_rank(0)),
              .headings = {"kernel", "phase", "launches", "time"},
              .columns_of_words = 2};
  for (const auto& [name, phase, launches, ms] : run.profile.ranks.front().replay.kernels) {
    if (table.rows.size() == kMostKernels) break;
    table.rows.push_back({{fmt::format("{:.70}", name), phase, fmt::format("{:.3g}", launches), format_ms(ms)}});
  }
  return table;
}

Table trace_table(const RunRecord& run) {
  if (!run.profile.trace || !run.on_gpu()) return {};
  Table table{.title = "Idle time and overlap",
              .caption =
                  "Idle is the share of the whole trace in which the GPU ran nothing. Overlap is the share of "
                  "NCCL's time in which it computed too. Collectives are ms a step, waits included.",
              .headings = {"rank", "idle", "overlap", "collectives"}};
  const auto percent = [](std::optional<double> share) { return share ? fmt::format("{:.1f}%", *share) : "-"; };
  const std::set<int> culprits = culprits_of(run);
  for (const TracedRank& rank : run.profile.trace->ranks) {
    const auto index = static_cast<int>(table.rows.size());
    table.rows.push_back({{std::to_string(run.profile.number_of_rank(index)), percent(rank.idle_percent),
                           percent(rank.overlap_percent), format_number(rank.collective_ms)},
                          {{rank.collective_ms, "exchange"}},
                          culprits.contains(index)});
  }
  return table;
}

std::string detail_html(const RunRecord& run) {
  if (run.profile.trace) {
    return element("div", table_html(trace_table(run)) + table_html(bucket_table(run)), "cards") +
           element("div", table_html(kernel_table(run)), "card");
  }
  return element("div",
                 table_html(layer_table(run)) + table_html(bucket_table(run)) + table_html(work_table(run)) +
                     table_html(startup_table(run.profile)),
                 "cards");
}

}  // namespace lockstep::report

#include "engine/report/detail.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/report/table.hpp"
#include "engine/report/text.hpp"

namespace lockstep::report {
namespace {

Table layer_table(const Run& run) {
  struct Layer {
    std::string name;
    double forward_ms = 0;
    double backward_ms = 0;
  };
  const std::vector<Field> accounts = run.accounts();
  const auto ranks = static_cast<double>(accounts.size());
  std::vector<Layer> layers;
  std::map<std::string, std::size_t> places;
  double longest = 0;
  for (const Field account : accounts) {
    for (const Field entry : account["layers"].items()) {
      const auto [place, is_new] = places.emplace(entry["name"].text(), layers.size());
      if (is_new) layers.push_back({place->first});
      Layer& layer = layers[place->second];
      layer.forward_ms += entry["forward_ms"].amount() / ranks;
      layer.backward_ms += entry["backward_ms"].amount() / ranks;
      longest = std::max({longest, layer.forward_ms, layer.backward_ms});
    }
  }
  Table table{.title = "By layer",
              .caption = ranks > 1 ? "Mean ms a step, over the ranks." : "Mean ms a step.",
              .headings = {"layer", "forward", "backward"}};
  for (const Layer& layer : layers) {
    table.rows.push_back(
        {{layer.name, format_column(layer.forward_ms, longest), format_column(layer.backward_ms, longest)},
         {{layer.forward_ms, "forward"}, {layer.backward_ms, "backward"}}});
  }
  return table;
}

Table bucket_table(const Run& run) {
  Table table{.title = run.rehearsed() ? "By bucket (modelled)" : "By bucket",
              .headings = {"bucket", "size", "ms", "GB/s"}};
  const std::vector<Field> buckets = run.summary["bucket_detail"].items();
  double longest = 0;
  for (const Field bucket : buckets) longest = std::max(longest, bucket["transfer_ms"].amount());
  if (longest == 0) return table;  // nothing was exchanged
  for (const Field bucket : buckets) {
    const double bytes = bucket["bytes"].number();
    const double ms = bucket["transfer_ms"].number();
    table.rows.push_back({{std::to_string(table.rows.size()), format_bytes(bytes), format_column(ms, longest),
                           format_number(bytes / ms / 1e6)},
                          {{bucket["transfer_ms"].amount(), "exchange"}}});
  }
  table.caption = "Transfer a step, hidden or not, in the order that backward fills them.";
  const std::vector<Field> accounts = run.accounts();
  double hidden_ms = 0;
  for (const Field account : accounts)
    hidden_ms += account["hidden_exchange_ms"].number() / static_cast<double>(accounts.size());
  if (known(hidden_ms) && !accounts.empty()) {
    table.caption += fmt::format(" Backward hid {}, and {} was exposed.", format_duration(hidden_ms),
                                 format_duration(run.mean_part_ms(kParts.at(find_part("exchange")))));
  }
  return table;
}

Table work_table(const Run& run) {
  Table table{.title = "Work by rank",
              .caption = "Means a step. The bar is tokens; longest is the longest sequence.",
              .headings = {"rank", "samples", "longest", "tokens"}};
  const std::set<int> culprits = run.culprits();
  int rank = 0;
  for (const Field account : run.accounts()) {
    if (const Field work = account["work"]) {
      table.rows.push_back(
          {{run.rehearsed() ? "played" : std::to_string(rank), format_quantity(work["samples"].number()),
            format_quantity(work["longest"].number()), format_quantity(work["tokens"].number())},
           {{work["tokens"].amount()}},
           culprits.contains(rank)});
    }
    ++rank;
  }
  return table;
}

Table startup_table(const Run& run) {
  const std::map<std::string, std::string> labels{{"mpi", "starting MPI"},           {"data", "reading data"},
                                                  {"context", "opening the device"}, {"connect", "connecting ranks"},
                                                  {"model", "building the model"},   {"warmup", "warm-up steps"}};
  const Field startup = run.summary["startup"];
  Table table{.title = "Start-up",
              .caption = format_duration(startup["total_ms"].number()) + " in all, before the first timed step.",
              .headings = {"part", "ms"}};
  for (const auto& [name, ms] : startup["parts"].members()) {
    table.rows.push_back(
        {{labels.contains(name) ? labels.at(name) : name, format_column(ms.number(), startup["total_ms"].number())},
         {{ms.amount()}}});
  }
  return table;
}

}  // namespace

std::string detail_html(const Run& run) {
  return element("div",
                 table_html(layer_table(run)) + table_html(bucket_table(run)) + table_html(work_table(run)) +
                     table_html(startup_table(run)),
                 "cards");
}

}  // namespace lockstep::report

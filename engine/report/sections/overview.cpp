// What a run was, and its headline figures.
#include <fmt/format.h>

#include "engine/io/units.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

std::string tile(const std::string& label, const std::string& figure, const std::string& remark) {
  return element("div", element("span", label) + element("b", figure) + element("span", escape(remark)));
}

std::string format_rate(double rate) {
  return rate >= 1e9   ? format_number(rate / 1e9) + " G"
         : rate >= 1e6 ? format_number(rate / 1e6) + " M"
                       : format_number(rate);
}

std::string describe_link(const Link& link) {
  const std::string figures =
      fmt::format("{} GB/s, {} µs a hop", format_quantity(link.gb_per_s), format_quantity(link.latency_us));
  return link.name.empty() || link.name.find("B/s") != std::string::npos ? figures : link.name + " (" + figures + ")";
}

Table machine_table(const RunRecord& run) {
  Table table{.caption = "GHz is the measured speed of the rank's thread.",
              .headings = {"rank", "host", "device", "CPU", "GHz", "cores", "threads"},
              .columns_of_words = 4};
  const std::set<int> culprits = culprits_of(run);
  for (int rank = 0; rank < std::ssize(run.profile.ranks); ++rank) {
    const MachineProfile& machine = run.profile.ranks[rank].machine;
    if (machine.host.empty() || run.profile.trace) continue;
    table.rows.push_back(
        {.cells = {std::to_string(rank), machine.host, machine.device, machine.cpu, format_number(machine.host_ghz),
                   std::to_string(machine.cores), std::to_string(machine.threads)},
         .blamed = culprits.contains(rank)});
  }
  return table;
}

}  // namespace

std::string verdict_of(const RunRecord& run) {
  if (!run.diagnosis.verdict.empty()) return run.diagnosis.verdict;
  if (!run.timed()) return "No step was timed.";
  const double step_ms = run.mean_account().step_ms;
  if (!run.diagnosis.findings.empty()) {
    const Finding& first = run.diagnosis.findings.front();
    return fmt::format("A step takes {}, and the chief finding is {}.", format_duration(step_ms), first.cause);
  }
  return fmt::format("A step takes {}, and {} of it is compute.", format_duration(step_ms),
                     format_share(useful_ms(run), step_ms));
}

std::string rehearsal_banner(const RunRecord& run) {
  if (!run.rehearsed()) return "";
  return element("p",
                 fmt::format("<b>Rehearsed, not measured.</b> One process played the busiest of {} ranks. It really "
                             "computed that rank's share of each batch, and waited as long as a modelled link would "
                             "take: {}. What is hatched comes from that model.",
                             format_quantity(run.setup.ranks), escape(describe_link(*run.link()))),
                 "banner");
}

std::string headline_figures(const RunRecord& run) {
  const TrainingResult& result = run.result;
  const std::string how = run.rehearsed() ? ", rehearsed" : "";
  std::string tiles;
  if (run.timed()) {
    const double step_ms = run.mean_account().step_ms;
    tiles =
        tile("Mean step" + how, format_duration(step_ms), "95% of steps under " + format_duration(result.step_ms.p95)) +
        tile("Useful compute", format_share(useful_ms(run), step_ms), format_duration(useful_ms(run)) + " a step") +
        (run.profile.trace
             ? tile("Traced", count_of(result.steps, "step"),
                    fmt::format("on {} of {}", run.profile.ranks.size(), count_of(run.setup.ranks, "rank")))
             : tile("Tokens/s" + how, format_rate(result.tokens_per_second),
                    "on " + count_of(run.setup.ranks, "rank")));
  }
  if (result.final_loss)
    tiles += tile("Final loss" + how, format_number(*result.final_loss), "at step " + format_quantity(result.steps));
  if (const std::optional<Validation>& validation = result.validation) {
    const std::string sample = fmt::format("on {} held out", format_quantity(validation->count));
    if (validation->accuracy) tiles += tile("Accuracy", format_number(100 * *validation->accuracy) + "%", sample);
    if (validation->rmse) tiles += tile("RMSE", format_number(*validation->rmse), sample);
  }
  if (result.memory.peak_mib > 0) {
    tiles += tile("Peak memory", format_quantity(result.memory.peak_mib) + " MiB",
                  format_quantity(result.memory.reserved_mib) + " MiB reserved");
  }
  return element("div", tiles, "tiles");
}

std::string setup_html(const RunRecord& run) {
  const RunSetup& setup = run.setup;
  const TrainingResult& result = run.result;
  const bool traced = run.profile.trace != nullptr;
  const std::vector<std::pair<const char*, std::string>> settings{
      {"Device", setup.device_name.empty() ? setup.device : setup.device_name},
      {"Ranks", format_quantity(setup.ranks) + (run.rehearsed() ? ", played by one" : "")},
      {"Batch", run.profile.batch > 0 ? format_quantity(run.profile.batch) + " over all ranks" : ""},
      {"Steps", format_quantity(result.steps) +
                    (traced ? "" : ", " + format_quantity(result.warmup_steps) + " of them warm-up")},
      {"Median step", format_quantity(result.step_ms.median) + " ms"},
      {"Parameters", traced && setup.parameters == 0 ? "" : format_quantity(setup.parameters)},
      {"Precision", setup.precision},
      {"Kernel", joined({setup.kernel_name(), setup.lstm_kernel_reason.value_or("")}, ": ")},
      {"Exchange", joined({setup.comm, traced && setup.buckets == 0 ? "" : count_of(setup.buckets, "bucket")}, ", ")},
      {"Modelled link", run.rehearsed() ? describe_link(*run.link()) : ""},
      {"Driver allocations",
       traced ? "" : format_quantity(result.memory.driver_allocations_after_warmup) + " after warm-up"},
      {"Lockstep", setup.version}};
  std::string list;
  for (const auto& [term, text] : settings) {
    if (!text.empty()) list += element("div", element("dt", term) + element("dd", escape(text)));
  }
  return element("div",
                 element("dl", list, "settings") + element("pre", escape(shell_line(setup.arguments))) +
                     table_html(machine_table(run)),
                 "card");
}

std::string runs_table(const std::vector<RunRecord>& runs) {
  Table table{.headings = {"run", "chief finding", "ranks", "batch", "step", "tokens/s", "useful"},
              .columns_of_words = 2};
  for (const RunRecord& run : runs) {
    const Diagnosis& diagnosis = run.diagnosis;
    const double step_ms = run.mean_account().step_ms;
    table.rows.push_back(
        {{run.name + run.suffix(),
          diagnosis.findings.empty() ? (diagnosis.verdict.empty() ? kDash : "none") : diagnosis.findings.front().cause,
          format_quantity(run.setup.ranks), run.profile.batch > 0 ? format_quantity(run.profile.batch) : kDash,
          run.timed() ? format_duration(step_ms) : kDash,
          run.profile.trace ? kDash : format_rate(run.result.tokens_per_second),
          run.timed() ? format_share(useful_ms(run), step_ms) : kDash}});
  }
  return element("div", table_html(table), "card");
}

}  // namespace lockstep::report

#include "engine/report/overview.hpp"

#include <fmt/format.h>

#include "engine/report/findings.hpp"
#include "engine/report/table.hpp"
#include "engine/report/text.hpp"

namespace lockstep::report {
namespace {

std::string tile(const std::string& label, double value, const std::string& shown, const std::string& remark) {
  if (!known(value)) return "";
  return element("div", element("span", label) + element("b", shown) + element("span", escape(remark)));
}

// `before` and `after` stand round the number, if there is one.
std::string phrase(const std::string& before, Field number, const std::string& after) {
  return known(number.number()) ? before + format_quantity(number.number()) + after : "";
}

std::string format_rate(double rate) {
  return rate >= 1e9   ? format_number(rate / 1e9) + " G"
         : rate >= 1e6 ? format_number(rate / 1e6) + " M"
                       : format_number(rate);
}

std::string describe_link(Field link) {
  const std::string figures =
      joined({phrase("", link["gb_per_s"], " GB/s"), phrase("", link["latency_us"], " µs a hop")}, ", ");
  const std::string name = link["name"].text();
  return name.empty() || name.find("B/s") != std::string::npos ? figures : name + " (" + figures + ")";
}

Table machine_table(const Run& run) {
  Table table{.caption = "GHz is what the rank's thread was measured to get.",
              .headings = {"rank", "host", "device", "CPU", "GHz", "cores", "threads"},
              .columns_of_words = 4};
  const std::set<int> culprits = run.culprits();
  int rank = 0;
  for (const Field account : run.summary["account"].items()) {
    if (const Field machine = account["machine"]) {
      table.rows.push_back(
          {.cells = {std::to_string(rank), machine["host"].text(), machine["device"].text(), machine["cpu"].text(),
                     format_number(machine["host_ghz"].number()), machine["cores"].text(), machine["threads"].text()},
           .blamed = culprits.contains(rank)});
    }
    ++rank;
  }
  return table;
}

}  // namespace

std::string verdict_of(const Run& run) {
  const double step_ms = run.mean_step_ms();
  if (!known(step_ms)) return run.summary["verdict"].text("No step was timed.");
  return run.summary["verdict"].text(fmt::format("A step takes {}, and {} of it is compute.", format_duration(step_ms),
                                                 format_share(run.useful_ms(), step_ms)));
}

std::string rehearsal_banner(const Run& run) {
  if (!run.rehearsed()) return "";
  const std::string link = describe_link(run.summary["link"]);
  return element(
      "p",
      fmt::format("<b>Rehearsed, not measured.</b> One process played the busiest of {} ranks. Its compute is real; "
                  "the link is modelled{}. What is hatched comes from that model.",
                  format_quantity(run.summary["ranks"].number()), link.empty() ? "" : ": " + escape(link)),
      "banner");
}

std::string headline_figures(const Run& run) {
  const Field summary = run.summary;
  const Field validation = summary["validation"];
  const std::string how = run.rehearsed() ? ", rehearsed" : "";
  std::string tiles;
  if (const double step_ms = run.mean_step_ms(); known(step_ms)) {
    const double rate = summary["tokens_per_second"].number();
    const double p95 = summary["step_ms"]["p95"].number();
    tiles = tile("Mean step" + how, step_ms, format_duration(step_ms),
                 known(p95) ? "95% within " + format_duration(p95) : "") +
            tile("Useful compute", step_ms, format_share(run.useful_ms(), step_ms),
                 format_duration(run.useful_ms()) + " a step") +
            tile("Tokens/s" + how, rate, format_rate(rate),
                 phrase("on ", summary["ranks"], summary["ranks"].number() == 1 ? " rank" : " ranks"));
  }
  const double loss = summary["final_loss"].number();
  const double accuracy = validation["accuracy"].number();
  const double rmse = validation["rmse"].number();
  const double peak_bytes = summary["memory"]["peak_mib"].number() * (1 << 20);
  const double reserved_bytes = summary["memory"]["reserved_mib"].number() * (1 << 20);
  const std::string sample = phrase("on ", validation["count"], " held out");
  tiles += tile("Final loss" + how, loss, format_number(loss), phrase("at step ", summary["steps"], "")) +
           tile("Accuracy", accuracy, format_number(100 * accuracy) + "%", sample) +
           tile("RMSE", rmse, format_number(rmse), sample) +
           tile("Peak memory", peak_bytes, format_bytes(peak_bytes),
                known(reserved_bytes) ? format_bytes(reserved_bytes) + " reserved" : "");
  return element("div", tiles, "tiles");
}

std::string setup_html(const Run& run) {
  const Field summary = run.summary;
  const std::string kernel = summary["kernel"].text(summary["lstm_kernel"].text());
  const std::vector<std::pair<const char*, std::string>> settings{
      {"Device", summary["device_name"].text(summary["device"].text())},
      {"Ranks", phrase("", summary["ranks"], run.rehearsed() ? ", played by one" : "")},
      {"Batch", phrase("", summary["batch"], " over all ranks")},
      {"Steps",
       joined({phrase("", summary["steps"], ""), phrase("", summary["warmup_steps"], " of them warm-up")}, ", ")},
      {"Median step", phrase("", summary["step_ms"]["median"], " ms")},
      {"Parameters", phrase("", summary["parameters"], "")},
      {"Precision", summary["precision"].text()},
      {"Kernel", joined({kernel, summary["lstm_kernel_reason"].text()}, ": ")},
      {"Exchange", joined({summary["comm"].text(),
                           phrase("", summary["buckets"], summary["buckets"].number() == 1 ? " bucket" : " buckets")},
                          ", ")},
      {run.rehearsed() ? "Modelled link" : "Link", describe_link(summary["link"])},
      {"Driver allocations", phrase("", summary["memory"]["driver_allocations_after_warmup"], " after warm-up")},
      {"Lockstep", summary["version"].text()}};
  std::string list;
  for (const auto& [term, text] : settings) {
    if (!text.empty()) list += element("div", element("dt", term) + element("dd", escape(text)));
  }
  return element("div",
                 element("dl", list, "settings") + element("pre", escape(command_line(summary["arguments"]))) +
                     table_html(machine_table(run)),
                 "card");
}

std::string runs_table(const std::vector<Run>& runs) {
  Table table{.headings = {"run", "chief finding", "ranks", "batch", "step", "tokens/s", "useful"},
              .columns_of_words = 2};
  for (const Run& run : runs) {
    const Field summary = run.summary;
    const std::vector<Field> findings = summary["findings"].items();
    table.rows.push_back({{run.name + (run.rehearsed() ? " (rehearsed)" : ""),
                           findings.empty() ? (summary["verdict"] ? "none" : "–") : findings.front()["cause"].text(),
                           format_quantity(summary["ranks"].number()), format_quantity(summary["batch"].number()),
                           format_duration(run.mean_step_ms()), format_rate(summary["tokens_per_second"].number()),
                           format_share(run.useful_ms(), run.mean_step_ms())}});
  }
  return element("div", table_html(table), "card");
}

}  // namespace lockstep::report

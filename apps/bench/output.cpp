#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "apps/bench/bench.hpp"
#include "engine/io/json.hpp"

namespace lockstep::bench {
namespace {

constexpr int kFormat = 1;

std::string libraries_of(const Platform& platform) {
  const Transport* transport = platform.transport();
  return platform.device().info().libraries + (transport != nullptr ? ", " + transport->library() : "");
}

// Three figures at least, and never an exponent.
std::string figure(double value) {
  return fmt::format("{:.{}f}", value, value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3);
}

std::string rate_of(const Row& row) {
  if (row.tflops) return figure(*row.tflops) + " TFLOP/s";
  if (row.bus_gb_per_s)
    return fmt::format("   {} GB/s   bus {} GB/s", figure(*row.gb_per_s), figure(*row.bus_gb_per_s));
  return row.gb_per_s ? figure(*row.gb_per_s) + " GB/s   " : "";
}

std::string table_line(const std::vector<std::string>& cells) {
  std::string line = fmt::format("  {:<23}{:>10}{:>8}{:>15}{:>9}{:>9}{:>12}{:>9}", cells[0], cells[1], cells[2],
                                 cells[3], cells[4], cells[5], cells[6], cells[7]);
  line.erase(line.find_last_not_of(' ') + 1);
  return line + "\n";
}

Json row_json(const Row& row) {
  Json json{{"name", row.name}, {"version", row.version}, {"stage", row.stage}, {"shape", row.shape}};
  if (!row.skipped.empty()) {
    json["skipped"] = row.skipped;
    return json;
  }
  json.update({{"median_us", row.timing.median_us},
               {"p10_us", row.timing.p10_us},
               {"p90_us", row.timing.p90_us},
               {"repeats", row.timing.repeats}});
  for (const auto& [key, value] : {std::pair{"tflops", row.tflops},
                                   {"gb_per_s", row.gb_per_s},
                                   {"bus_gb_per_s", row.bus_gb_per_s},
                                   {"share_of_ceiling", row.share_of_ceiling},
                                   {"us_per_time_step", row.us_per_time_step},
                                   {"speedup_over_library", row.speedup_over_library},
                                   {"error", row.error}}) {
    if (value) json[key] = *value;
  }
  return json;
}

}  // namespace

std::string text_heading(const Platform& platform, const std::optional<Ceilings>& ceilings) {
  std::string text =
      fmt::format("{}, {}; {}\n", platform.device().info().name, name_of(platform.precision()), libraries_of(platform));
  if (ceilings) {
    text += fmt::format("Ceilings measured here: {} TFLOP/s in a large product, {} GB/s in a large copy\n",
                        figure(ceilings->tflops), figure(ceilings->gb_per_s));
  }
  for (const std::string& note : platform.notes()) text += note + "\n";
  return text + "\n" + table_line({"", "median us", "spread", "rate   ", "ceiling", "us/step", "vs library", "error"});
}

std::string text_rows(const std::vector<Row>& rows) {
  const Row& first = rows.front();
  std::string text = fmt::format("{}{}{}\n", first.name, first.shape.empty() ? "" : ": ", first.shape);
  for (const Row& row : rows) {
    const std::string label = row.version + (row.version.empty() || row.stage.empty() ? "" : " ") + row.stage;
    if (!row.skipped.empty()) {
      text += fmt::format("  {:<23} skipped: {}\n", label, row.skipped);
      continue;
    }
    const Timing& timing = row.timing;
    text += table_line({label, figure(timing.median_us),
                        fmt::format("{:.0f}%", 100 * (timing.p90_us - timing.p10_us) / timing.median_us), rate_of(row),
                        row.share_of_ceiling ? fmt::format("{:.0f}%", 100 * *row.share_of_ceiling) : "",
                        row.us_per_time_step ? figure(*row.us_per_time_step) : "",
                        row.speedup_over_library ? figure(*row.speedup_over_library) + "x" : "",
                        row.error ? fmt::format("{:.0e}", *row.error) : ""});
  }
  return text;
}

std::string json_report(const Platform& platform, const std::optional<Ceilings>& ceilings,
                        const std::vector<Row>& rows) {
  return json_text(
      {{"format", kFormat},
       {"device", name_of(platform.device().info().kind)},
       {"device_name", platform.device().info().name},
       {"ranks", platform.world().size()},
       {"precision", name_of(platform.precision())},
       {"libraries", libraries_of(platform)},
       {"ceilings", ceilings ? Json{{"tflops", ceilings->tflops}, {"gb_per_s", ceilings->gb_per_s}} : Json()},
       {"notes", platform.notes()},
       {"results", json_list(rows, row_json)}});
}

std::string listing(const Selection& selection, bool json) {
  Json entries = Json::array();
  std::string text;
  const auto add = [&](const std::string& name, const std::string& summary, std::vector<std::string> versions) {
    std::erase(versions, "");
    entries.push_back({{"name", name}, {"summary", summary}, {"versions", versions}});
    text += fmt::format("{:<15}{}{}\n", name, summary,
                        versions.empty() ? "" : fmt::format(" ({})", fmt::join(versions, ", ")));
  };
  for (const cases::Operation& each : selection.operations) add(each.name, each.summary, each.versions);
  for (const SystemBenchmark& each : selection.system) add(each.name, each.summary, {});
  return json ? json_text({{"format", kFormat}, {"benchmarks", entries}}) : text;
}

}  // namespace lockstep::bench

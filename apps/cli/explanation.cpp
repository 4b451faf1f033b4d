#include "apps/cli/explanation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "engine/io/units.hpp"
#include "engine/record/account.hpp"

namespace lockstep {
namespace {

std::string account_table(const Json& summary) {
  const Json& account = summary.at("account");
  const double step_ms = account.at(0).at("step_ms");
  const double scale = step_ms < 0.1 ? 1e3 : 1;
  const int decimals = step_ms * scale < 10 ? 3 : step_ms < 1000 ? 2 : 1;
  std::string text = fmt::format("\nWhere a step went, in mean {}:\nrank      step", scale == 1 ? "ms" : "us");
  for (const char* name : kPartNames) text += fmt::format(" {:>9}", name);
  for (const Json& rank : account) {
    text += fmt::format("\n{:>4} {:>9.{}f}", rank.at("rank").get<int>(), scale * rank.at("step_ms").get<double>(),
                        decimals);
    for (const char* name : kPartNames)
      text += fmt::format(" {:>9.{}f}", scale * rank.at("parts").at(name).get<double>(), decimals);
  }
  text += "\n";
  if (const double hidden_ms = account.at(0).value("hidden_exchange_ms", 0.0); hidden_ms > step_ms / 100) {
    text += fmt::format("A further {} of exchange was hidden behind backward.\n", format_ms(hidden_ms));
  }
  return text;
}

std::string kernel_table(const Json& rank) {
  constexpr std::size_t kMostListed = 12;
  const Json kernels = rank.value("kernels", Json::array());
  if (kernels.empty()) return "";
  std::string text = "\nRank 0's longest kernels, replayed under CUPTI:\n      time  launches  phase      kernel\n";
  for (std::size_t i = 0; i < std::min(kernels.size(), kMostListed); ++i) {
    const Json& kernel = kernels[i];
    text +=
        fmt::format("{:>10} {:>9.3g}  {:<10} {:.70}\n", format_ms(kernel.at("ms")), kernel.at("launches").get<double>(),
                    kernel.at("phase").get<std::string>(), kernel.at("name").get<std::string>());
  }
  return text;
}

std::string detail_tables(const Json& summary) {
  const Json& rank = summary.at("account").at(0);
  std::string text;
  for (const Json& layer : rank.value("layers", Json::array())) {
    if (layer.at("forward_ms") == 0) continue;
    if (text.empty()) text = "\nRank 0 by layer:\nlayer               forward    backward\n";
    text += fmt::format("{:<15} {:>11} {:>11}\n", layer.at("name").get<std::string>(),
                        format_ms(layer.at("forward_ms")), format_ms(layer.at("backward_ms")));
  }
  int first = 0;
  for (const Json& bucket : summary.value("bucket_detail", Json::array())) {
    if (first == 0) text += "\nBy bucket, without the wait for peers:\nbucket                 size    transfer\n";
    const int count = bucket.value("count", 1);
    text += fmt::format("{:<15} {:>11} {:>11}\n",
                        count == 1 ? fmt::to_string(first) : fmt::format("{} to {}", first, first + count - 1),
                        format_bytes(bucket.at("bytes")), format_ms(bucket.at("transfer_ms")));
    first += count;
  }
  return text + kernel_table(rank);
}

std::string startup_line(const Json& summary) {
  if (!summary.contains("startup")) return "";
  std::vector<std::string> items;
  for (const auto& [name, ms] : summary.at("startup").at("parts").items())
    items.push_back(fmt::format("{} {:.2f}", name, ms.get<double>() / 1e3));
  return fmt::format("Start-up, apart from the steps: {:.2f} s ({})\n",
                     summary.at("startup").at("total_ms").get<double>() / 1e3, fmt::join(items, ", "));
}

// A line is not broken between a number and its unit.
bool is_unit(const std::string& word) {
  const std::string bare = word.substr(0, word.find_first_of(".,;:)"));
  return bare == "us" || bare == "ms" || bare == "s" || bare == "kB" || bare == "MB" || bare == "GB" || bare == "GHz";
}

std::string finding_text(const Json& finding, std::size_t number, double step_ms) {
  const double cost_ms = finding.at("ms_per_step");
  const std::string cost =
      finding.at("cause") == "startup-dominated" ? "" : fmt::format(", {} of the step", format_share(cost_ms, step_ms));
  std::string text = "\n" + labelled(fmt::format("{}. ", number),
                                     fmt::format("{} [{}]: {} a step{}", finding.value("title", ""),
                                                 finding.at("cause").get<std::string>(), format_ms(cost_ms), cost));
  text += labelled("   Evidence  ", finding.at("evidence")) + labelled("   Advice    ", finding.at("advice"));
  std::vector<std::string> words = finding.at("flags");
  if (const std::vector<std::string> launcher = finding.value("launcher_flags", Json::array()); !launcher.empty()) {
    words.push_back(fmt::format("{}mpirun {}", words.empty() ? "" : "and ", fmt::join(launcher, " ")));
  }
  if (!words.empty()) text += fmt::format("   Try       {}\n", fmt::join(words, " "));
  if (const Json& predicted = finding.at("predicted_step_ms"); !predicted.is_null()) {
    text += fmt::format("   Predicted {} a step, from {}\n", format_ms(predicted), format_ms(step_ms));
  }
  return text;
}

}  // namespace

std::string explanation(const Json& summary, const ExplanationOptions& options) {
  std::string text = account_table(summary) + startup_line(summary);
  text += options.detail ? detail_tables(summary) : "";
  text +=
      "\n" + labelled("", summary.value("verdict", "This run was stored without a diagnosis; run it again for one."));
  for (std::size_t number = 0; const Json& finding : summary.at("findings"))
    text += finding_text(finding, ++number, summary.at("step_ms").at("mean"));
  const Json notes = summary.value("notes", Json::array());
  for (std::size_t i = options.first_note; i < notes.size(); ++i)
    text += (i == options.first_note ? "\n" : "") + labelled("Note  ", notes[i]);
  return text;
}

std::string labelled(const std::string& label, const std::string& text) {
  constexpr std::size_t kWidth = 109;  // of the account's table
  std::string lines = label;
  std::size_t column = label.size();
  std::istringstream words(text);
  for (std::string word; words >> word; column += word.size()) {
    if (column > label.size() && column + 1 + word.size() > kWidth && !is_unit(word)) {
      lines += "\n" + std::string(label.size(), ' ');
      column = label.size();
    } else if (column > label.size()) {
      lines += ' ';
      ++column;
    }
    lines += word;
  }
  return lines + "\n";
}

}  // namespace lockstep

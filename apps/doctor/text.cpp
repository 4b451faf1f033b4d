#include "apps/doctor/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "apps/cli/spelling.hpp"
#include "engine/report/drawing/text.hpp"

namespace lockstep::doctor {
namespace {

constexpr std::size_t kLineWidth = 110;
constexpr std::size_t kIndent = 11;

std::string label_of(const Check& check, int ranks) {
  if (check.ranks.empty() || static_cast<int>(check.ranks.size()) == ranks) return check.name;
  return fmt::format("{}, rank{} {}", check.name, check.ranks.size() == 1 ? "" : "s", format_ranges(check.ranks));
}

}  // namespace

std::string wrapped(const std::string& paragraph, std::size_t indent) {
  if (paragraph.empty()) return "";
  std::string text;
  for (const std::string& line : report::wrap_lines(paragraph, kLineWidth - indent))
    text += std::string(indent, ' ') + line + "\n";
  return text;
}

std::string text_report(std::vector<Check> checks, int ranks) {
  // Settings become flags first, since that changes the widths of the columns.
  for (Check& check : checks) {
    check.measured = spell_settings(check.measured);
    check.remedy = spell_settings(check.remedy);
  }
  constexpr std::array kMarks{"ok", "note", "PROBLEM", "unknown"};
  std::size_t name_width = 0;
  std::size_t measured_width = 8;
  for (const Check& check : checks) {
    name_width = std::max(name_width, label_of(check, ranks).size());
    if (!check.normal.empty())
      measured_width = std::max(measured_width, std::min<std::size_t>(check.measured.size(), 40));
  }
  const auto row = [&](const char* mark, const std::string& name, const std::string& measured,
                       const std::string& normal) {
    const std::string line =
        fmt::format("  {:<9}{:<{}}  {:<{}}  {}", mark, name, name_width, measured, measured_width, normal);
    return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text = row("", "", "Measured", "Normal");
  const std::string* topic = nullptr;
  for (const Check& check : checks) {
    if (topic == nullptr || *topic != check.topic)
      text += fmt::format("{}{}\n", topic == nullptr ? "" : "\n", check.topic);
    topic = &check.topic;
    text +=
        row(kMarks.at(static_cast<std::size_t>(check.status)), label_of(check, ranks), check.measured, check.normal) +
        wrapped(check.remedy, kIndent);
  }
  return fmt::format("{}\n{}\n", text, verdict_of(checks));
}

}  // namespace lockstep::doctor

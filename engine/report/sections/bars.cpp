// The account, as a stacked bar for each rank and as a table.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/io/units.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

constexpr int kMostBars = 128;
constexpr double kLabelHeight = 14;

double length_of(const Account& account) {
  return std::max(std::accumulate(account.parts.begin(), account.parts.end(), 0.0), account.step_ms);
}

double thickness_for(std::size_t bars) { return bars <= 4 ? 36 : bars <= 16 ? 22 : bars <= 32 ? 13 : 6; }

class BarStack {
 public:
  BarStack(Figure& figure, const Axis& axis, std::size_t bars)
      : figure_(figure), axis_(axis), thickness_(thickness_for(bars)) {}

  void add(const RunRecord& run, const std::set<int>& ranks) {
    const std::set<int> culprits = culprits_of(run);
    const double pitch = thickness_ + (thickness_ > 20 ? 8 : 1);
    // Thin bars cannot all have a label. The culprits get theirs first.
    const int stride = pitch >= kLabelHeight ? 1 : 8;
    std::vector<int> blamed_rows;
    for (const int rank : culprits) {
      if (ranks.contains(rank)) blamed_rows.push_back(static_cast<int>(std::distance(ranks.begin(), ranks.find(rank))));
    }
    for (int row = 0; const int rank : ranks) {
      const bool blamed = culprits.contains(rank);
      const bool crowded =
          std::ranges::any_of(blamed_rows, [&](int other) { return std::abs(other - row) * pitch < kLabelHeight; });
      const std::string name = run.rehearsed() ? "played" : fmt::format("rank {}", run.profile.number_of_rank(rank));
      const Account& account = run.profile.ranks[rank].account;
      draw_bar(account, run.rehearsed() ? "the rank played" : name, run.rehearsed());
      if (blamed || (row % stride == 0 && !crowded)) {
        const double middle = figure_.height + thickness_ / 2;
        figure_.text(0, middle, name, blamed ? "end blamed" : "end", -8);
        figure_.text(axis_.percent(length_of(account)), middle, format_duration(account.step_ms), "strong", 6);
      }
      figure_.height += pitch;
      ++row;
    }
  }

  void add_legend() {
    for (const PartLook& look : kParts) {
      if (visible_.contains(look.part)) figure_.legend.push_back(colour_key(look.label, colour_of(look.part)));
    }
    if (hatched_) figure_.legend.push_back(colour_key("modelled", "exchange", true));
  }

 private:
  void draw_bar(const Account& account, const std::string& name, bool rehearsed) {
    Box box{.y = figure_.height, .height = thickness_};
    for (const auto& [part, label, meaning] : kParts) {
      const double ms = account[part];
      box.x += box.width;
      box.width = axis_.percent(ms);
      if (box.width < 0.05) continue;
      visible_.insert(part);
      const bool modelled = rehearsed && part == Part::exchange;
      figure_.rect(box, std::string(colour_of(part)) + (box.width > 0.6 ? " slice" : ""),
                   fmt::format("{}{}: {}, {} of the step\n{}", label, modelled ? " (modelled)" : "",
                               format_duration(ms), format_share(ms, account.step_ms), name));
      if (modelled) figure_.hatch(box);
      hatched_ |= modelled;
      if (thickness_ > 30) {
        figure_.text_inside({box.x, box.width, box.y + 3, 15}, label, colour_of(part));
        figure_.text_inside({box.x, box.width, box.y + 18, 15},
                            fmt::format("{:^{}}", format_number(ms), std::string_view(label).size()), colour_of(part));
      } else if (thickness_ > 20) {
        figure_.text_inside(box, format_number(ms), colour_of(part));
      }
    }
  }

  Figure& figure_;
  const Axis& axis_;
  double thickness_;
  std::set<Part> visible_;
  bool hatched_ = false;
};

}  // namespace

Figure draw_account_bars(std::span<const RunRecord> runs, const std::string& title) {
  Figure figure{.title = title, .x_label = "mean ms a step", .left = 54, .right = 64, .height = 4};
  const int most = std::max(4, kMostBars / std::max(1, static_cast<int>(runs.size())));
  std::vector<std::set<int>> shown;
  std::size_t bars = 0;
  double longest = 0;
  bool sampled = false;
  bool blames = false;
  for (const RunRecord& run : runs) {
    const std::span<const RankProfile> ranks = timed_ranks(run);
    shown.push_back(ranks_to_show(run, static_cast<int>(ranks.size()), most));
    bars += shown.back().size();
    sampled |= shown.back().size() < ranks.size();
    blames |= !culprits_of(run).empty() && ranks.size() > 1;
    for (const RankProfile& rank : ranks) longest = std::max(longest, length_of(rank.account));
    if (ranks.size() > 10) figure.left = std::max(figure.left, ranks.size() > 100 ? 74 : 64);
  }
  if (bars == 0) return figure;

  const Axis axis = linear_axis(0, longest);
  BarStack stack(figure, axis, bars);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (shown[i].empty()) continue;
    if (runs.size() > 1) {
      const std::string suffix = runs[i].suffix();
      figure.text(0, figure.height + 12, shorten(runs[i].name, 36 - suffix.size()) + suffix, "strong group until-wide",
                  -figure.left);
      figure.text(0, figure.height + 12, shorten(runs[i].name, 84) + suffix, "strong group wide", -figure.left);
      figure.height += 26;
    }
    stack.add(runs[i], shown[i]);
  }
  stack.add_legend();
  figure.add_x_axis(axis, 0);
  figure.caption = joined({"Blue and indigo are compute; the rest is waiting and overhead.",
                           blames ? "A finding blames the rank that is underlined." : "",
                           sampled ? "An even sample of the ranks is drawn." : ""},
                          " ");
  return figure;
}

std::string account_table(const RunRecord& run) {
  Table table{.caption = "Mean ms a step. The parts do not overlap, and add up to the step.",
              .headings = {"rank", "step"}};
  for (const PartLook& look : kParts) table.headings.emplace_back(look.label);
  const std::set<int> culprits = culprits_of(run);
  const double step_ms = run.mean_account().step_ms;
  for (const RankProfile& profile : timed_ranks(run)) {
    const auto rank = static_cast<int>(table.rows.size());
    TableRow row{
        .cells = {std::to_string(run.profile.number_of_rank(rank)), format_column(profile.account.step_ms, step_ms)},
        .blamed = culprits.contains(rank)};
    for (const PartLook& look : kParts) row.cells.push_back(format_column(profile.account[look.part], step_ms));
    table.rows.push_back(std::move(row));
  }
  return table_html(table);
}

}  // namespace lockstep::report

#include "engine/report/bars.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/report/table.hpp"
#include "engine/report/text.hpp"

namespace lockstep::report {
namespace {

constexpr int kMostBars = 128;
constexpr double kLabelHeight = 14;

double length_of(Field account) {
  double ms = 0;
  for (const PartLook& part : kParts) ms += account["parts"][part.name].amount();
  return std::max(ms, account["step_ms"].amount());
}

class BarStack {
 public:
  BarStack(Figure& figure, const Axis& axis, std::size_t bars)
      : figure_(figure),
        axis_(axis),
        thickness_(bars <= 4    ? 36
                   : bars <= 16 ? 22
                   : bars <= 32 ? 13
                                : 6) {}

  void add(const Run& run, const std::set<int>& ranks) {
    const std::vector<Field> accounts = run.accounts();
    const std::set<int> culprits = run.culprits();
    const double pitch = thickness_ + (thickness_ > 20 ? 8 : 1);
    // Thin bars cannot all have a label. The culprits get theirs first.
    const int stride = pitch >= kLabelHeight ? 1 : 8;
    std::vector<int> blamed_rows;
    int row = 0;
    for (const int rank : ranks) {
      if (culprits.contains(rank)) blamed_rows.push_back(row);
      ++row;
    }
    row = 0;
    for (const int rank : ranks) {
      const bool blamed = culprits.contains(rank);
      const bool crowded =
          std::ranges::any_of(blamed_rows, [&](int other) { return std::abs(other - row) * pitch < kLabelHeight; });
      const std::string name = run.rehearsed() ? "played" : fmt::format("rank {}", rank);
      draw_bar(accounts[rank], run.rehearsed() ? "the rank played" : name, run.rehearsed());
      if (blamed || (row % stride == 0 && !crowded)) {
        const double middle = figure_.height + thickness_ / 2;
        figure_.text(0, middle, name, blamed ? "end blamed" : "end", -8);
        figure_.text(axis_.percent(length_of(accounts[rank])), middle,
                     format_duration(accounts[rank]["step_ms"].number()), "strong", 6);
      }
      figure_.height += pitch;
      ++row;
    }
  }

  void add_legend() {
    for (std::size_t part = 0; part < kParts.size(); ++part) {
      if (visible_.at(part)) figure_.legend.push_back(colour_key(kParts.at(part).label, kParts.at(part).name));
    }
    if (hatched_) figure_.legend.push_back(colour_key("modelled", "exchange", true));
  }

 private:
  void draw_bar(Field account, const std::string& name, bool rehearsed) {
    const double step_ms = account["step_ms"].number();
    Box box{.y = figure_.height, .height = thickness_};
    for (std::size_t index = 0; index < kParts.size(); ++index) {
      const PartLook& part = kParts.at(index);
      const double ms = account["parts"][part.name].amount();
      box.x += box.width;
      box.width = axis_.percent(ms);
      if (box.width < 0.05) continue;
      visible_.at(index) = true;
      const bool modelled = rehearsed && index == find_part("exchange");
      figure_.rect(box, std::string(part.name) + (box.width > 0.6 ? " slice" : ""),
                   fmt::format("{}{}: {}, {} of the step\n{}", part.label, modelled ? " (modelled)" : "",
                               format_duration(ms), format_share(ms, step_ms), name));
      if (modelled) figure_.hatch(box);
      hatched_ |= modelled;
      if (thickness_ > 30) {
        figure_.text_inside({box.x, box.width, box.y + 3, 15}, part.label, part.name);
        figure_.text_inside({box.x, box.width, box.y + 18, 15},
                            fmt::format("{:^{}}", format_number(ms), std::string_view(part.label).size()), part.name);
      } else if (thickness_ > 20) {
        figure_.text_inside(box, format_number(ms), part.name);
      }
    }
  }

  Figure& figure_;
  const Axis& axis_;
  double thickness_;
  std::array<bool, kParts.size()> visible_{};
  bool hatched_ = false;
};

}  // namespace

Figure draw_account_bars(const std::vector<Run>& runs, const std::string& title) {
  Figure figure{.title = title, .x_label = "mean ms a step", .left = 54, .right = 64, .height = 4};
  const int most = std::max(4, kMostBars / std::max(1, static_cast<int>(runs.size())));
  std::vector<std::set<int>> shown;
  std::size_t bars = 0;
  double longest = 0;
  bool sampled = false;
  bool blames = false;
  for (const Run& run : runs) {
    const std::vector<Field> accounts = run.accounts();
    shown.push_back(run.ranks_to_show(static_cast<int>(accounts.size()), most));
    bars += shown.back().size();
    sampled |= shown.back().size() < accounts.size();
    blames |= !run.culprits().empty() && accounts.size() > 1;
    for (const Field account : accounts) longest = std::max(longest, length_of(account));
    if (accounts.size() > 10) figure.left = std::max(figure.left, accounts.size() > 100 ? 74 : 64);
  }
  if (bars == 0) return figure;

  const Axis axis = linear_axis(0, longest);
  BarStack stack(figure, axis, bars);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (shown[i].empty()) continue;
    if (runs.size() > 1) {
      const std::string suffix = runs[i].rehearsed() ? " (rehearsed)" : "";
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

std::string account_table(const Run& run) {
  Table table{.caption = "Mean ms a step. The parts do not overlap, and add up to the step.",
              .headings = {"rank", "step"}};
  for (const PartLook& part : kParts) table.headings.emplace_back(part.label);
  const std::set<int> culprits = run.culprits();
  const double step_ms = run.mean_step_ms();
  for (const Field account : run.accounts()) {
    const auto rank = static_cast<int>(table.rows.size());
    TableRow row{.cells = {std::to_string(rank), format_column(account["step_ms"].number(), step_ms)},
                 .blamed = culprits.contains(rank)};
    for (const PartLook& part : kParts)
      row.cells.push_back(format_column(account["parts"][part.name].number(), step_ms));
    table.rows.push_back(std::move(row));
  }
  return table_html(table);
}

}  // namespace lockstep::report

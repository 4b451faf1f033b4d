// All spans of a stretch lie on one strip, which is wider than the plot and clipped by it. To zoom and pan, timeline.js
// has only to resize and move that strip, and to write the labels and the axis anew.
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "engine/report/sections/sections.hpp"
#include "engine/report/sections/stretches.hpp"

namespace lockstep::report {
namespace {

constexpr double kStepRowHeight = 20;
constexpr double kLeastRankPitch = 14;  // a line of text

constexpr const char* kControls =
    R"(<div class="controls" hidden><span class="stretches"></span><span class="buttons">)"
    R"(<button data-do="out" aria-label="Zoom out">−</button><button data-do="in" aria-label="Zoom in">+</button>)"
    R"(<button data-do="all">All</button><button data-do="reset">Reset</button></span>)"
    R"(<input type="range" min="0" max="1" step="any" aria-label="Place in time">)"
    R"(<span class="hint">Drag to pan. Pinch, double-click or Ctrl + scroll to zoom.</span></div>)";

class TimelineDrawing {
 public:
  TimelineDrawing(const RunRecord& run, const Stretch& stretch)
      : profile_(run.profile),
        stretch_(stretch),
        rehearsed_(run.rehearsed()),
        culprits_(culprits_of(run)),
        view_(linear_axis(stretch.view_start_ms, stretch.view_end_ms)) {
    for (const TimelineEvent& span : stretch.spans) ranks_.insert(span.rank);
    lane_height_ = ranks_.size() <= 4 ? 22 : ranks_.size() <= 8 ? 16 : ranks_.size() <= 32 ? 7 : 4;
  }

  Figure draw() {
    figure_.height = kStepRowHeight - (roomy() ? 6 : 0);
    for (auto first = stretch_.spans.begin(); first != stretch_.spans.end();) {
      const auto end = std::find_if(first, stretch_.spans.end(), [&](const TimelineEvent& span) {
        return span.rank != first->rank || span.track != first->track;
      });
      if (first == stretch_.spans.begin() || first[-1].rank != first->rank) begin_rank(first->rank);
      draw_lane({first, end});
      first = end;
    }
    draw_steps();
    const double zoom = 100 / (view_.high - view_.low);
    figure_.svg += fmt::format(
        R"(<svg class="window" width="100%" height="{0:g}"><rect class="backdrop" width="100%" height="100%"/>)"
        R"(<svg class="strip" x="{1:.4f}%" width="{2:.4f}%" height="{0:g}">{3}</svg><g class="labels">{4}</g></svg>)",
        figure_.height, -view_.low * zoom, stretch_.ms * zoom, strip_, labels_.svg);
    figure_.height += 4;
    figure_.add_x_axis(view_, figure_.height - 6);
    for (const PartLook& look : kParts) {
      if (used_.contains(look.part)) figure_.legend.push_back(colour_key(look.label, colour_of(look.part)));
    }
    if (shows_queueing_) figure_.legend.push_back(colour_key("queueing work", "neutral"));
    if (rehearsed_) figure_.legend.push_back(colour_key("modelled", "exchange", true));
    figure_.attributes =
        fmt::format(R"( data-ms="{}" data-view="{} {}" data-steps="Steps {}–{}")", stretch_.ms, view_.low, view_.high,
                    stretch_.steps.front().number, stretch_.steps.back().number);
    return figure_;
  }

  std::size_t ranks() const { return ranks_.size(); }
  bool roomy() const { return lane_height_ >= 16; }

 private:
  void begin_rank(int rank) {
    const std::string name = rehearsed_ ? "played" : fmt::format("rank {}", profile_.number_of_rank(rank));
    const std::string style = culprits_.contains(rank) ? "end blamed" : roomy() ? "end strong" : "end";
    figure_.height = std::max(figure_.height + (roomy() ? 26 : 3), rank_top_ + kLeastRankPitch);
    rank_top_ = figure_.height;
    figure_.text(0, figure_.height + (roomy() ? -9 : 6), name, style, -8);
  }

  std::string place(double start_ms, double ms) const {
    return fmt::format(R"(x="{:.5f}%" width="{:.5f}%")", 100 * start_ms / stretch_.ms, 100 * ms / stretch_.ms);
  }

  // The part of it that the opening view shows.
  Box in_view(double start_ms, double end_ms, double y, double height) const {
    const double x = std::clamp(view_.percent(start_ms), 0.0, 100.0);
    return {x, std::clamp(view_.percent(end_ms), 0.0, 100.0) - x, y, height};
  }

  void draw_lane(std::span<const TimelineEvent> spans) {
    const char* lane = kTrackNames.at(static_cast<std::size_t>(spans.front().track));
    const double y = figure_.height;
    figure_.rect({0, 100, y, lane_height_}, "lane");
    if (roomy()) figure_.text(0, y + lane_height_ / 2, lane, "end muted", -8);
    strip_ += fmt::format(R"svg(<g data-lane="rank {}, {}" transform="translate(0 {:g})">)svg",
                          profile_.number_of_rank(spans.front().rank), lane, y);
    for (const TimelineEvent& span : spans) {
      // On the host's lane, launching is ordinary work, not lost time.
      const bool queueing = span.track == Track::host && span.part == Part::launch;
      const char* colour = queueing ? "neutral" : colour_of(span.part);
      const std::string name = shorten(span.name, 60);
      const bool modelled = rehearsed_ && span.part == Part::exchange;
      const std::string shape = fmt::format(R"({} height="{:g}")", place(span.start_ms, span.ms), lane_height_);
      shows_queueing_ |= queueing;
      if (!queueing) used_.insert(span.part);
      strip_ += fmt::format(R"(<rect class="{}" {}><title>{}: {}{}</title></rect>)", colour, shape, escape(name),
                            format_duration(span.ms), modelled ? " (modelled)" : "");
      if (modelled) strip_ += fmt::format(R"(<rect class="hatch" {}/>)", shape);
      const bool covered = &span != &spans.back() && (&span)[1].start_ms < span.start_ms + 0.99 * span.ms;
      if (roomy() && !covered)
        labels_.text_inside(in_view(span.start_ms, span.start_ms + span.ms, y, lane_height_), name, colour);
    }
    strip_ += "</g>";
    figure_.height = y + lane_height_ + (roomy() ? 2 : 0);
  }

  void draw_steps() {
    strip_ += R"(<g data-lane="">)";
    for (const TracedStep& step : stretch_.steps) {
      const std::string name = fmt::format("step {}", step.number);
      strip_ += fmt::format(R"(<rect class="step" {} height="{:g}"><title>{}: {}</title></rect>)",
                            place(step.start_ms, step.end_ms - step.start_ms), kStepRowHeight - 2, name,
                            format_duration(step.end_ms - step.start_ms));
      strip_ += fmt::format(R"(<line class="boundary" x1="{0:.5f}%" x2="{0:.5f}%" y2="100%"/>)",
                            100 * step.start_ms / stretch_.ms);
      labels_.text_inside(in_view(step.start_ms, step.end_ms, 0, kStepRowHeight - 2), name, "step");
    }
    strip_ += "</g>";
  }

  const RunProfile& profile_;
  const Stretch& stretch_;
  bool rehearsed_;
  std::set<int> culprits_;
  Axis view_;
  std::set<int> ranks_;
  double lane_height_ = 0;
  double rank_top_ = 0;
  Figure figure_{.x_label = "ms", .left = 68, .right = 12};
  Figure labels_ = figure_;
  std::string strip_;
  std::set<Part> used_;
  bool shows_queueing_ = false;
};

}  // namespace

std::string timeline_html(const RunRecord& run, std::size_t most_spans) {
  const TimelineView view = choose_stretches(run, most_spans);
  std::string html;
  for (const Stretch& stretch : view.stretches) {
    TimelineDrawing drawing(run, stretch);
    Figure figure = drawing.draw();
    figure.caption =
        joined({drawing.roomy() ? "" : "Each rank's lanes are compute, exchange and host, from the top.",
                static_cast<int>(drawing.ranks()) < view.ranks
                    ? fmt::format("{} of {} ranks are drawn.", drawing.ranks(), view.ranks)
                    : "",
                view.ranks > 1 || run.rehearsed()
                    ? "A bucket is a group of gradients on its way between the ranks. While backward runs above it, it "
                      "delays nothing; if it lasts longer, compute waits."
                    : "",
                run.profile.trace ? "This is an outline of the first steps; the traces themselves open in Perfetto."
                                  : "trace.json opens in Perfetto with all that was recorded."},
               " ");
    html += fmt::format(R"(<div class="stretch"{}>{}</div>)", &stretch == &view.stretches.back() ? "" : " hidden",
                        figure_html(figure, kControls));
  }
  return damage_notice("trace.json", run.timeline.damage) + element("div", html, "card timeline");
}

}  // namespace lockstep::report

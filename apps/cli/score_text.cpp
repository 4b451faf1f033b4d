#include "apps/cli/score_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/explanation.hpp"
#include "engine/data/text/words.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/report/sections/scores.hpp"

namespace lockstep {

std::string format_validation(const Validation& validation) {
  std::string text = fmt::format("loss {:.4f}", validation.loss);
  if (validation.accuracy) text += ", accuracy " + report::format_percent(validation.accuracy);
  if (validation.rmse) text += fmt::format(", RMSE {:.4g}", *validation.rmse);
  return validation.naive_rmse ? text + fmt::format(" (naive {:.4g})", *validation.naive_rmse) : text;
}

std::string epoch_text(const EpochResult& epoch) {
  const Validation& validation = epoch.validation;
  std::vector<std::string> parts{fmt::format("epoch {}  validation {}", epoch.epoch, format_validation(validation))};
  if (validation.mean_nse && validation.by_id.size() > 1)
    parts.push_back(fmt::format("mean NSE {:.3f}", *validation.mean_nse));
  if (validation.coverage) parts.push_back("coverage " + report::format_percent(validation.coverage));
  return fmt::format("{}; training loss {:.4f}", report::joined(parts, ", "), epoch.train_loss);
}

std::string scores_text(const Validation& validation) {
  constexpr std::size_t kMostRows = 8;  // of each kind
  if (!validation.mae) return "";
  std::vector<NamedScores> rows{{validation, "all"}};
  std::vector<std::string> cuts;
  const auto add = [&](const char* kind, std::vector<NamedScores> some, std::size_t all, const std::string& which) {
    if (all < 2) return;
    some.resize(std::min(some.size(), kMostRows));
    for (NamedScores& row : some) row.name = fmt::format("{} {}", kind, printable(row.name));
    rows.insert(rows.end(), some.begin(), some.end());
    if (some.size() < all) cuts.push_back(fmt::format("{} of {} {}s{}", some.size(), all, kind, which));
  };
  add("target", validation.by_target, validation.by_target.size(), "");
  add("lead", report::some_leads(validation, kMostRows - 1), validation.by_lead.size(), "");
  add("id", report::worst_ids(validation, kMostRows), validation.by_id.size(),
      fmt::format(", the worst {}", report::ranking_of_ids(validation)));

  report::Table table = report::score_table("", rows, validation);
  table.title =
      fmt::format("The model on {}, in the target's units:", report::count_of(validation.count, "held-out sample"));
  if (!cuts.empty()) table.caption = fmt::format("These are {}; summary.json has all.", report::joined(cuts, " and "));
  return table_text(table) + "\n" + labelled("", report::joined(report::model_verdict(validation), " "));
}

}  // namespace lockstep

#include "apps/diagnose/comparison_output.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep::diagnose {

Json comparison_json(const Comparison& comparison) {
  const auto side = [](const ComparedRun& run) {
    return Json{{"name", run.name},
                {"ranks", run.ranks},
                {"batch", run.batch},
                {"tokens_per_step", run.tokens_per_step},
                {"step_ms", run.step_ms}};
  };
  const auto loss = [](const LostTime& each) {
    return Json{{"cause", each.cause}, {"ms", each.ms}, {"explanation", each.explanation}};
  };
  return {{"verdict", comparison.verdict},
          {"baseline", side(comparison.baseline)},
          {"other", side(comparison.other)},
          {"modelled", comparison.modelled},
          {"equal_work", comparison.equal_work},
          {"ideal_ms", comparison.ideal_ms},
          {"measured_ms", comparison.other.step_ms},
          {"speedup", comparison.speedup},
          {"ideal_speedup", comparison.ideal_speedup},
          {"losses", json_list(comparison.losses, loss)},
          {"notes", comparison.notes}};
}

std::string comparison_text(const Comparison& comparison) {
  const auto row = [](const std::string& label, const std::string& amount, const std::string& text) {
    return labelled(fmt::format("{:<16}{:>10}   ", label, amount), text);
  };
  const auto run_row = [&](const char* label, const ComparedRun& run) {
    return row(
        label, format_ms(run.step_ms),
        fmt::format("{}: {}{}.", run.name, counted(run.ranks, "rank"),
                    run.tokens_per_step > 0 ? fmt::format(", {:.0f} {} a step", run.tokens_per_step, run.unit) : ""));
  };
  std::string text = labelled("", comparison.verdict) + "\n" + run_row("baseline", comparison.baseline) + "\n";
  text += row("ideal", format_ms(comparison.ideal_ms),
              "The step if each rank worked as fast as the baseline's. The rows below add what was lost.");
  for (const LostTime& loss : comparison.losses)
    text += row(loss.cause, (loss.ms < 0 ? "" : "+") + format_ms(loss.ms), loss.explanation);
  text += run_row(comparison.modelled ? "modelled" : "measured", comparison.other);
  return text + (comparison.notes.empty() ? "" : "\n") + labelled("Note  ", comparison.notes);
}

}  // namespace lockstep::diagnose

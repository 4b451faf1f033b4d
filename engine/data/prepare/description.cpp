#include "engine/data/prepare/description.hpp"

#include <fmt/format.h>

#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {

std::string describe_samples(const Selection& selection, const SampleList& samples) {
  if (samples.window() == 1) return counted(samples.size(), "row");
  const auto [shortest, longest] =
      std::ranges::minmax(selection.parts, {}, [](const Selection::Part& part) { return part.rows.length; });
  std::string text =
      fmt::format("{} of {}{}", counted(selection.parts.size(), "sequence"),
                  shortest.rows.length == longest.rows.length ? "" : fmt::format("{} to ", shortest.rows.length),
                  counted(longest.rows.length, "step"));
  if (samples.window() > 0) text += fmt::format(", {} of {}", counted(samples.size(), "window"), samples.window());
  return text;
}

std::vector<std::string> describe_file(const DataFile& file, const Selection& selection, const SampleList& samples) {
  const SequenceSet& set = *selection.set;
  std::string text = fmt::format("{}: {}, {}", set.path.filename().string(), describe_samples(selection, samples),
                                 counted(set.inputs.cols, "channel"));
  if (set.targets.cols > 0) {
    text += ", " + (set.task == Task::classify ? counted(set.classes.size(), "class") : "regression");
    if (set.targets.cols > 1) text += fmt::format(" of {} targets", set.targets.cols);
    if (samples.window() == 0 && !file.target_change.empty()) text += ", a target at each step";
  }
  if (file.repaired + file.skipped > 0) {
    text += fmt::format("; missing values: {} repaired, {} left out", counted(file.repaired, "sequence"), file.skipped);
  }
  std::vector<std::string> lines{text};
  for (const std::string& detail : file.details) lines.push_back("  " + detail);
  return lines;
}

std::optional<std::string> note_on_short_sequences(const Selection& selection, const SampleList& samples) {
  if (samples.too_short() == 0) return std::nullopt;
  const auto first = std::ranges::find_if(
      selection.parts, [&](const Selection::Part& part) { return part.rows.length < samples.window(); });
  return fmt::format("Left out, as shorter than the window of {}: {}, such as {}.", samples.window(),
                     counted(samples.too_short(), "sequence"),
                     selection.set->origin_of(*first->whole, std::nullopt).name);
}

}  // namespace lockstep

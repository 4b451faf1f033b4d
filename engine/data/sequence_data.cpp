#include "engine/data/sequence_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/data/stored_source.hpp"
#include "engine/data/text_lines.hpp"
#include "engine/data/ts_reader.hpp"
#include "engine/io/fingerprint.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

std::string describe(const std::filesystem::path& path, const TsContents& contents) {
  const SequenceSet& set = contents.set;
  const auto [shortest, longest] = set.length_range();
  std::string text = fmt::format("{}: {} of {}{}, {}, {}", path.filename().string(), counted(set.size(), "sequence"),
                                 shortest == longest ? "" : fmt::format("{} to ", shortest), counted(longest, "step"),
                                 counted(set.channels, "channel"),
                                 set.task == Task::classify ? counted(set.classes.size(), "class") : "regression");
  if (contents.mended + contents.skipped > 0) {
    text +=
        fmt::format("; missing values: {} mended, {} left out", counted(contents.mended, "sequence"), contents.skipped);
  }
  return text;
}

// A column can be constant only because fp32 lost its digits, as with seconds since 1970, so the user is told.
std::vector<std::string> constant_column_notes(const SequenceSet& set) {
  const auto constant = [](std::span<const float> rows, Index cols, Index col) {
    for (Index at = col; at < std::ssize(rows); at += cols) {
      if (rows[at] != rows[col]) return false;
    }
    return true;
  };
  std::vector<std::string> notes;
  std::vector<Index> channels;
  for (Index channel = 0; channel < set.channels; ++channel) {
    if (constant(set.values, set.channels, channel)) channels.push_back(channel + 1);
  }
  if (!channels.empty()) {
    notes.push_back(fmt::format("Constant, to the 7 digits that fp32 keeps: channel {}.", fmt::join(channels, ", ")));
  }
  if (set.target_cols == 1 && constant(set.targets, 1, 0))
    notes.emplace_back("The target is constant, to the 7 digits that fp32 keeps.");
  return notes;
}

// Classes are matched by name, since two headers may list them in different orders.
void conform(SequenceSet& valid, const SequenceSet& train, const DataOptions& options) {
  const auto fail = [&](const std::string& difference) {
    throw InputError(
        fmt::format("{} does not go with {}: {}", options.valid->string(), options.train->string(), difference));
  };
  if (valid.task != train.task) fail("one has class labels and the other numeric targets");
  if (valid.channels != train.channels)
    fail(fmt::format("it has {}, not {}", counted(valid.channels, "channel"), train.channels));
  for (int& label : valid.labels) {
    const auto match = std::ranges::find(train.classes, valid.classes[label]);
    if (match == train.classes.end()) fail(fmt::format("only it has the class {}", excerpt(valid.classes[label])));
    label = static_cast<int>(match - train.classes.begin());
  }
  valid.classes = train.classes;
}

SequenceData built_in_data(const DataOptions& options) {
  auto source =
      std::make_unique<SyntheticSource>(options.built_in, options.batch, options.target_per_step, options.seed);
  const std::vector<Sample> first = source->draw(0);
  const auto [shortest, longest] = std::ranges::minmax(first, {}, &Sample::length);
  const std::string lengths = options.built_in.lengths == LengthPattern::random
                                  ? fmt::format("random lengths up to {}", options.built_in.max_length)
                                  : fmt::format("lengths {} to {}", shortest.length, longest.length);
  return {.train = std::move(source),
          .descriptions = {fmt::format("built-in workload: {} inputs, {} outputs, {}, fresh at each step",
                                       options.built_in.inputs, options.built_in.outputs, lengths)}};
}

}  // namespace

DataShape SequenceData::shape() const {
  DataShape both = train->shape();
  if (valid) both.longest = std::max(both.longest, valid->shape().longest);
  return both;
}

SequenceData load_sequence_data(const DataOptions& options) {
  if (!options.train) return built_in_data(options);

  TsContents train = read_ts(*options.train, options.missing);
  SequenceData data{
      .normalization = options.normalize ? Normalization::measure(train.set) : Normalization::identity(train.set),
      .classes = train.set.classes,
      .descriptions = {describe(*options.train, train)},
      .notes = constant_column_notes(train.set)};
  Fingerprint fingerprint;
  fingerprint.add(std::as_bytes(std::span(train.set.values)));
  data.fingerprint = fingerprint.value();
  if (options.valid) {
    TsContents valid = read_ts(*options.valid, options.missing);
    data.descriptions.push_back(describe(*options.valid, valid));
    conform(valid.set, train.set, options);
    data.normalization.apply(valid.set);
    data.valid =
        std::make_unique<StoredSource>(std::move(valid.set), options.batch, options.target_per_step, std::nullopt);
  }

  data.normalization.apply(train.set);
  const std::optional<RandomKey> shuffle =
      options.shuffle ? std::optional(RandomKey(options.seed, RandomUse::shuffle)) : std::nullopt;
  data.train = std::make_unique<StoredSource>(std::move(train.set), options.batch, options.target_per_step, shuffle);
  return data;
}

}  // namespace lockstep

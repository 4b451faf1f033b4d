#include "apps/cli/data_flags.hpp"

#include <fmt/format.h>

#include "engine/data/limits.hpp"

namespace lockstep {
namespace {

constexpr const char* kTablesHeading =
    "Tables (a COLUMN is a name or a number from 1; for several, repeat the flag or write a,b)";

}  // namespace

Choices<LengthPattern> length_choices() {
  return {{"ramp", LengthPattern::ramp},
          {"mixed", LengthPattern::mixed},
          {"full", LengthPattern::full},
          {"random", LengthPattern::random}};
}

void add_reading_flags(Flags& flags, DataOptions& data) {
  flags.choice("--missing", data.missing,
               {{"error", MissingPolicy::error},
                {"drop", MissingPolicy::drop},
                {"previous", MissingPolicy::previous},
                {"zero", MissingPolicy::zero}},
               "Stop at a missing value, drop its step, or fill it (error)");
  flags.repeated("--missing-value", data.table.missing_values, "TEXT",
                 "This means that there is no value, as -999 may");
  flags.integer("--window", data.window, 1, kLongestSample,
                "A sample is any N consecutive steps, with the last one's target");
  flags.toggle("--exact-labels", data.exact_labels, true,
               "Walk and walk, or 1 and 1.0, are different classes, and NA is one");
  flags.toggle("--channels-first", data.channels_first, true, "A .npy array is (sequences, channels, steps)");

  TableOptions& table = data.table;
  flags.group(kTablesHeading);
  flags.repeated("--id", table.id, "COLUMN", "Rows with the same id are one sequence (each file is one)");
  flags.repeated("--time", table.time, "COLUMN", "Numbers or dates that put the rows in order (the file's order)");
  flags.repeated("--target", table.target, "COLUMN", "What to predict");
  flags.repeated("--drop", table.drop, "COLUMN", "Leave this out; every other column of numbers is an input");
  flags.repeated("--categorical", table.categorical, "COLUMN",
                 "An input of names or codes; each gets an input of its own");
  flags.repeated("--known", table.known, "COLUMN", "With --horizon, an input that is known in advance");
  flags.path("--static", table.static_file, "FILE", "A table with a row for each id, whose columns become inputs");
  flags.choice("--separator", table.separator,
               {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"space", ' '}, {"bar", '|'}},
               "What separates cells (detected, as are the next three)");
  flags.choice("--decimal", table.decimal, {{"point", '.'}, {"comma", ','}}, "The decimal mark");
  flags.choice("--dates", table.dates,
               {{"dmy", DateOrder::day_first}, {"mdy", DateOrder::month_first}, {"ymd", DateOrder::year_first}},
               "The order of a date such as 01/02/03");
  flags.integer("--header", table.header_line, 0, kMostTitleLines, "The line that names the columns, or 0 for none");
}

void add_layout_flag(Flags& flags, std::optional<ImageLayout>& layout) {
  flags.choice("--layout", layout, {{"auto", std::nullopt}, {"nchw", ImageLayout::nchw}, {"nhwc", ImageLayout::nhwc}},
               "Of 4-D arrays of images: nchw, unless only the last axis is at most 4 (auto)");
}

void add_layout_flag(Flags& flags, TableOptions& table) {
  flags.group(kTablesHeading);
  flags.choice("--layout", table.rows_are_sequences, {{"row-per-step", false}, {"row-per-sequence", true}},
               "What a row is (a step, unless the table has the UCR archive's form)");
}

void add_data_flags(Flags& flags, DataOptions& data) {
  flags.group("Your data");
  flags.paths("--train", data.train, data.further_train,
              "Tables, .ts or .tsf files, a folder of them, or a .npy array (the built-in workload)");
  flags.paths("--valid", data.valid, data.further_valid, "The same, to be scored after each epoch");
  flags.real("--holdout", data.holdout, {0, 1, true, true}, "Or score on this share of --train, split by id (off)");
  flags.choice("--task", data.task, {{"regress", Task::regress}, {"classify", Task::classify}},
               "Whether targets are values or classes (text is classes)");
  flags.toggle("--no-shuffle", data.shuffle, false, "Keep the file's order");
  flags.toggle("--no-normalize", data.normalize, false, "Do not standardise inputs and regression targets");
  add_reading_flags(flags, data);

  flags.group("Arrays that go with a .npy file");
  flags.path("--train-targets", data.train_arrays.targets, "FILE", "A target for each sequence or each step");
  flags.path("--train-lengths", data.train_arrays.lengths, "FILE", "Each sequence's steps (up to its NaN padding)");
  flags.path("--valid-targets", data.valid_arrays.targets, "FILE", "The same for --valid");
  flags.path("--valid-lengths", data.valid_arrays.lengths, "FILE", "The same for --valid");
}

void add_built_in_flags(Flags& flags, DataOptions& data) {
  flags.group("Built-in workload");
  flags.integer("--inputs", data.built_in.inputs, 1, kLargestWidth,
                fmt::format("Values in each time step ({})", data.built_in.inputs));
  flags.integer("--outputs", data.built_in.outputs, 1, kLargestWidth,
                fmt::format("Values in each target ({})", data.built_in.outputs));
  flags.choice("--lengths", data.built_in.lengths, length_choices(),
               "batch..1, max..20, all max, or drawn from 20..max (ramp)");
  flags.integer("--max-length", data.built_in.max_length, 1, kLongestBuiltInSequence,
                "The longest sequence, for all patterns but ramp (245)");
}

std::vector<std::optional<std::filesystem::path>> files_to_read(
    const DataOptions& data, std::vector<std::optional<std::filesystem::path>> others) {
  others.insert(others.end(), {data.train, data.valid, data.table.static_file, data.train_arrays.targets,
                               data.train_arrays.lengths, data.valid_arrays.targets, data.valid_arrays.lengths});
  others.insert(others.end(), data.further_train.begin(), data.further_train.end());
  others.insert(others.end(), data.further_valid.begin(), data.further_valid.end());
  return others;
}

void check_reading_flags(const Flags& flags) {
  if (flags.given_repeatedly("--static"))
    throw InputError("--static takes one table; join the columns of several into one");
}

void check_data_flags(const Flags& flags, const DataOptions& data) {
  check_reading_flags(flags);
  if (!data.train) {
    flags.reject({"--valid",  "--holdout",       "--task",         "--window",    "--exact-labels", "--channels-first",
                  "--id",     "--time",          "--target",       "--drop",      "--categorical",  "--known",
                  "--static", "--missing-value", "--layout",       "--separator", "--decimal",      "--dates",
                  "--header", "--train-targets", "--train-lengths"},
                 "needs --train");
  }
  if (!data.valid) flags.reject({"--valid-targets", "--valid-lengths"}, "needs --valid");
  if (data.valid && data.holdout > 0)
    throw InputError("--valid and --holdout both give the data to score on; keep one");
  if (!data.train) return;
  flags.reject({"--inputs", "--outputs", "--lengths", "--max-length"},
               "sizes the built-in workload, but with --train the file gives the sizes");
}

}  // namespace lockstep

// The flags that say what to train on.
#pragma once

#include "apps/cli/flags.hpp"
#include "engine/data/prepare/image_data.hpp"
#include "models/widths.hpp"

namespace lockstep {

constexpr Index kLargestBatch = 1 << 20;
constexpr Index kLongestBuiltInSequence = 1 << 20;

Choices<LengthPattern> length_choices();
void add_data_flags(Flags& flags, DataOptions& data);
// The data flags that say how any one file is read.
void add_reading_flags(Flags& flags, DataOptions& data);
void add_layout_flag(Flags& flags, std::optional<ImageLayout>& layout);
void add_layout_flag(Flags& flags, TableOptions& table);
// The sizes of a built-in workload of sequences.
void add_built_in_flags(Flags& flags, DataOptions& data);

// The paths that the data flags give, after the `others`.
std::vector<std::optional<std::filesystem::path>> files_to_read(
    const DataOptions& data, std::vector<std::optional<std::filesystem::path>> others);

// Throws an InputError if flags were given that contradict each other, or that would silently do nothing.
void check_reading_flags(const Flags& flags);
void check_data_flags(const Flags& flags, const DataOptions& data);

}  // namespace lockstep

#include "apps/common/data_flags.hpp"

#include <fmt/format.h>

namespace lockstep {

Choices<LengthPattern> length_choices() {
  return {{"ramp", LengthPattern::ramp},
          {"mixed", LengthPattern::mixed},
          {"full", LengthPattern::full},
          {"random", LengthPattern::random}};
}

void add_data_flags(Flags& flags, DataOptions& data) {
  flags.group("Your data");
  flags.path("--train", data.train, "FILE", "A .ts file to train on (without it, the built-in workload)");
  flags.path("--valid", data.valid, "FILE", "A .ts file to score after each epoch");
  flags.choice("--missing", data.missing,
               {{"error", MissingPolicy::error},
                {"drop", MissingPolicy::drop},
                {"previous", MissingPolicy::previous},
                {"zero", MissingPolicy::zero}},
               "Refuse a missing value, drop its step, or fill it (error)");
  flags.toggle(
      "--no-shuffle", [&data] { data.shuffle = false; }, "Keep the file's order");
  flags.toggle(
      "--no-normalize", [&data] { data.normalize = false; }, "Do not standardise inputs and regression targets");
}

void add_built_in_flags(Flags& flags, DataOptions& data) {
  flags.group("Built-in workload");
  flags.integer("--inputs", data.built_in.inputs, 1, kLargestWidth,
                fmt::format("Values a time step ({})", data.built_in.inputs));
  flags.integer("--outputs", data.built_in.outputs, 1, kLargestWidth,
                fmt::format("Values a target ({})", data.built_in.outputs));
  flags.choice("--lengths", data.built_in.lengths, length_choices(),
               "batch..1, max..20, all max, or drawn from 20..max (ramp)");
  flags.integer("--max-length", data.built_in.max_length, 1, kLongestBuiltInSequence, "For all but ramp (245)");
}

void check_data_flags(const Flags& flags, const DataOptions& data) {
  if (data.valid && !data.train) throw InputError("--valid needs --train");
  for (const char* name : {"--inputs", "--outputs", "--lengths", "--max-length"}) {
    if (!data.train || !flags.given(name)) continue;
    throw InputError(fmt::format("{} sizes the built-in workload, but with --train the file gives the sizes", name));
  }
}

}  // namespace lockstep

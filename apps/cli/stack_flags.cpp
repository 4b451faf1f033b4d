#include "apps/cli/stack_flags.hpp"

#include <fmt/format.h>

#include "kernels/runtime/errors.hpp"
#include "models/widths.hpp"

namespace lockstep {

StackFlags::StackFlags(Flags& flags, std::string list, const std::string& unit, const std::vector<Index>& defaults)
    : flags_(flags),
      list_(std::move(list)),
      inputs_(defaults.front()),
      hidden_(defaults[1]),
      layers_(std::ssize(defaults) - 1),
      outputs_(defaults.back()) {
  flags.add(list_, "N,N,...", fmt::format("{}, from the inputs to the outputs ({})", unit, format_widths(defaults)),
            [this](const std::string& text) { listed_ = parse_widths(list_, text); });
  flags.integer("--hidden", hidden_, 1, kLargestWidth, fmt::format("Or: {} between two layers ({})", unit, hidden_));
  flags.integer("--layers", layers_, 1, kMostStackedLayers, fmt::format("Layers with weights ({})", layers_));
  flags.integer("--inputs", inputs_, 1, kLargestWidth, fmt::format("Of the built-in workload ({})", inputs_));
  flags.integer("--outputs", outputs_, 1, kLargestWidth, fmt::format("Of the built-in workload ({})", outputs_));
}

std::vector<Index> StackFlags::sizes() const {
  if (listed_.empty()) return stacked_widths(inputs_, hidden_, layers_, outputs_);
  for (const char* name : {"--hidden", "--layers", "--inputs", "--outputs"}) {
    if (flags_.given(name)) throw InputError(fmt::format("{} gives every size, so leave out {}", list_, name));
  }
  return listed_;
}

std::vector<Index> StackFlags::sizes_for(Index inputs, Index outputs) const {
  std::vector<Index> fitted = sizes();
  fitted.front() = inputs;
  fitted.back() = outputs;
  if (listed_.empty() || fitted == listed_) return fitted;
  throw InputError(fmt::format("{} must begin with the data's inputs and end with its outputs: {}, not {}", list_,
                               format_widths(fitted), format_widths(listed_)));
}

}  // namespace lockstep

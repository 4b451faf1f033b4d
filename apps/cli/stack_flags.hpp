// The flags that size a plain stack of layers: one list, or else the sizes that train_lstm also has.
#pragma once

#include "apps/cli/flags.hpp"

namespace lockstep {

class StackFlags : public Immovable {
 public:
  // `list` is the flag's name, `unit` what its numbers count, and `defaults` the built-in workload's sizes.
  StackFlags(Flags& flags, std::string list, const std::string& unit, const std::vector<Index>& defaults);

  // From the inputs to the outputs. Throws an InputError if the flags contradict each other.
  std::vector<Index> sizes() const;
  // The same, with the two ends that a file has.
  std::vector<Index> sizes_for(Index inputs, Index outputs) const;

 private:
  const Flags& flags_;
  std::string list_;
  std::vector<Index> listed_;
  Index inputs_;
  Index hidden_;
  Index layers_;
  Index outputs_;
};

}  // namespace lockstep

// Sets a part of the training data aside for validation.
#pragma once

#include "engine/data/prepare/samples.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {

// Moves about `fraction` of the sequences out of `selection`, and returns them. They are chosen by a hash of their ids,
// so the order of the file does not matter. A single sequence gives its end instead, or random rows if its samples are
// single rows.
Selection hold_out(Selection& selection, double fraction, int window, int horizon, RandomKey key);

// Moves the rows from `time` on out of `selection`, and returns them with the `history` rows before, which their first
// sample needs as inputs. Without `history`, a sequence is not cut, and goes by its last row.
Selection split_at_time(Selection& selection, const std::string& time, std::optional<Index> history);

}  // namespace lockstep

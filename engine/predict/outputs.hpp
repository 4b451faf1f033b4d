// Runs a model over a file's samples, and hands over its outputs in the order of that file.
#pragma once

#include <functional>

#include "engine/data/prepare/stored_source.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::predict {

// The model's output for a sequence, a window or a step.
struct Output {
  const RowRange* sequence = nullptr;
  Index last_row = 0;
  std::span<const float> values;  // logits, standardised values, or an autoencoder's reconstruction error
};

using OutputVisitor = std::function<void(const Output&)>;

// Whether the outputs belong to windows or steps, and not to whole sequences.
bool has_outputs_by_step(const StoredSource& source);

// A batch is packed by length. These are its slots in the order of the samples.
std::vector<int> slots_by_id(const PackedIndex& index);

inline InputError not_finite(const std::string& sample) {
  return InputError{"the prediction for " + sample + " is not finite; are its values far outside those of training?"};
}

// A window gives the output of its last step only. One batch of outputs is in memory at a time. If a table's rows were
// regrouped, the outputs wait in a temporary file beside `out`.
void for_each_output(Platform& platform, const Model& model, StoredSource& source, const std::filesystem::path& out,
                     const OutputVisitor& visit);

}  // namespace lockstep::predict

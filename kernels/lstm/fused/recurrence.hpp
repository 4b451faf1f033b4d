// A fused recurrence does all steps of a layer, in both directions, without returning to the host.
#pragma once

#include "kernels/lstm/fused/costs.hpp"
#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep::fused {

// h and the cell's own state for each sequence, [sequences, directions * hidden]. Either may be null.
template <class Float>
struct States {
  Float* hidden = nullptr;
  Float* own = nullptr;
};

struct RecurrenceArguments {
  Geometry geometry;
  PackedIndex index;
  const std::byte* weights = nullptr;  // from Recurrence::weights_for
  // [tokens, sum_cols]. Forward turns W_ih x into what the cell saves, and backward that into the sums' gradients.
  std::byte* sums = nullptr;
  // What each token started from, for backward: [tokens, directions * padded]. h is optional.
  std::byte* previous_state = nullptr;
  std::byte* previous_hidden = nullptr;
  const float* input_bias = nullptr;
  const float* recurrent_bias = nullptr;
  int y_units = 0;                // the columns of one direction in y and dy
  std::byte* y = nullptr;         // forward
  const std::byte* dy = nullptr;  // backward
  float* bias_parts = nullptr;    // backward: [any, sum_cols], to be summed
  States<const float> entering;   // the initial state, or in backward the last one's gradient
  States<float> leaving;          // the last state, or in backward the initial one's gradient
  std::byte* scratch = nullptr;
};

class Recurrence : public Immovable {
 public:
  // A thread moves this many units of y or dy at once.
  virtual int units_in_access() const = 0;
  // The room for a copy of W_hh, which is kept from forward to backward.
  virtual std::size_t weight_bytes() const = 0;
  // Returns W_hh as this pass reads it, and queues the writing of `copy` if that needs one.
  virtual const std::byte* weights_for(Pass pass, ConstMatrix weights, std::byte* copy, CudaStream& stream) const = 0;
  virtual std::size_t scratch_bytes(Pass pass, int sequences) const = 0;
  virtual int bias_parts(int sequences) const = 0;
  virtual void run(Pass pass, const RecurrenceArguments& arguments, CudaStream& stream) const = 0;
  // The most multiprocessors that a launch takes.
  virtual int blocks(Pass pass, int sequences) const = 0;
  // The time of both passes, for each step of the longest sequence.
  virtual double estimated_microseconds(TypicalBatch batch) const = 0;
};

// A variant's recurrence for a shape, or else the reason that it has none.
struct Candidate {
  std::unique_ptr<Recurrence> recurrence;
  std::string obstacle;
};

Candidate persistent_recurrence(Geometry geometry, const DeviceInfo& limits);
Candidate cluster_recurrence(Geometry geometry, const DeviceInfo& limits);
Candidate tiled_recurrence(Geometry geometry, const DeviceInfo& limits);

// Adds the large matrix products that make a recurrence into a layer.
std::unique_ptr<LstmKernel> make_layer(const LstmShape& shape, std::shared_ptr<const Recurrence> recurrence,
                                       CudaStream& stream);

}  // namespace lockstep::fused

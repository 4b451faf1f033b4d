// One LSTM layer, in one or both directions, over a packed batch. States start at zero. With H hidden units:
//
//   i, f, g, o = W_ih x[t] + b_ih + W_hh h[t-1] + b_hh        (four blocks of H)
//   c[t] = sigmoid(f) c[t-1] + sigmoid(i) tanh(g)
//   h[t] = sigmoid(o) tanh(c[t])
//
// The reverse direction starts at each sequence's own last step. Only W_hh h[t-1] has to wait for the step before, so
// the kernels differ in how they do that one small product, hundreds of times in a row. docs/lstm-kernels.md compares
// them.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

constexpr int kGates = 4;

struct LstmShape {
  Index inputs = 0;
  Index hidden = 0;
  int directions = 2;
  Precision precision = Precision::fp32;
  int longest = 0;  // the length of the longest sequence that it will be given

  Index outputs() const { return directions * hidden; }
  Index gate_rows() const { return kGates * outputs(); }
};

// PyTorch's tensors, with the reverse direction's stacked after the forward one's.
template <class View>
struct LstmTensors {
  View input;           // [gate_rows, inputs]
  View recurrent;       // [gate_rows, hidden]
  View input_bias;      // [1, gate_rows], fp32
  View recurrent_bias;  // [1, gate_rows], fp32
};

// x, y, their gradients and the two weight matrices have the precision's operand type. All are contiguous.
struct LstmForward {
  PackedLayout layout;
  LstmTensors<ConstMatrix> weights;
  ConstMatrix x;                 // [tokens, inputs]
  Matrix y;                      // [tokens, outputs]: the forward direction's h, then the reverse one's
  std::span<std::byte> saved;    // backward reads this, and may destroy it
  std::span<std::byte> scratch;  // free again after the call, in stream order
};

struct LstmBackward {
  LstmForward pass;  // as given to forward, but with a scratch of backward's size
  ConstMatrix dy;
  Matrix dx;                      // optional: the first layer has no use for it
  LstmTensors<Matrix> gradients;  // fp32
  bool accumulate = false;        // add to the gradients
};

struct LstmWorkspace {
  std::size_t saved = 0;
  std::size_t forward_scratch = 0;
  std::size_t backward_scratch = 0;
};

// The caller owns all memory, so that the caching allocator serves it and its statistics are complete.
class LstmKernel : public Immovable {
 public:
  virtual LstmWorkspace workspace(const PackedLayout& layout) = 0;
  virtual void forward(const LstmForward& op) = 0;
  virtual void backward(const LstmBackward& op) = 0;
};

}  // namespace lockstep

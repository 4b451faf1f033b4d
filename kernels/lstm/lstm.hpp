// One recurrent layer, in one or both directions, over a packed batch. With H hidden units, an LSTM is
//
//   i, f, g, o = W_ih x[t] + b_ih + W_hh h[t-1] + b_hh        (four blocks of H)
//   c[t] = sigmoid(f) c[t-1] + sigmoid(i) tanh(g)
//   h[t] = sigmoid(o) tanh(c[t])
//
// and a GRU is
//
//   r, z, n = W_ih x[t] + b_ih;   r', z', n' = W_hh h[t-1] + b_hh        (three blocks of H each)
//   h[t] = (1 - sigmoid(z + z')) tanh(n + sigmoid(r + r') n') + sigmoid(z + z') h[t-1]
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

enum class CellKind { lstm, gru };

constexpr const char* name_of(CellKind cell) { return cell == CellKind::lstm ? "lstm" : "gru"; }

constexpr int kGates = 4;  // of an LSTM, and the most of any cell

LOCKSTEP_HOST_DEVICE constexpr int gates_of(CellKind cell) { return cell == CellKind::lstm ? kGates : 3; }

struct LstmShape {
  Index inputs = 0;
  Index hidden = 0;
  int directions = 2;
  Precision precision = Precision::fp32;
  int longest = 0;  // the length of the longest sequence that it will be given
  CellKind cell = CellKind::lstm;
  int sequences = 64;             // of a typical batch; it only guides the choice of a kernel
  bool starts_from_zero = false;  // no pass will have an initial state, which can save memory
  double mean_over_longest = 1;   // of a typical batch's lengths; it too only guides the choice

  Index outputs() const { return directions * hidden; }
  Index gate_rows() const { return gates_of(cell) * outputs(); }
};

// PyTorch's tensors, with the reverse direction's stacked after the forward one's.
template <class View>
struct LstmTensors {
  View input;           // [gate_rows, inputs]
  View recurrent;       // [gate_rows, hidden]
  View input_bias;      // [1, gate_rows], fp32
  View recurrent_bias;  // [1, gate_rows], fp32
};

// The state of each sequence, or its gradient: [sequences, outputs] in fp32, contiguous, a row for each slot. Either
// matrix may be absent. An absent one that would be read counts as zeros. A GRU has no `cells`.
template <class View>
struct LstmState {
  View hidden;
  View cells;

  bool present() const { return hidden.present() || cells.present(); }
};

enum class LstmPass { forward, backward };

// A kernel that leaves room calls these, if they are set, just before and just after it queues its recurrence.
struct AroundRecurrence {
  std::function<void()> before;
  std::function<void()> after;
};

// x, y, their gradients and the two weight matrices have the precision's operand type. All are contiguous.
struct LstmForward {
  PackedLayout layout;
  LstmTensors<ConstMatrix> weights;
  ConstMatrix x;                 // [tokens, inputs]
  Matrix y;                      // [tokens, outputs]: the forward direction's h, then the reverse one's
  std::span<std::byte> saved;    // backward reads this, and may destroy it
  std::span<std::byte> scratch;  // free again after the call, in stream order
  LstmState<ConstMatrix> initial;
  LstmState<Matrix> last;  // after each sequence's last step, which in reverse is its first token
  AroundRecurrence around;
};

struct LstmBackward {
  LstmForward pass;  // as given to forward, but with a scratch of backward's size
  ConstMatrix dy;
  Matrix dx;                      // optional: the first layer has no use for it
  LstmTensors<Matrix> gradients;  // fp32
  bool accumulate = false;        // add to the gradients
  LstmState<ConstMatrix> d_last;
  LstmState<Matrix> d_initial;
  bool defers = false;  // a kernel that leaves room leaves the gradients of W_hh and the biases to finish_backward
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

  // Whether the recurrence of this pass leaves room on the GPU for a background stream's work.
  virtual bool leaves_room(LstmPass /*pass*/, int /*sequences*/) const { return false; }
  // Queues what LstmBackward::defers left out. The stream must have waited for backward.
  virtual void finish_backward(const LstmBackward& /*op*/, Stream& /*stream*/) {}
};

}  // namespace lockstep

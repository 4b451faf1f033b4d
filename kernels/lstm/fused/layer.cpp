// Everything in a fused layer that is not recurrent: large cuBLAS products over all tokens, both directions at once.
#include <algorithm>
#include <array>

#include "kernels/convert/convert.hpp"
#include "kernels/convert/transpose.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/lstm/fused/padding.hpp"
#include "kernels/lstm/fused/recurrence.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep::fused {
namespace {

// The sizes of one call. Where one is odd, a matrix passes through a padded copy, which is otherwise empty.
struct Sizes {
  Geometry geometry;
  Index tokens = 0;
  int sequences = 0;
  Index inputs = 0;
  const Recurrence& recurrence;
  int compute_capability = 0;
  bool needs_previous_hidden = true;

  DType dtype() const { return operand_type(geometry.precision); }
  Index state_cols() const { return Index{geometry.directions} * geometry.padded(); }
  int y_units() const { return round_up(geometry.hidden, recurrence.units_in_access()); }

  Matrix padded_x(Carver& memory) const {
    return inputs % geometry.alignment() == 0 ? Matrix{}
                                              : memory.matrix(dtype(), tokens, round_up(inputs, geometry.alignment()));
  }
  Matrix padded_y(Carver& memory) const {
    return y_units() == geometry.hidden ? Matrix{} : memory.matrix(dtype(), tokens * geometry.directions, y_units());
  }
  // Hopper's tf32 instructions take only operands whose inner dimension is contiguous. cuBLAS turns one round at
  // little cost, but loses over a third of its speed with both. So a large weight gradient first transposes its b.
  Matrix transposed_operand(Carver& memory) const {
    constexpr Index kFewestRows = 1536;
    constexpr Index kFewestProducts = Index{1} << 31;
    constexpr Index kLineValues = 32;
    const Index rows = Index{geometry.gates()} * geometry.padded();
    const bool gains = geometry.precision == Precision::tf32 && compute_capability == 90 && rows >= kFewestRows &&
                       rows * geometry.padded() * tokens >= kFewestProducts;
    return gains ? memory.matrix(dtype(), std::max(round_up(inputs, geometry.alignment()), state_cols()),
                                 round_up(tokens, kLineValues))
                 : Matrix{};
  }
  Matrix padded_weights(Carver& memory, DType type, Index cols) const {
    if (geometry.padded() == geometry.hidden && cols % geometry.alignment() == 0) return {};
    return memory.matrix(type, geometry.gate_cols(), round_up(cols, geometry.alignment()));
  }
};

template <class View>
View padded_or(Matrix padded, View plain) {
  return padded.present() ? padded : plain;
}

// The b of a weight gradient's product, with a row for each token or else transposed.
struct TokenOperand {
  ConstMatrix values;
  bool transposed = false;

  // `room` may be absent.
  static TokenOperand of(ConstMatrix by_token, Matrix room, Index first_row, Stream& stream) {
    if (!room.present()) return {by_token};
    const Matrix by_column = room.row_range(first_row, by_token.cols).col_range(0, by_token.rows);
    transpose(by_token, by_column, as_cuda(stream));
    return {by_column, true};
  }
};

struct Saved {
  Matrix sums;
  Matrix gates;  // the sums that have an input
  Matrix previous_state;
  Matrix previous_hidden;
  std::byte* recurrent_weights;
  Matrix padded_weights;
  Matrix padded_x;

  Saved(Carver& memory, const Sizes& sizes)
      : sums(memory.matrix(sizes.dtype(), sizes.tokens, sizes.geometry.sum_cols())),
        gates(sums.col_range(0, sizes.geometry.gate_cols())),
        previous_state(memory.matrix(sizes.dtype(), sizes.tokens, sizes.state_cols())),
        previous_hidden(
            memory.matrix(sizes.dtype(), sizes.needs_previous_hidden ? sizes.tokens : 0, sizes.state_cols())),
        recurrent_weights(memory.bytes(sizes.recurrence.weight_bytes())),
        padded_weights(sizes.padded_weights(memory, sizes.dtype(), sizes.inputs)),
        padded_x(sizes.padded_x(memory)) {}
};

struct RecurrenceScratch {
  std::byte* own;
  Matrix padded_y;

  RecurrenceScratch(Carver& memory, const Sizes& sizes, Pass pass)
      : own(memory.bytes(sizes.recurrence.scratch_bytes(pass, sizes.sequences))), padded_y(sizes.padded_y(memory)) {}
};

struct BackwardScratch {
  RecurrenceScratch recurrence;
  Matrix padded_dx;
  Matrix d_input_weights;
  Matrix d_recurrent_weights;
  Matrix transposed_operand;
  Matrix bias_parts;

  BackwardScratch(Carver& memory, const Sizes& sizes)
      : recurrence(memory, sizes, Pass::backward),
        padded_dx(sizes.padded_x(memory)),
        d_input_weights(sizes.padded_weights(memory, DType::f32, sizes.inputs)),
        d_recurrent_weights(sizes.padded_weights(memory, DType::f32, sizes.geometry.hidden)),
        transposed_operand(sizes.transposed_operand(memory)),
        bias_parts(memory.matrix(DType::f32, sizes.recurrence.bias_parts(sizes.sequences), sizes.geometry.sum_cols())) {
  }
};

template <class View>
auto pointers_of(const LstmState<View>& state) {
  using Float = typename View::template Element<float>;
  return States<Float>{state.hidden.template at<float>(), state.cells.template at<float>()};
}

class FusedLstm final : public LstmKernel {
 public:
  FusedLstm(const LstmShape& shape, std::shared_ptr<const Recurrence> recurrence, CudaStream& stream)
      : shape_(shape), geometry_(geometry_of(shape)), recurrence_(std::move(recurrence)), stream_(stream) {}

  LstmWorkspace workspace(const PackedLayout& layout) override {
    const Sizes sizes = sizes_of(layout);
    return {.saved = carved_bytes<Saved>(sizes),
            .forward_scratch = carved_bytes<RecurrenceScratch>(sizes, Pass::forward),
            .backward_scratch = carved_bytes<BackwardScratch>(sizes)};
  }

  void forward(const LstmForward& op) override {
    require(!shape_.starts_from_zero || !op.initial.present(), "a layer that starts from zero has no initial state");
    const Sizes sizes = sizes_of(op.layout);
    const auto saved = carve<Saved>(op.saved, sizes);
    const auto scratch = carve<RecurrenceScratch>(op.scratch, sizes, Pass::forward);

    if (saved.padded_x.present()) launch(Convert{.from = op.x, .to = saved.padded_x}, stream_);
    if (saved.padded_weights.present()) pad_weights(geometry_, op.weights.input, saved.padded_weights, stream_);
    multiply({.a = padded_or(saved.padded_x, op.x),
              .b = padded_or(saved.padded_weights, op.weights.input),
              .transpose_b = true,
              .c = saved.gates});

    RecurrenceArguments arguments = common_arguments(op, sizes, saved, scratch);
    arguments.weights = recurrence_->weights_for(Pass::forward, op.weights.recurrent, saved.recurrent_weights, stream_);
    arguments.y = padded_or(scratch.padded_y, op.y).data;
    arguments.entering = pointers_of(op.initial);
    if (geometry_.state_is_hidden()) arguments.entering.own = arguments.entering.hidden;
    arguments.leaving = pointers_of(op.last);
    recur(Pass::forward, arguments, op.around);
    if (scratch.padded_y.present()) launch(Convert{.from = scratch.padded_y, .to = by_direction(op.y)}, stream_);
  }

  void backward(const LstmBackward& op) override {
    const Sizes sizes = sizes_of(op.pass.layout);
    const auto saved = carve<Saved>(op.pass.saved, sizes);
    const auto scratch = carve<BackwardScratch>(op.pass.scratch, sizes);

    const Matrix padded_dy = scratch.recurrence.padded_y;
    if (padded_dy.present()) launch(Convert{.from = by_direction(op.dy), .to = padded_dy}, stream_);
    RecurrenceArguments arguments = common_arguments(op.pass, sizes, saved, scratch.recurrence);
    arguments.weights =
        recurrence_->weights_for(Pass::backward, op.pass.weights.recurrent, saved.recurrent_weights, stream_);
    arguments.dy = padded_or(padded_dy, op.dy).data;
    arguments.bias_parts = scratch.bias_parts.at<float>();
    arguments.entering = pointers_of(op.d_last);
    arguments.leaving = pointers_of(op.d_initial);
    recur(Pass::backward, arguments, op.pass.around);

    const auto x = TokenOperand::of(padded_or(saved.padded_x, op.pass.x), scratch.transposed_operand, 0, stream_);
    multiply({.a = saved.gates,
              .transpose_a = true,
              .b = x.values,
              .transpose_b = x.transposed,
              .c = padded_or(scratch.d_input_weights, op.gradients.input),
              .accumulate = op.accumulate && !scratch.d_input_weights.present()});
    unpad(scratch.d_input_weights, op.gradients.input, op.accumulate, stream_);
    if (!op.defers) finish_backward(op, stream_);
    if (!op.dx.present()) return;
    multiply({.a = saved.gates,
              .b = padded_or(saved.padded_weights, op.pass.weights.input),
              .c = padded_or(scratch.padded_dx, op.dx)});
    if (scratch.padded_dx.present()) launch(Convert{.from = scratch.padded_dx, .to = op.dx}, stream_);
  }

  bool leaves_room(Pass pass, int sequences) const override {
    constexpr double kLargestShare = 0.76;
    return recurrence_->blocks(pass, sequences) <= kLargestShare * stream_.device().multiprocessors;
  }

  void finish_backward(const LstmBackward& op, Stream& stream) override {
    const Sizes sizes = sizes_of(op.pass.layout);
    const auto saved = carve<Saved>(op.pass.saved, sizes);
    const auto scratch = carve<BackwardScratch>(op.pass.scratch, sizes);

    // A first step that starts from zero adds nothing to W_hh's gradient.
    const Index units = geometry_.padded();
    const Index skipped = has_blank_first_step(op.pass) ? sizes.sequences : 0;
    const auto later_steps = [&](ConstMatrix matrix, bool in_reverse) {
      return matrix.row_range(in_reverse ? 0 : skipped, sizes.tokens - skipped);
    };
    std::array<TokenOperand, 2> previous;
    for (int direction = 0; direction < geometry_.directions; ++direction) {
      const ConstMatrix h = y_is_previous_hidden(op.pass) ? later_steps(op.pass.y, direction == 0)
                                                          : later_steps(saved.previous_hidden, direction == 1);
      previous.at(direction) = TokenOperand::of(h.col_range(direction * units, units), scratch.transposed_operand,
                                                direction * units, stream);
    }

    // The rows of that gradient for neighbouring gates are one product where their sums are neighbours too.
    const Matrix d_recurrent = padded_or(scratch.d_recurrent_weights, op.gradients.recurrent);
    const auto product_for = [&](int direction, int first_sum, int count) {
      const Index first_gate = direction * geometry_.gates() + geometry_.recurrent_gate(first_sum);
      const Matrix d_sums = saved.sums.col_range(geometry_.first_col(direction, first_sum), count * units);
      return Gemm{.a = later_steps(d_sums, direction == 1),
                  .transpose_a = true,
                  .b = previous.at(direction).values,
                  .transpose_b = previous.at(direction).transposed,
                  .c = d_recurrent.row_range(first_gate * units, count * units),
                  .accumulate = op.accumulate && !scratch.d_recurrent_weights.present(),
                  .precision = shape_.precision};
    };
    const auto multiply_gates = [&](int first_sum, int count) {
      if (geometry_.directions == 1) return launch(product_for(0, first_sum, count), stream);
      multiply_both(product_for(0, first_sum, count), product_for(1, first_sum, count), as_cuda(stream));
    };
    const bool together = geometry_.gates() == kSums;
    multiply_gates(0, together ? kSums : geometry_.gates() - 1);
    if (!together) multiply_gates(kSums - 1, 1);
    unpad(scratch.d_recurrent_weights, op.gradients.recurrent, op.accumulate, stream);
    sum_bias_parts(geometry_, scratch.bias_parts, op.gradients, op.accumulate, as_cuda(stream));
  }

 private:
  Sizes sizes_of(const PackedLayout& layout) const {
    return {geometry_,
            layout.host.tokens,
            layout.host.sequences,
            shape_.inputs,
            *recurrence_,
            stream_.device().compute_capability,
            !shape_.starts_from_zero || !y_is_previous_hidden({.layout = layout})};
  }

  // If all sequences are equally long and start from zero, a direction's first step is a block of rows whose h is zero.
  static bool has_blank_first_step(const LstmForward& op) {
    const PackedIndex& index = op.layout.host;
    return index.steps > 1 && index.tokens == Index{index.sequences} * index.steps && !op.initial.hidden.present();
  }
  // The h that any other token started from is then y a whole step away.
  bool y_is_previous_hidden(const LstmForward& op) const {
    return has_blank_first_step(op) && geometry_.padded() == geometry_.hidden;
  }

  // y or dy with a row for each token and direction.
  template <class View>
  View by_direction(View y) const {
    return y.reshaped(y.rows * shape_.directions, shape_.hidden);
  }

  RecurrenceArguments common_arguments(const LstmForward& op, const Sizes& sizes, const Saved& saved,
                                       const RecurrenceScratch& scratch) const {
    return {.geometry = geometry_,
            .index = op.layout.device,
            .sums = saved.sums.data,
            .previous_state = saved.previous_state.data,
            .previous_hidden = y_is_previous_hidden(op) ? nullptr : saved.previous_hidden.data,
            .input_bias = op.weights.input_bias.at<float>(),
            .recurrent_bias = op.weights.recurrent_bias.at<float>(),
            .y_units = sizes.y_units(),
            .scratch = scratch.own};
  }

  void recur(Pass pass, const RecurrenceArguments& arguments, const AroundRecurrence& around) const {
    if (around.before) around.before();
    recurrence_->run(pass, arguments, stream_);
    if (around.after) around.after();
  }

  void unpad(Matrix padded, Matrix gradient, bool accumulate, Stream& stream) const {
    if (padded.present()) unpad_gradient(geometry_, padded, gradient, accumulate, as_cuda(stream));
  }

  void multiply(Gemm product) const {
    product.precision = shape_.precision;
    launch(product, stream_);
  }

  LstmShape shape_;
  Geometry geometry_;
  std::shared_ptr<const Recurrence> recurrence_;
  CudaStream& stream_;
};

}  // namespace

std::unique_ptr<LstmKernel> make_layer(const LstmShape& shape, std::shared_ptr<const Recurrence> recurrence,
                                       CudaStream& stream) {
  return std::make_unique<FusedLstm>(shape, std::move(recurrence), stream);
}

}  // namespace lockstep::fused

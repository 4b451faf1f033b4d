// Everything in a fused layer that is not recurrent: large cuBLAS products over all tokens, both directions at once.
#include "kernels/convert/convert.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/lstm/fused/fused.hpp"
#include "kernels/lstm/fused/rearrange.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep::fused {
namespace {

// The sizes of one call.
struct Plan {
  Geometry geometry;
  Index tokens = 0;
  Index inputs = 0;
  std::vector<Wave> waves;
  const Recurrence& recurrence;

  // cuBLAS is several times slower on rows that are not a multiple of 16 bytes.
  Index padded_inputs() const { return round_up(inputs, 8); }
  Matrix padded_copy_of_x(Carver& memory) const {
    return padded_inputs() == inputs ? Matrix{} : memory.matrix(DType::bf16, tokens, padded_inputs());
  }
  // With an odd hidden size, y and dy pass through a copy that has a column more in each direction.
  Matrix padded_copy_of_y(Carver& memory) const {
    if (geometry.even() == geometry.hidden) return {};
    return memory.matrix(DType::bf16, tokens * geometry.directions, geometry.even());
  }
  Index state_cols() const { return Index{geometry.directions} * geometry.padded(); }
};

struct Saved {
  Matrix gates;
  Matrix previous_cells;
  Matrix previous_hidden;
  Matrix input_weights;
  Matrix padded_x;

  Saved(Carver& memory, const Plan& plan)
      : gates(memory.matrix(DType::bf16, plan.tokens, plan.geometry.gate_cols())),
        previous_cells(memory.matrix(DType::f32, plan.tokens, plan.state_cols())),
        previous_hidden(memory.matrix(DType::bf16, plan.tokens, plan.state_cols())),
        input_weights(memory.matrix(DType::bf16, plan.geometry.gate_cols(), plan.padded_inputs())),
        padded_x(plan.padded_copy_of_x(memory)) {}

  ConstMatrix x(const LstmForward& op) const { return padded_x.present() ? padded_x : op.x; }
};

struct RecurrenceScratch {
  std::byte* fragments;
  std::byte* mailboxes;
  Matrix padded_y;

  // The first wave is the largest.
  RecurrenceScratch(Carver& memory, const Plan& plan, Pass pass)
      : fragments(memory.bytes(fragment_bytes(plan.geometry))),
        mailboxes(memory.bytes(plan.recurrence.mailbox_bytes(pass, plan.waves.front()))),
        padded_y(plan.padded_copy_of_y(memory)) {}
};

struct BackwardScratch {
  RecurrenceScratch recurrence;
  Matrix padded_dx;
  Matrix d_input_weights;
  Matrix d_recurrent_weights;
  Matrix bias_parts;

  BackwardScratch(Carver& memory, const Plan& plan)
      : recurrence(memory, plan, Pass::backward),
        padded_dx(plan.padded_copy_of_x(memory)),
        d_input_weights(memory.matrix(DType::f32, plan.geometry.gate_cols(), plan.padded_inputs())),
        d_recurrent_weights(memory.matrix(DType::f32, plan.geometry.gate_cols(), plan.geometry.padded())),
        bias_parts(memory.matrix(DType::f32, plan.waves.back().first_group + plan.waves.back().groups,
                                 plan.geometry.gate_cols())) {}
};

class FusedLstm final : public LstmKernel {
 public:
  FusedLstm(const LstmShape& shape, std::unique_ptr<Recurrence> recurrence, CudaStream& stream)
      : shape_(shape), recurrence_(std::move(recurrence)), stream_(stream) {}

  LstmWorkspace workspace(const PackedLayout& layout) override {
    const Plan forward = plan_for(layout, Pass::forward);
    return {.saved = carved_bytes<Saved>(forward),
            .forward_scratch = carved_bytes<RecurrenceScratch>(forward, Pass::forward),
            .backward_scratch = carved_bytes<BackwardScratch>(plan_for(layout, Pass::backward))};
  }

  void forward(const LstmForward& op) override {
    const Plan plan = plan_for(op.layout, Pass::forward);
    const auto saved = carve<Saved>(op.saved, plan);
    const auto scratch = carve<RecurrenceScratch>(op.scratch, plan, Pass::forward);

    if (saved.padded_x.present()) launch(Convert{.from = op.x, .to = saved.padded_x}, stream_);
    interleave_gates(plan.geometry, op.weights.input, saved.input_weights, stream_);
    multiply({.a = saved.x(op), .b = saved.input_weights, .transpose_b = true, .c = saved.gates});
    const Matrix padded_y = scratch.padded_y;
    recur(Pass::forward, plan, op, saved, scratch, {.y = padded_y.present() ? padded_y.data : op.y.data});
    if (padded_y.present())
      launch(Convert{.from = padded_y, .to = op.y.reshaped(padded_y.rows, shape_.hidden)}, stream_);
  }

  void backward(const LstmBackward& op) override {
    const Plan plan = plan_for(op.pass.layout, Pass::backward);
    const auto saved = carve<Saved>(op.pass.saved, plan);
    const auto scratch = carve<BackwardScratch>(op.pass.scratch, plan);

    const Matrix padded_dy = scratch.recurrence.padded_y;
    if (padded_dy.present())
      launch(Convert{.from = op.dy.reshaped(padded_dy.rows, shape_.hidden), .to = padded_dy}, stream_);
    recur(Pass::backward, plan, op.pass, saved, scratch.recurrence,
          {.dy = padded_dy.present() ? padded_dy.data : op.dy.data, .bias_parts = scratch.bias_parts.at<float>()});
    const Matrix d_gates = saved.gates;

    const Index units = plan.geometry.padded();
    for (Index direction = 0; direction < shape_.directions; ++direction) {
      multiply({.a = d_gates.col_range(direction * units * kGates, units * kGates),
                .transpose_a = true,
                .b = saved.previous_hidden.col_range(direction * units, units),
                .c = scratch.d_recurrent_weights.row_range(direction * units * kGates, units * kGates)});
    }
    multiply({.a = d_gates, .transpose_a = true, .b = saved.x(op.pass), .c = scratch.d_input_weights});
    restore_gradients(plan.geometry, {scratch.d_input_weights, scratch.d_recurrent_weights, scratch.bias_parts},
                      op.gradients, op.accumulate, stream_);

    if (!op.dx.present()) return;
    multiply({.a = d_gates, .b = saved.input_weights, .c = scratch.padded_dx.present() ? scratch.padded_dx : op.dx});
    if (scratch.padded_dx.present()) launch(Convert{.from = scratch.padded_dx, .to = op.dx}, stream_);
  }

 private:
  Plan plan_for(const PackedLayout& layout, Pass pass) const {
    return {geometry_of(shape_), layout.host.tokens, shape_.inputs,
            plan_waves(layout.host.sequences, shape_.directions, recurrence_->resident_groups(pass)), *recurrence_};
  }

  void recur(Pass pass, const Plan& plan, const LstmForward& op, const Saved& saved, const RecurrenceScratch& scratch,
             RecurrenceArguments arguments) {
    arrange_fragments(plan.geometry, pass, op.weights.recurrent, scratch.fragments, stream_);
    arguments.geometry = plan.geometry;
    arguments.index = op.layout.device;
    arguments.fragments = scratch.fragments;
    arguments.gates = saved.gates.data;
    arguments.previous_cells = saved.previous_cells.at<float>();
    arguments.previous_hidden = saved.previous_hidden.data;
    arguments.input_bias = op.weights.input_bias.at<float>();
    arguments.recurrent_bias = op.weights.recurrent_bias.at<float>();
    arguments.mailboxes = scratch.mailboxes;
    for (const Wave& wave : plan.waves) {
      arguments.wave = wave;
      stream_.zero(scratch.mailboxes, recurrence_->mailbox_bytes(pass, wave));
      recurrence_->run(pass, arguments, stream_);
    }
  }

  void multiply(Gemm product) {
    product.precision = Precision::bf16;
    launch(product, stream_);
  }

  LstmShape shape_;
  std::unique_ptr<Recurrence> recurrence_;
  CudaStream& stream_;
};

}  // namespace

std::unique_ptr<LstmKernel> make_layer(const LstmShape& shape, std::unique_ptr<Recurrence> recurrence,
                                       CudaStream& stream) {
  return std::make_unique<FusedLstm>(shape, std::move(recurrence), stream);
}

}  // namespace lockstep::fused

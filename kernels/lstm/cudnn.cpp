// cuDNN is called once a layer, not once for the stack: a multi-layer call yields all its gradients at the end, which
// would leave the exchange nothing to overlap with.
#include <fmt/format.h>

#include <array>

#include "kernels/convert/convert.hpp"
#include "kernels/lstm/implementations.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/cuda/cudnn.hpp"

namespace lockstep {
namespace {

using TensorDescriptor = Handle<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using SequenceDescriptor = Handle<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

class CudnnLstm final : public LstmKernel {
 public:
  CudnnLstm(const LstmShape& shape, CudaStream& stream)
      : shape_(shape),
        stream_(stream),
        dtype_(operand_type(shape.precision)),
        cudnn_type_(cudnn_type_of(dtype_)),
        handle_(open_cudnn(stream)) {
    check_cudnn(cudnnCreateRNNDescriptor(OutHandle(rnn_)), "creating a descriptor");
    check_cudnn(cudnnCreateRNNDataDescriptor(OutHandle(x_)), "creating a descriptor");
    check_cudnn(cudnnCreateRNNDataDescriptor(OutHandle(y_)), "creating a descriptor");
    check_cudnn(cudnnCreateTensorDescriptor(OutHandle(state_)), "creating a descriptor");
    check_cudnn(cudnnCreateTensorDescriptor(OutHandle(unused_)), "creating a descriptor");

    // The default math type would allow TF32, so true fp32 has to be asked for.
    const cudnnMathType_t math = shape.precision == Precision::fp32   ? CUDNN_FMA_MATH
                                 : shape.precision == Precision::tf32 ? CUDNN_DEFAULT_MATH
                                                                      : CUDNN_TENSOR_OP_MATH;
    const auto hidden = static_cast<int>(shape.hidden);
    check_cudnn(cudnnSetRNNDescriptor_v8(
                    rnn_.get(), CUDNN_RNN_ALGO_STANDARD, shape.cell == CellKind::gru ? CUDNN_GRU : CUDNN_LSTM,
                    CUDNN_RNN_DOUBLE_BIAS, shape.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                    CUDNN_LINEAR_INPUT, cudnn_type_, CUDNN_DATA_FLOAT, math, static_cast<int>(shape.inputs), hidden,
                    hidden, 1, nullptr, CUDNN_RNN_PADDED_IO_DISABLED),
                "describing the LSTM");
    check_cudnn(cudnnGetRNNWeightSpaceSize(handle_.get(), rnn_.get(), &weight_bytes_), "sizing the weights");
  }

  LstmWorkspace workspace(const PackedLayout& layout) override {
    describe(layout.host);
    return {.saved = carved_bytes<Saved>(*this, layout.host),
            .forward_scratch = carved_bytes<ForwardScratch>(*this, layout.host),
            .backward_scratch = carved_bytes<BackwardScratch>(*this, layout.host)};
  }

  void forward(const LstmForward& op) override {
    describe(op.layout.host);
    const auto saved = carve<Saved>(op.saved, *this, op.layout.host);
    const auto scratch = carve<ForwardScratch>(op.scratch, *this, op.layout.host);
    for_each_tensor(op.weights, saved.weights,
                    [&](ConstMatrix ours, Matrix theirs) { launch(Convert{.from = ours, .to = theirs}, stream_); });
    const LstmState<Matrix> initial = saved.initial.like(op.initial);
    const LstmState<Matrix> last = scratch.last.like(op.last);
    hand_over(op.initial, initial);
    check_cudnn(cudnnRNNForward(handle_.get(), rnn_.get(), CUDNN_FWD_MODE_TRAINING, op.layout.device.lengths, x_.get(),
                                op.x.data, y_.get(), op.y.data, state_.get(), initial.hidden.data, last.hidden.data,
                                state_.get(), initial.cells.data, last.cells.data, weight_bytes_, saved.weights,
                                work_bytes_, scratch.work, reserve_bytes_, saved.reserve),
                "LSTM forward");
    take_back(last, op.last);
  }

  void backward(const LstmBackward& op) override {
    const LstmForward& pass = op.pass;
    describe(pass.layout.host);
    const auto saved = carve<Saved>(pass.saved, *this, pass.layout.host);
    const auto scratch = carve<BackwardScratch>(pass.scratch, *this, pass.layout.host);
    const LstmState<Matrix> initial = saved.initial.like(pass.initial);
    const LstmState<Matrix> d_last = scratch.d_last.like(op.d_last);
    const LstmState<Matrix> d_initial = scratch.d_initial.like(op.d_initial);
    hand_over(op.d_last, d_last);

    const int* lengths = pass.layout.device.lengths;
    check_cudnn(cudnnRNNBackwardData_v8(handle_.get(), rnn_.get(), lengths, y_.get(), pass.y.data, op.dy.data, x_.get(),
                                        op.dx.present() ? op.dx.data : scratch.unwanted_dx.data, state_.get(),
                                        initial.hidden.data, d_last.hidden.data, d_initial.hidden.data, state_.get(),
                                        initial.cells.data, d_last.cells.data, d_initial.cells.data, weight_bytes_,
                                        saved.weights, work_bytes_, scratch.work, reserve_bytes_, saved.reserve),
                "LSTM backward");
    take_back(d_initial, op.d_initial);
    stream_.zero(scratch.gradients, weight_bytes_);  // cuDNN only ever adds to it
    check_cudnn(
        cudnnRNNBackwardWeights_v8(handle_.get(), rnn_.get(), CUDNN_WGRAD_MODE_ADD, lengths, x_.get(), pass.x.data,
                                   state_.get(), initial.hidden.data, y_.get(), pass.y.data, weight_bytes_,
                                   scratch.gradients, work_bytes_, scratch.work, reserve_bytes_, saved.reserve),
        "LSTM weight gradients");
    for_each_tensor(op.gradients, scratch.gradients, [&](Matrix ours, Matrix theirs) {
      launch(Convert{.from = theirs, .to = ours, .accumulate = op.accumulate}, stream_);
    });
  }

 private:
  // Room for a state as cuDNN has it: in the operand type, with one direction's rows after the other's.
  struct StateRoom {
    Matrix hidden;
    Matrix cells;

    StateRoom(Carver& memory, const CudnnLstm& lstm, const PackedIndex& index)
        : hidden(memory.matrix(lstm.dtype_, Index{lstm.shape_.directions} * index.sequences, lstm.shape_.hidden)),
          cells(memory.matrix(hidden.dtype, hidden.rows, hidden.cols)) {}

    // The matrices that `ours` has. cuDNN takes a null pointer as an absent one.
    template <class View>
    LstmState<Matrix> like(const LstmState<View>& ours) const {
      return {ours.hidden.present() ? hidden : Matrix{}, ours.cells.present() ? cells : Matrix{}};
    }
  };

  struct Saved {
    std::byte* weights;
    std::byte* reserve;
    StateRoom initial;

    Saved(Carver& memory, const CudnnLstm& lstm, const PackedIndex& index)
        : weights(memory.bytes(lstm.weight_bytes_)),
          reserve(memory.bytes(lstm.reserve_bytes_)),
          initial(memory, lstm, index) {}
  };

  struct ForwardScratch {
    std::byte* work;
    StateRoom last;

    ForwardScratch(Carver& memory, const CudnnLstm& lstm, const PackedIndex& index)
        : work(memory.bytes(lstm.work_bytes_)), last(memory, lstm, index) {}
  };

  struct BackwardScratch {
    std::byte* gradients;
    std::byte* work;
    Matrix unwanted_dx;
    StateRoom d_last;
    StateRoom d_initial;

    BackwardScratch(Carver& memory, const CudnnLstm& lstm, const PackedIndex& index)
        : gradients(memory.bytes(lstm.weight_bytes_)),
          work(memory.bytes(lstm.work_bytes_)),
          unwanted_dx(memory.matrix(lstm.dtype_, index.tokens, lstm.shape_.inputs)),
          d_last(memory, lstm, index),
          d_initial(memory, lstm, index) {}
  };

  // Calls visit(ours, theirs) for each direction of each matrix that is present.
  template <class View, class Visit>
  void for_each_state(const LstmState<View>& ours, const LstmState<Matrix>& theirs, const Visit& visit) const {
    for (const auto& [own, other] : {std::pair{ours.hidden, theirs.hidden}, {ours.cells, theirs.cells}}) {
      for (int direction = 0; own.present() && direction < shape_.directions; ++direction) {
        visit(own.col_range(direction * shape_.hidden, shape_.hidden), other.row_range(direction * own.rows, own.rows));
      }
    }
  }

  void hand_over(const LstmState<ConstMatrix>& ours, const LstmState<Matrix>& theirs) {
    for_each_state(ours, theirs, [&](ConstMatrix from, Matrix to) { launch(Convert{from, to}, stream_); });
  }

  void take_back(const LstmState<Matrix>& theirs, const LstmState<Matrix>& ours) {
    for_each_state(ours, theirs, [&](Matrix to, ConstMatrix from) { launch(Convert{from, to}, stream_); });
  }

  void describe(const PackedIndex& index) {
    for (const auto& [descriptor, width] : {std::pair{x_.get(), shape_.inputs}, {y_.get(), shape_.outputs()}}) {
      check_cudnn(
          cudnnSetRNNDataDescriptor(descriptor, cudnn_type_, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, index.steps,
                                    index.sequences, static_cast<int>(width), index.lengths, nullptr),
          "describing a batch");
    }
    const auto hidden = static_cast<int>(shape_.hidden);
    const std::array sizes{shape_.directions, index.sequences, hidden};
    const std::array strides{index.sequences * hidden, hidden, 1};
    check_cudnn(cudnnSetTensorNdDescriptor(state_.get(), cudnn_type_, 3, sizes.data(), strides.data()),
                "describing the state");
    check_cudnn(cudnnGetRNNTempSpaceSizes(handle_.get(), rnn_.get(), CUDNN_FWD_MODE_TRAINING, x_.get(), &work_bytes_,
                                          &reserve_bytes_),
                "sizing the workspace");
  }

  // Where cuDNN keeps one gate's weights or bias. It numbers the gates of W_ih first, then those of W_hh.
  std::byte* locate(std::byte* space, int direction, int gate, bool bias) const {
    void* weights = nullptr;
    void* biases = nullptr;
    check_cudnn(cudnnGetRNNWeightParams(handle_.get(), rnn_.get(), direction, weight_bytes_, space, gate, unused_.get(),
                                        &weights, unused_.get(), &biases),
                "finding a weight");
    return static_cast<std::byte*>(bias ? biases : weights);
  }

  // Calls visit(ours, theirs) for each tensor of each direction, both as one row.
  template <class View, class Visit>
  void for_each_tensor(const LstmTensors<View>& tensors, std::byte* space, const Visit& visit) const {
    const int gates = gates_of(shape_.cell);
    const auto pair_up = [&](View both, int first_gate, bool bias) {
      const Index size = both.size() / shape_.directions;
      for (int direction = 0; direction < shape_.directions; ++direction) {
        const Matrix theirs{locate(space, direction, first_gate, bias), dtype_, 1, size};
        require(locate(space, direction, first_gate + gates - 1, bias) ==
                    theirs.data + theirs.bytes() / gates * (gates - 1),
                "cuDNN keeps the gates of a tensor together");
        visit(both.reshaped(shape_.directions, size).row_range(direction, 1), theirs);
      }
    };
    pair_up(tensors.input, 0, false);
    pair_up(tensors.recurrent, gates, false);
    pair_up(tensors.input_bias, 0, true);
    pair_up(tensors.recurrent_bias, gates, true);
  }

  LstmShape shape_;
  CudaStream& stream_;
  DType dtype_;
  cudnnDataType_t cudnn_type_;
  CudnnHandle handle_;
  Handle<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> rnn_;
  SequenceDescriptor x_;
  SequenceDescriptor y_;
  TensorDescriptor state_;
  TensorDescriptor unused_;
  std::size_t weight_bytes_ = 0;
  std::size_t work_bytes_ = 0;
  std::size_t reserve_bytes_ = 0;
};

}  // namespace

std::string why_cudnn_unsupported(const LstmShape& shape) {
  constexpr int kLongestSequence = 65535;
  constexpr std::size_t kFirstWithBf16 = 91300;
  if (shape.longest > kLongestSequence) {
    return fmt::format("takes sequences of up to {} steps, not {}", kLongestSequence, shape.longest);
  }
  if (shape.precision != Precision::bf16 || cudnnGetVersion() >= kFirstWithBf16) return "";
  return fmt::format("needs cuDNN 9.13 for bf16, and this is version {}", cudnnGetVersion());
}

std::unique_ptr<LstmKernel> make_cudnn_lstm(const LstmShape& shape, CudaStream& stream) {
  return std::make_unique<CudnnLstm>(shape, stream);
}

}  // namespace lockstep

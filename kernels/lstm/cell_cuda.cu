#include "kernels/lstm/cell.hpp"
#include "kernels/sequence/for_each_token.cuh"

namespace lockstep {
namespace {

__device__ float sigmoid(float value) { return 1 / (1 + expf(-value)); }

// With three gates, the last value of a Quad is zero and is not stored.
template <int Gates = kGates>
__device__ Quad load_gates(ConstMatrix gates, Index row, Index unit) {
  const Index units = gates.cols / Gates;
  Quad quad{};
#pragma unroll
  for (int gate = 0; gate < Gates; ++gate) quad[gate] = load(gates, row, gate * units + unit);
  return quad;
}

template <int Gates = kGates>
__device__ void store_gates(Matrix gates, Index row, Index unit, Quad quad) {
  const Index units = gates.cols / Gates;
#pragma unroll
  for (int gate = 0; gate < Gates; ++gate) store(gates, row, gate * units + unit, quad[gate]);
}

__device__ float load_previous(const PreviousState& previous, Index row, Index unit) {
  const ConstMatrix source = previous.source(row);
  return source.present() ? *source.at<float>(row, unit) : 0.0F;
}

// Returns the gradients of i, f, g and o before activation. d_c comes from the step after and leaves for the one
// before.
__device__ Quad cell_backward(Quad gates, float previous_c, float tanh_c, float d_h, float& d_c) {
  const auto [i, f, g, o] = gates.values;
  const float through_c = d_c + d_h * o * (1 - tanh_c * tanh_c);
  d_c = through_c * f;
  return {through_c * g * i * (1 - i), through_c * previous_c * f * (1 - f), through_c * i * (1 - g * g),
          d_h * tanh_c * o * (1 - o)};
}

}  // namespace

void run_on_cuda(const LstmCell& op, CudaStream& stream) {
  for_each_element(stream, "LSTM cell", op.cells.rows, op.cells.cols, [op] __device__(Index row, Index unit) {
    const Quad sums = load_gates(op.gates, row, unit) + load_gates(op.bias, 0, unit);
    const Quad gates{sigmoid(sums[0]), sigmoid(sums[1]), tanhf(sums[2]), sigmoid(sums[3])};
    const float c = gates[1] * load_previous(op.previous_cells, row, unit) + gates[0] * gates[2];
    store_gates(op.gates, row, unit, gates);
    store(op.cells, row, unit, c);
    const float h = gates[3] * tanhf(c);
    store(op.hidden, row, unit, h);
    if (op.last.hidden.present()) store(op.last.hidden, row, unit, h);
    if (op.last.cells.present()) store(op.last.cells, row, unit, c);
  });
}

void run_on_cuda(const LstmCellBackward& op, CudaStream& stream) {
  for_each_element(stream, "LSTM cell backward", op.cells.rows, op.cells.cols, [op] __device__(Index row, Index unit) {
    const float d_h = load(op.dy, row, unit) + load(op.d_hidden, row, unit);
    float d_c = load(op.d_cells, row, unit);
    const Quad d_gates = cell_backward(load_gates(op.gates, row, unit), load_previous(op.previous_cells, row, unit),
                                       tanhf(load(op.cells, row, unit)), d_h, d_c);
    store_gates(op.d_gates, row, unit, d_gates);
    store(op.d_cells, row, unit, d_c);
  });
}

void run_on_cuda(const GruCell& op, CudaStream& stream) {
  for_each_element(stream, "GRU cell", op.state.rows, op.state.cols, [op] __device__(Index row, Index unit) {
    const Quad input = load_gates<kGruGates>(op.gates, row, unit);
    Quad recurrent = load_gates<kGruGates>(op.bias, 0, unit);
    if (row < op.products.rows) recurrent = recurrent + load_gates<kGruGates>(op.products, row, unit);
    const float r = sigmoid(input[0] + recurrent[0]);
    const float z = sigmoid(input[1] + recurrent[1]);
    const float n = tanhf(input[2] + r * recurrent[2]);
    const float h = (1 - z) * n + z * load_previous(op.previous, row, unit);
    store_gates<kGruGates>(op.gates, row, unit, {r, z, n});
    store(op.recurrent_candidate, row, unit, recurrent[2]);
    store(op.state, row, unit, h);
    store(op.hidden, row, unit, h);
    if (op.last.present()) store(op.last, row, unit, h);
  });
}

void run_on_cuda(const GruCellBackward& op, CudaStream& stream) {
  for_each_element(stream, "GRU cell backward", op.dy.rows, op.dy.cols, [op] __device__(Index row, Index unit) {
    const Quad gates = load_gates<kGruGates>(op.gates, row, unit);
    const float r = gates[0];
    const float z = gates[1];
    const float n = gates[2];
    const float d_h = load(op.dy, row, unit) + load(op.d_hidden, row, unit);
    const float d_n = d_h * (1 - z) * (1 - n * n);
    const float d_r = d_n * load(op.recurrent_candidate, row, unit) * r * (1 - r);
    const float d_z = d_h * (load_previous(op.previous, row, unit) - n) * z * (1 - z);
    store_gates<kGruGates>(op.d_gates, row, unit, {d_r, d_z, d_n});
    store_gates<kGruGates>(op.d_products, row, unit, {d_r, d_z, d_n * r});
    store(op.d_hidden, row, unit, d_h * z);
  });
}

void run_on_cuda(const PreviousHidden& op, CudaStream& stream) {
  const Index hidden = op.y.cols / op.directions;
  for_each_token(stream, "shifting h", op.layout.device, [=] __device__(Index row, TokenPlace at, Index first) {
    for (int direction = 0; direction < op.directions; ++direction) {
      const int source = op.source_row(at, direction);
      const ConstMatrix whole = source < 0 ? op.initial : op.y;
      const ConstMatrix from = whole.unchecked_cols(direction * hidden, hidden);
      const Matrix to = op.previous.unchecked_cols(direction * hidden, hidden);
#pragma unroll 4
      for (Index col = first; col < hidden; col += kTokenStride) {
        store_quad(to, row, col, whole.present() ? load_quad(from, source < 0 ? at.slot : source, col) : Quad{});
      }
    }
  });
}

}  // namespace lockstep

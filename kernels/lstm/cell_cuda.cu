#include "kernels/lstm/cell.hpp"
#include "kernels/lstm/cell_math.cuh"
#include "kernels/sequence/for_each_token.cuh"

namespace lockstep {
namespace {

__device__ float sigmoid(float value) { return 1 / (1 + expf(-value)); }

__device__ Quad load_gates(ConstMatrix gates, Index row, Index unit) {
  const Index units = gates.cols / kGates;
  Quad quad;
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) quad[gate] = load(gates, row, gate * units + unit);
  return quad;
}

__device__ void store_gates(Matrix gates, Index row, Index unit, Quad quad) {
  const Index units = gates.cols / kGates;
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) store(gates, row, gate * units + unit, quad[gate]);
}

__device__ float load_or_zero(ConstMatrix matrix, Index row, Index col) {
  return row < matrix.rows ? load(matrix, row, col) : 0.0F;
}

}  // namespace

void run_on_cuda(const LstmCell& op, CudaStream& stream) {
  for_each_element(stream, "LSTM cell", op.cells.rows, op.cells.cols, [op] __device__(Index row, Index unit) {
    const Quad sums = load_gates(op.gates, row, unit) + load_gates(op.bias, 0, unit);
    const Quad gates{sigmoid(sums[0]), sigmoid(sums[1]), tanhf(sums[2]), sigmoid(sums[3])};
    const float c = gates[1] * load_or_zero(op.previous_cells, row, unit) + gates[0] * gates[2];
    store_gates(op.gates, row, unit, gates);
    store(op.cells, row, unit, c);
    store(op.hidden, row, unit, gates[3] * tanhf(c));
  });
}

void run_on_cuda(const LstmCellBackward& op, CudaStream& stream) {
  for_each_element(stream, "LSTM cell backward", op.cells.rows, op.cells.cols, [op] __device__(Index row, Index unit) {
    const float d_h = load(op.dy, row, unit) + load_or_zero(op.d_hidden, row, unit);
    float d_c = row < op.d_hidden.rows ? load(op.d_cells, row, unit) : 0.0F;
    const Quad d_gates = cell_backward(load_gates(op.gates, row, unit), load_or_zero(op.previous_cells, row, unit),
                                       tanhf(load(op.cells, row, unit)), d_h, d_c);
    store_gates(op.d_gates, row, unit, d_gates);
    store(op.d_cells, row, unit, d_c);
  });
}

void run_on_cuda(const PreviousHidden& op, CudaStream& stream) {
  const Index hidden = op.y.cols / op.directions;
  for_each_token(stream, "shifting h", op.layout.device, [=] __device__(Index row, TokenPlace at, Index first) {
    for (int direction = 0; direction < op.directions; ++direction) {
      const int source = op.source_row(at, direction);
      const ConstMatrix from = op.y.unchecked_cols(direction * hidden, hidden);
      const Matrix to = op.previous.unchecked_cols(direction * hidden, hidden);
#pragma unroll 4
      for (Index col = first; col < hidden; col += kTokenStride) {
        store_quad(to, row, col, source < 0 ? Quad{} : load_quad(from, source, col));
      }
    }
  });
}

}  // namespace lockstep

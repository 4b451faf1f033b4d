#include <array>

#include "kernels/lstm/cell.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

constexpr Index kCostOfAUnit = 32;

template <class View>
auto split_gates(const View& gates, Index row) {
  const Index units = gates.cols / kGates;
  return std::array{row_of(gates, row, 0, units), row_of(gates, row, units, units),
                    row_of(gates, row, 2 * units, units), row_of(gates, row, 3 * units, units)};
}

}  // namespace

void run_on_cpu(const LstmCell& op, int threads) {
  require_fp32(op.gates, op.cells, op.hidden);
  parallel_for(op.cells.rows, kCostOfAUnit * op.cells.cols, threads, [&](Index row) {
    row_of(op.gates, row) += row_of(op.bias, 0);
    auto [i, f, g, o] = split_gates(op.gates, row);
    i = i.logistic();
    f = f.logistic();
    g = g.tanh();
    o = o.logistic();
    auto c = row_of(op.cells, row);
    c = i * g;
    if (row < op.previous_cells.rows) c += f * row_of(op.previous_cells, row);
    row_of(op.hidden, row) = o * c.tanh();
  });
}

void run_on_cpu(const LstmCellBackward& op, int threads) {
  require_fp32(op.gates, op.dy, op.d_gates);
  parallel_for(op.cells.rows, kCostOfAUnit * op.cells.cols, threads, [&](Index row) {
    const auto [i, f, g, o] = split_gates(op.gates, row);
    auto [d_i, d_f, d_g, d_o] = split_gates(op.d_gates, row);
    auto d_c = row_of(op.d_cells, row);
    auto& d_h = d_i;  // two results serve as scratch until they are computed
    auto& tanh_c = d_g;

    d_h = row_of(op.dy, row);
    if (row < op.d_hidden.rows) {
      d_h += row_of(op.d_hidden, row);
    } else {
      d_c.setZero();
    }
    tanh_c = row_of(op.cells, row).tanh();
    d_c += d_h * o * (1 - tanh_c.square());
    d_o = d_h * tanh_c * o * (1 - o);
    d_i = d_c * g * i * (1 - i);
    d_g = d_c * i * (1 - g.square());
    if (row < op.previous_cells.rows) {
      d_f = d_c * row_of(op.previous_cells, row) * f * (1 - f);
    } else {
      d_f.setZero();
    }
    d_c *= f;
  });
}

void run_on_cpu(const PreviousHidden& op, int threads) {
  require_fp32(op.y, op.previous);
  const Index hidden = op.y.cols / op.directions;
  parallel_for(op.y.rows, op.y.cols, threads, [&](Index row) {
    const TokenPlace at = op.layout.device.place(static_cast<int>(row));
    row_of(op.previous, row).setZero();
    for (int direction = 0; direction < op.directions; ++direction) {
      const int source = op.source_row(at, direction);
      if (source < 0) continue;
      row_of(op.previous, row, direction * hidden, hidden) = row_of(op.y, source, direction * hidden, hidden);
    }
  });
}

}  // namespace lockstep

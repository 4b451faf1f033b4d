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

template <class View>
auto split_gru_gates(const View& gates, Index row) {
  const Index units = gates.cols / kGruGates;
  return std::array{row_of(gates, row, 0, units), row_of(gates, row, units, units),
                    row_of(gates, row, 2 * units, units)};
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
    if (const ConstMatrix& previous = op.previous_cells.source(row); previous.present()) c += f * row_of(previous, row);
    row_of(op.hidden, row) = o * c.tanh();
    if (op.last.hidden.present()) row_of(op.last.hidden, row) = row_of(op.hidden, row);
    if (op.last.cells.present()) row_of(op.last.cells, row) = c;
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

    d_h = row_of(op.dy, row) + row_of(op.d_hidden, row);
    tanh_c = row_of(op.cells, row).tanh();
    d_c += d_h * o * (1 - tanh_c.square());
    d_o = d_h * tanh_c * o * (1 - o);
    d_i = d_c * g * i * (1 - i);
    d_g = d_c * i * (1 - g.square());
    if (const ConstMatrix& previous = op.previous_cells.source(row); previous.present()) {
      d_f = d_c * row_of(previous, row) * f * (1 - f);
    } else {
      d_f.setZero();
    }
    d_c *= f;
  });
}

void run_on_cpu(const GruCell& op, int threads) {
  require_fp32(op.gates, op.state, op.hidden);
  const Index units = op.state.cols;
  parallel_for(op.state.rows, kCostOfAUnit * units, threads, [&](Index row) {
    auto [r, z, n] = split_gru_gates(op.gates, row);
    auto r_and_z = row_of(op.gates, row, 0, 2 * units);
    auto candidate = row_of(op.recurrent_candidate, row);
    r_and_z += row_of(op.bias, 0, 0, 2 * units);
    candidate = row_of(op.bias, 0, 2 * units, units);
    if (row < op.products.rows) {
      r_and_z += row_of(op.products, row, 0, 2 * units);
      candidate += row_of(op.products, row, 2 * units, units);
    }
    r_and_z = r_and_z.logistic();
    n = (n + r * candidate).tanh();
    auto h = row_of(op.state, row);
    h = (1 - z) * n;
    if (const ConstMatrix& previous = op.previous.source(row); previous.present()) h += z * row_of(previous, row);
    row_of(op.hidden, row) = h;
    if (op.last.present()) row_of(op.last, row) = h;
  });
}

void run_on_cpu(const GruCellBackward& op, int threads) {
  require_fp32(op.gates, op.dy, op.d_gates);
  parallel_for(op.dy.rows, kCostOfAUnit * op.dy.cols, threads, [&](Index row) {
    const auto [r, z, n] = split_gru_gates(op.gates, row);
    auto [d_r, d_z, d_n] = split_gru_gates(op.d_gates, row);
    auto d_h = row_of(op.d_hidden, row);
    d_h += row_of(op.dy, row);
    d_n = d_h * (1 - z) * (1 - n.square());
    d_r = d_n * row_of(op.recurrent_candidate, row) * r * (1 - r);
    d_z = -n;
    if (const ConstMatrix& previous = op.previous.source(row); previous.present()) d_z += row_of(previous, row);
    d_z *= d_h * z * (1 - z);
    d_h *= z;
    row_of(op.d_products, row) = row_of(op.d_gates, row);
    split_gru_gates(op.d_products, row).back() *= r;
  });
}

void run_on_cpu(const PreviousHidden& op, int threads) {
  require_fp32(op.y, op.previous);
  const Index hidden = op.y.cols / op.directions;
  parallel_for(op.y.rows, op.y.cols, threads, [&](Index row) {
    const TokenPlace at = op.layout.device.place(static_cast<int>(row));
    if (op.initial.present()) {
      row_of(op.previous, row) = row_of(op.initial, at.slot);
    } else {
      row_of(op.previous, row).setZero();
    }
    for (int direction = 0; direction < op.directions; ++direction) {
      const int source = op.source_row(at, direction);
      if (source < 0) continue;
      row_of(op.previous, row, direction * hidden, hidden) = row_of(op.y, source, direction * hidden, hidden);
    }
  });
}

}  // namespace lockstep

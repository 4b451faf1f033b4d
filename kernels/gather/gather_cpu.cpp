#include <cstring>

#include "kernels/gather/gather.hpp"

namespace lockstep {

void run_on_cpu(const GatherRows& op, int /*threads*/) {
  for (Index row = 0; row < op.to.rows; ++row) {
    const Matrix to = op.to.row_range(row, 1);
    std::memcpy(to.data, op.from.row_range(op.ids[row], 1).data, to.bytes());
  }
}

void run_on_cpu(const GatherSequences& op, int /*threads*/) {
  for (const GatheredMatrix& matrix : {op.inputs, op.targets}) {
    for (int row = 0; matrix.to.present() && row < matrix.to.rows; ++row) {
      const Matrix to = matrix.to.row_range(row, 1);
      std::memcpy(to.data, matrix.table.row_range(matrix.source_row(op.layout.device.place(row)), 1).data, to.bytes());
    }
  }
}

void run_on_cpu(const FetchBytes& op, int /*threads*/) { std::memcpy(op.to, op.from, op.count); }

}  // namespace lockstep

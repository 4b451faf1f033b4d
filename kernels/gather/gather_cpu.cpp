#include <cstring>

#include "kernels/gather/gather.hpp"

namespace lockstep {

void run_on_cpu(const GatherRows& op, int /*threads*/) {
  for (Index row = 0; row < op.to.rows; ++row) {
    const Matrix to = op.to.row_range(row, 1);
    std::memcpy(to.data, op.from.row_range(op.ids[row], 1).data, to.bytes());
  }
}

}  // namespace lockstep

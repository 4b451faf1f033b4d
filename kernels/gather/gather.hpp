#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// Row i of `to` becomes row ids[i] of `from`. Bound by memory bandwidth.
struct GatherRows {
  const Index* ids = nullptr;
  ConstMatrix from;
  Matrix to;

  void validate() const {
    require(ids != nullptr && from.cols == to.cols && from.dtype == to.dtype && to.dtype != DType::i32,
            "GatherRows: the rows are alike, and hold real numbers");
  }
};

// A matrix of a packed batch, and the table that it is cut from. Values of any type keep their bits.
struct GatheredMatrix {
  ConstMatrix table;
  const Index* first_rows = nullptr;  // by slot
  bool by_step = true;                // each step takes the table's next row; otherwise all take the first
  Matrix to;                          // a row a token, or a row a slot; optional

  LOCKSTEP_HOST_DEVICE Index source_row(TokenPlace at) const { return first_rows[at.slot] + (by_step ? at.step : 0); }

  void validate(const PackedIndex& index) const {
    if (!to.present()) return;
    require(first_rows != nullptr && table.cols == to.cols && table.dtype == to.dtype,
            "GatherSequences: a table's rows are like those of the batch");
    require(to.rows == index.tokens || to.rows == index.sequences, "GatherSequences: a row a token or a row a slot");
  }
};

// Makes a packed batch of sequences that are runs of a table's rows, and may overlap. Bound by memory bandwidth.
struct GatherSequences {
  PackedLayout layout;
  GatheredMatrix inputs;
  GatheredMatrix targets;

  void validate() const {
    inputs.validate(layout.host);
    targets.validate(layout.host);
  }
};

// Copies a few kilobytes from pinned memory with a kernel. A copy engine would need a stream of its own and an event,
// or stall the kernels around it.
struct FetchBytes {
  static constexpr std::size_t kUnit = 16;  // both addresses and the count are multiples of this

  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::size_t count = 0;

  void validate() const {
    require((reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to) | count) % kUnit == 0,
            "FetchBytes: the block is aligned");
  }
};

void run_on_cpu(const GatherRows& op, int threads);
void run_on_cuda(const GatherRows& op, CudaStream& stream);
void run_on_cpu(const GatherSequences& op, int threads);
void run_on_cuda(const GatherSequences& op, CudaStream& stream);
void run_on_cpu(const FetchBytes& op, int threads);
void run_on_cuda(const FetchBytes& op, CudaStream& stream);

}  // namespace lockstep

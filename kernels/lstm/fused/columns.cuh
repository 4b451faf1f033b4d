// How a thread of a fused kernel finds its units in the layer's matrices.
#pragma once

#include "kernels/lstm/fused/recurrence.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::fused {

// This thread's place in every row of a matrix. An address is one multiply-add.
template <class Element>
class Column {
 public:
  __device__ Column(const void* matrix, int cols, int col, bool exists)
      : first_(__cvta_generic_to_global(static_cast<const Element*>(matrix) + (exists ? col : 0))),
        row_bytes_(cols * sizeof(Element)),
        exists_(exists) {}

  // A negative row stands for a step that the sequence does not have.
  __device__ bool has(int row) const { return row >= 0 && exists_; }
  __device__ std::size_t address(int row) const {
    std::size_t address = 0;
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(address) : "r"(row), "r"(row_bytes_), "l"(first_));
    return address + offset_;
  }
  __device__ Column moved(int cols, bool exists = true) const {
    Column column = *this;
    column.exists_ = exists_ && exists;
    column.offset_ += cols * sizeof(Element);
    return column;
  }
  template <class Access>
  __device__ Access* at(int row) const {
    return static_cast<Access*>(__cvta_global_to_generic(address(row)));
  }
  template <class Access>
  __device__ void store(int row, Access value) const {
    if (has(row)) *at<Access>(row) = value;
  }

 private:
  std::size_t first_;
  unsigned row_bytes_;
  bool exists_;
  unsigned offset_ = 0;
};

// The same in each of the four sums of a row.
template <class Element>
class SumColumns {
 public:
  __device__ SumColumns(Column<Element> first, Geometry geometry, int direction)
      : first_(first),
        stride_(geometry.padded()),
        last_(geometry.first_col(direction, kSums - 1) - geometry.first_col(direction, 0)) {}

  __device__ Column<Element> operator[](int sum) const { return first_.moved(sum + 1 < kSums ? sum * stride_ : last_); }

 private:
  Column<Element> first_;
  int stride_;
  int last_;
};

// The first of this thread's units.
struct OwnUnits {
  const RecurrenceArguments& arguments;
  int direction;
  int unit;

  // In a matrix with `width` columns for each direction.
  template <class Element>
  __device__ Column<Element> column(const void* matrix, int width) const {
    return {matrix, arguments.geometry.directions * width, direction * width + unit, matrix != nullptr && unit < width};
  }
  template <class Element>
  __device__ SumColumns<Element> sum_columns(const void* matrix) const {
    const Geometry& geometry = arguments.geometry;
    return {{matrix, geometry.sum_cols(), geometry.first_col(direction, 0) + unit, unit < geometry.padded()},
            geometry,
            direction};
  }

  // The sum of the two biases for the unit `offset` further on.
  __device__ float bias(int sum, int offset) const {
    const Geometry& geometry = arguments.geometry;
    const int input = geometry.weight_row(direction, geometry.input_gate(sum), unit + offset);
    const int recurrent = geometry.weight_row(direction, geometry.recurrent_gate(sum), unit + offset);
    return (input < 0 ? 0 : arguments.input_bias[input]) + (recurrent < 0 ? 0 : arguments.recurrent_bias[recurrent]);
  }

  __device__ float load_state(const float* states, int slot, int offset) const {
    return has_state(states, slot, offset) ? states[state_index(slot, offset)] : 0;
  }
  __device__ void store_state(float* states, int slot, int offset, float value) const {
    if (has_state(states, slot, offset)) states[state_index(slot, offset)] = value;
  }

 private:
  __device__ bool has_state(const float* states, int slot, int offset) const {
    return states != nullptr && slot >= 0 && slot < arguments.index.sequences &&
           unit + offset < arguments.geometry.hidden;
  }
  __device__ Index state_index(int slot, int offset) const {
    const Geometry& geometry = arguments.geometry;
    return (Index{slot} * geometry.directions + direction) * geometry.hidden + unit + offset;
  }
};

// A step counts from each sequence's own start, which in reverse is its last token. So both directions have the same
// schedule: sequences are in order of length, and drop out as they end.
__device__ inline int length_of(const RecurrenceArguments& arguments, int slot) {
  return slot >= 0 && slot < arguments.index.sequences ? __ldg(arguments.index.lengths + slot) : 0;
}

// Adding the slot gives a packed row, which is negative where the sequence has no such step.
__device__ inline int first_row_of(const RecurrenceArguments& arguments, int direction, int length, int step) {
  constexpr int kNoRow = -(1 << 30);
  if (static_cast<unsigned>(step) >= length) return kNoRow;
  return __ldg(arguments.index.offsets + (direction == 1 ? length - 1 - step : step));
}

// The first step has a product only if there is an initial h, or its gradient is wanted.
template <Pass ThePass>
__device__ int first_step_with_product(const RecurrenceArguments& arguments) {
  return (ThePass == Pass::forward ? arguments.entering.hidden : arguments.leaving.hidden) == nullptr ? 1 : 0;
}

}  // namespace lockstep::fused

// Scaled dot-product attention within each sequence of a packed batch. For one sequence, with a row a step:
//
//   weights = softmax(queries memory^T / sqrt(width))      along each row
//   context = weights memory                               so the memory is both the keys and the values
//
// There is no mask to apply: a packed sequence has no padding to attend to. The weights, steps x steps of them, are
// never stored. Forward keeps one number per token, the log of its softmax's sum, and backward works them out again
// from that. So memory grows with the tokens, and only time with the square of a length.
#pragma once

#include <cmath>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// Every matrix has one row for each token. All but log_sums have the same type.
struct Attention {
  PackedLayout layout;
  ConstMatrix queries;  // [tokens, width]
  ConstMatrix memory;   // [tokens, width]
  Matrix features;      // [tokens, 2 width]: the query, then its context, as the layer above takes them
  Matrix log_sums;      // [tokens, 1], fp32

  LOCKSTEP_HOST_DEVICE Index width() const { return queries.cols; }
  LOCKSTEP_HOST_DEVICE float scale() const { return 1 / sqrtf(static_cast<float>(width())); }

  void validate() const {
    require(queries.rows == layout.host.tokens && memory.same_shape(queries) && features.rows == queries.rows &&
                features.cols == 2 * width() && log_sums.rows == queries.rows && log_sums.cols == 1,
            "Attention: the shapes agree");
    require(memory.dtype == queries.dtype && features.dtype == queries.dtype && log_sums.dtype == DType::f32,
            "Attention: the types agree");
  }
};

// With d_context the right half of d_features, and * elementwise:
//
//   d_scores  = weights * (d_context memory^T - each row's d_context . context) / sqrt(width)
//   d_queries = d_scores memory + the left half of d_features
//   d_memory  = d_scores^T queries + weights^T d_context
struct AttentionBackward {
  Attention pass;  // as forward left it
  ConstMatrix d_features;
  Matrix d_queries;
  Matrix d_memory;

  void validate() const {
    pass.validate();
    require(
        d_features.same_shape(pass.features) && d_queries.same_shape(pass.queries) && d_memory.same_shape(pass.memory),
        "AttentionBackward: each gradient has its value's shape");
    const DType dtype = pass.queries.dtype;
    require(d_features.dtype == dtype && d_queries.dtype == dtype && d_memory.dtype == dtype,
            "AttentionBackward: the types agree");
  }
};

void run_on_cpu(const Attention& op, int threads);
void run_on_cuda(const Attention& op, CudaStream& stream);
void run_on_cpu(const AttentionBackward& op, int threads);
void run_on_cuda(const AttentionBackward& op, CudaStream& stream);

}  // namespace lockstep

// One launch for each pass. A block owns 32 steps of one sequence, and walks over the sequence's tiles. No two blocks
// add to one element, so there are no atomics.
//
// At the workload's size a sequence is one tile and a row one chunk. A block then reads, multiplies and writes once,
// and latency is the whole cost. Long sequences are bound by shared memory's bandwidth. Rows too wide for one block's
// registers are shared among several, each of which works out the same scores.
#include "kernels/attention/attention.hpp"
#include "kernels/attention/block.cuh"

namespace lockstep {
namespace attention {
namespace {

// A softmax over scores that come a tile at a time. Weights are relative to the largest score so far, so what has been
// summed must shrink when a larger one comes. The threads of a row each hold a copy.
struct RunningSoftmax {
  float largest = -INFINITY;
  float sum = 0;

  // Turns this thread's scores into weights, and returns the factor for the earlier ones.
  __device__ float add(Quad& scores) {
    const float own = fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    const float now = fmaxf(largest, over_row_threads(own, [](float left, float right) { return fmaxf(left, right); }));
    const float shrink = expf(largest - now);
#pragma unroll
    for (float& score : scores.values) score = expf(score - now);
    sum = sum * shrink + sum_over_row((scores[0] + scores[1]) + (scores[2] + scores[3]));
    largest = now;
    return shrink;
  }
};

template <class T>
__device__ void replace(Chunk<T>& tile, const Fetched<T>& next) {
  __syncthreads();
  next.store(tile);
  __syncthreads();
}

template <class T, int Held>
__global__ void __launch_bounds__(kBlockThreads, 2) forward_kernel(const Attention op) {
  __shared__ Chunk<T> queries, memory;
  __shared__ Square<float> scores;
  __shared__ Square<T> weights;
  __shared__ float shrink[kTileSteps];
  const Block<T, Held> block(op);
  if (block.first() >= block.length()) return;
  const int query_row = block.row_in(block.first());
  const float scale = op.scale();

  RunningSoftmax softmax;
  ChunkSums<T> context[Held];
  for (int first = 0; first < block.length(); first += kTileSteps) {
    const bool reads_queries = first == 0 || !block.kOneChunk;
    const int memory_row = block.row_in(first);
    SquareSums products;
    for (int chunk = 0; chunk < block.chunks(); ++chunk) {
      const Fetched<T> next_queries(op.queries, reads_queries ? query_row : -1, chunk);
      const Fetched<T> next_memory(op.memory, memory_row, chunk);
      __syncthreads();
      if (reads_queries) next_queries.store(queries);
      next_memory.store(memory);
      __syncthreads();
      add_product(queries, memory, products);
    }
    products.for_each([&](int row, int col, float product) {
      scores.at[row][col] = first + col < block.length() ? product * scale : -INFINITY;
    });
    __syncthreads();

    const int col = place_in_row() * kQuad;
    Quad values = quad_at(scores, col);
    const float factor = softmax.add(values);
    if (col == 0) shrink[moved_row()] = factor;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) weights.at[moved_row()][col + i] = T(values[i]);
    __syncthreads();
    block.for_each_held(context, [&](int chunk, ChunkSums<T>& sums) {
      if (!block.kOneChunk) replace(memory, Fetched<T>(op.memory, memory_row, chunk));
      sums.for_each([&](int row, int /*col*/, float& sum) { sum *= shrink[row]; });
      add_product(weights, memory, sums);
    });
  }

  block.for_each_quad(context, [&](int row, Index col, Quad sums) {
    store_quad(op.features.unchecked_cols(0, op.width()), row, col, load_quad(op.queries, row, col));
    store_quad(op.features.unchecked_cols(op.width(), op.width()), row, col, sums * (1 / softmax.sum));
    if (col == 0) *op.log_sums.at<float>(row) = softmax.largest + logf(softmax.sum);
  });
}

// A query's gradient sums over the memory, and a memory step's over the queries. So both sides work out the same
// d_scores: side 0 owns queries and walks over the memory, and side 1 owns memory and walks over the queries.
template <class T, int Held>
__global__ void __launch_bounds__(kBlockThreads, 2) backward_kernel(const AttentionBackward op) {
  __shared__ Chunk<T> queries, d_context, memory;
  __shared__ Square<T> weights, d_scores;  // a row for each of the block's own steps
  __shared__ float log_sums[kTileSteps], means[kTileSteps];
  const Attention& pass = op.pass;
  const Block<T, Held> block(pass);
  if (block.first() >= block.length()) return;
  const bool owns_queries = blockIdx.z == 0;
  const Index width = pass.width();
  const float scale = pass.scale();

  ChunkSums<T> gradient[Held];
  for (int first = 0; first < block.length(); first += kTileSteps) {
    const int first_query = owns_queries ? block.first() : first;
    const int first_memory = owns_queries ? first : block.first();
    const bool reads_queries = !owns_queries || first == 0 || !block.kOneChunk;
    const bool reads_memory = owns_queries || first == 0 || !block.kOneChunk;
    const int query_row = reads_queries ? block.row_in(first_query) : -1;
    const int memory_row = reads_memory ? block.row_in(first_memory) : -1;
    const float log_sum = query_row >= 0 ? *pass.log_sums.at<float>(query_row) : INFINITY;

    SquareSums products;
    SquareSums d_weights;
    float mean = 0;
    for (int chunk = 0; chunk < block.chunks(); ++chunk) {
      const Fetched<T> next_queries(pass.queries, query_row, chunk);
      const Fetched<T> next_d_context(op.d_features.unchecked_cols(width, width), query_row, chunk);
      const Fetched<T> context(pass.features.unchecked_cols(width, width), query_row, chunk);
      const Fetched<T> next_memory(pass.memory, memory_row, chunk);
      mean += sum_over_row(next_d_context.dot(context));
      __syncthreads();
      if (reads_queries) {
        next_queries.store(queries);
        next_d_context.store(d_context);
        if (place_in_row() == 0) means[moved_row()] = mean;
        if (place_in_row() == 1) log_sums[moved_row()] = log_sum;
      }
      if (reads_memory) next_memory.store(memory);
      __syncthreads();
      add_product(queries, memory, products);
      add_product(d_context, memory, d_weights);
    }

#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const int query = SquareSums::row(i);
      const int step = SquareSums::col(0, i);
      const bool exists = first_memory + step < block.length();  // a query that does not has an infinite log_sum
      const float weight = exists ? expf(products.parts[0][i] * scale - log_sums[query]) : 0;
      const int own = owns_queries ? query : step;
      const int other = owns_queries ? step : query;
      weights.at[own][other] = T(weight);
      d_scores.at[own][other] = T(weight * (d_weights.parts[0][i] - means[query]) * scale);
    }
    __syncthreads();
    block.for_each_held(gradient, [&](int chunk, ChunkSums<T>& sums) {
      if (owns_queries) {
        if (!block.kOneChunk) replace(memory, Fetched<T>(pass.memory, memory_row, chunk));
        return add_product(d_scores, memory, sums);
      }
      if (!block.kOneChunk) {
        const Fetched<T> next_d_context(op.d_features.unchecked_cols(width, width), query_row, chunk);
        replace(queries, Fetched<T>(pass.queries, query_row, chunk));
        replace(d_context, next_d_context);
      }
      add_product(d_scores, queries, sums);
      add_product(weights, d_context, sums);
    });
  }

  block.for_each_quad(gradient, [&](int row, Index col, Quad sums) {
    if (!owns_queries) return store_quad(op.d_memory, row, col, sums);
    store_quad(op.d_queries, row, col, sums + load_quad(op.d_features.unchecked_cols(0, width), row, col));
  });
}

template <class T, int Held>
void start(const Attention& op, CudaStream& stream) {
  forward_kernel<T, Held><<<Block<T, Held>::grid(op, 1), kBlockThreads, 0, stream.native()>>>(op);
}

template <class T, int Held>
void start(const AttentionBackward& op, CudaStream& stream) {
  backward_kernel<T, Held><<<Block<T, Held>::grid(op.pass, 2), kBlockThreads, 0, stream.native()>>>(op);
}

template <class Operation>
void run(const Operation& op, ConstMatrix queries, CudaStream& stream) {
  const auto with = [&]<class T>(T /*type*/) {
    queries.cols <= kChunkCols<T> ? start<T, 1>(op, stream) : start<T, kMostHeld>(op, stream);
  };
  queries.dtype == DType::bf16 ? with(__nv_bfloat16()) : queries.dtype == DType::f16 ? with(__half()) : with(float());
  check_cuda(cudaGetLastError(), "attention");
}

}  // namespace
}  // namespace attention

void run_on_cuda(const Attention& op, CudaStream& stream) { attention::run(op, op.queries, stream); }
void run_on_cuda(const AttentionBackward& op, CudaStream& stream) { attention::run(op, op.pass.queries, stream); }

}  // namespace lockstep

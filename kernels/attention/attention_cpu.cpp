// A thread takes a sequence, copies its rows together, and goes through its queries a strip at a time, so that the
// weights in use stay in the cache.
#include "kernels/attention/attention.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

constexpr Index kStripRows = 64;

void multiply(const Gemm& product) {
  product.validate();
  run_on_cpu(product, 1);
}

struct Sequence {
  const PackedIndex& index;
  int slot;

  int length() const { return index.lengths[slot]; }

  RowMajorFloats gather(ConstMatrix tokens) const {
    RowMajorFloats steps(length(), tokens.cols);
    for (int step = 0; step < length(); ++step) row_of(view_of(steps), step) = row_of(tokens, index.row(slot, step));
    return steps;
  }

  void scatter(ConstMatrix steps, Matrix tokens) const {
    for (int step = 0; step < length(); ++step) row_of(tokens, index.row(slot, step)) = row_of(steps, step);
  }

  // Calls visit(first step, steps).
  template <class Visit>
  void for_each_strip(const Visit& visit) const {
    for (Index first = 0; first < length(); first += kStripRows) visit(first, std::min(kStripRows, length() - first));
  }
};

// Slots are in order of length, so threads take them in turn and not in runs.
template <class Visit>
void for_each_sequence(const Attention& op, int threads, const Visit& visit) {
  const PackedIndex& index = op.layout.device;
  const int workers = std::min(threads, index.sequences);
  parallel_for(workers, Index{index.tokens} / workers * index.steps * op.width() / 2, threads, [&](Index worker) {
    for (auto slot = static_cast<int>(worker); slot < index.sequences; slot += workers) visit(Sequence{index, slot});
  });
}

RowMajorFloats row_products(ConstMatrix left, ConstMatrix right) {
  RowMajorFloats products(left.rows, right.rows);
  multiply({.a = left, .b = right, .transpose_b = true, .c = view_of(products)});
  return products;
}

}  // namespace

void run_on_cpu(const Attention& op, int threads) {
  require_fp32(op.queries);
  for_each_sequence(op, threads, [&](const Sequence& sequence) {
    RowMajorFloats queries = sequence.gather(op.queries);
    RowMajorFloats memory = sequence.gather(op.memory);
    RowMajorFloats context(sequence.length(), op.width());
    RowMajorFloats log_sums(sequence.length(), 1);
    sequence.for_each_strip([&](Index first, Index count) {
      RowMajorFloats weights = row_products(view_of(queries).row_range(first, count), view_of(memory));
      for (Index row = 0; row < count; ++row) {
        auto weight = row_of(view_of(weights), row);
        const float largest = op.scale() * weight.maxCoeff();  // subtracted, so that exp cannot overflow
        weight = (op.scale() * weight - largest).exp();
        const float sum = weight.sum();
        weight /= sum;
        log_sums(first + row) = largest + std::log(sum);
      }
      multiply({.a = view_of(weights), .b = view_of(memory), .c = view_of(context).row_range(first, count)});
    });
    sequence.scatter(view_of(queries), op.features.unchecked_cols(0, op.width()));
    sequence.scatter(view_of(context), op.features.unchecked_cols(op.width(), op.width()));
    sequence.scatter(view_of(log_sums), op.log_sums);
  });
}

void run_on_cpu(const AttentionBackward& op, int threads) {
  const Attention& pass = op.pass;
  require_fp32(pass.queries);
  for_each_sequence(pass, threads, [&](const Sequence& sequence) {
    RowMajorFloats queries = sequence.gather(pass.queries);
    RowMajorFloats memory = sequence.gather(pass.memory);
    const RowMajorFloats log_sums = sequence.gather(pass.log_sums);
    RowMajorFloats d_queries = sequence.gather(op.d_features.unchecked_cols(0, pass.width()));
    RowMajorFloats d_context = sequence.gather(op.d_features.unchecked_cols(pass.width(), pass.width()));
    RowMajorFloats d_memory = RowMajorFloats::Zero(sequence.length(), pass.width());
    sequence.for_each_strip([&](Index first, Index count) {
      const auto strip = [&](RowMajorFloats& steps) { return view_of(steps).row_range(first, count); };
      RowMajorFloats weights = row_products(strip(queries), view_of(memory));
      RowMajorFloats d_scores = row_products(strip(d_context), view_of(memory));
      for (Index row = 0; row < count; ++row) {
        auto weight = row_of(view_of(weights), row);
        auto d_score = row_of(view_of(d_scores), row);
        weight = (pass.scale() * weight - log_sums(first + row)).exp();
        const float mean = (weight * d_score).sum();  // the same as d_context . context
        d_score = weight * (d_score - mean) * pass.scale();
      }
      const Matrix sums = view_of(d_memory);
      multiply({.a = view_of(d_scores), .b = view_of(memory), .c = strip(d_queries), .accumulate = true});
      multiply({.a = view_of(d_scores), .transpose_a = true, .b = strip(queries), .c = sums, .accumulate = true});
      multiply({.a = view_of(weights), .transpose_a = true, .b = strip(d_context), .c = sums, .accumulate = true});
    });
    sequence.scatter(view_of(d_queries), op.d_queries);
    sequence.scatter(view_of(d_memory), op.d_memory);
  });
}

}  // namespace lockstep

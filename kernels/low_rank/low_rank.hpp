// The arithmetic of PowerSGD (Vogels, Karimireddy and Jaggi, 2019): one step of the power method gives a matrix M the
// approximation P Q^T, in which P and Q have only `rank` columns.
//
// One launch serves several matrices. With so few columns, every product is bound by memory bandwidth, and the three
// stages together pass over the gradients seven times. No sum uses atomics, so two runs give the same bits.
#pragma once

#include <cmath>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

constexpr int kLargestLowRank = 32;

// Everything is fp32 and contiguous. The factors are stored transposed, so each of their columns is a row.
struct LowRankMatrix {
  int rows = 0;
  int cols = 0;
  float* gradient = nullptr;  // [rows, cols]
  float* error = nullptr;     // [rows, cols]: what earlier steps did not send
  float* p = nullptr;         // [rank, rows]
  float* q = nullptr;         // [rank, cols]
  float* own_q = nullptr;     // [rank, cols]: q before it is summed over the ranks
  float* last_q = nullptr;    // [rank, cols]: where the next step's power method starts
};

enum class LowRankStage {
  project,     // error += gradient, which makes it M; P = M last_q
  factorize,   // makes the columns of P orthonormal; Q = own_q = M^T P
  reconstruct  // gradient = P Q^T; error -= P own_q^T; last_q = Q
};

struct LowRankStep {
  static constexpr int kMostMatrices = 16;

  LowRankStage stage = LowRankStage::project;
  int rank = 0;
  int count = 0;
  LowRankMatrix matrices[kMostMatrices]{};  // NOLINT(modernize-avoid-c-arrays): device code indexes it

  void validate() const {
    require(rank > 0 && rank <= kLargestLowRank && count > 0 && count <= kMostMatrices,
            "LowRankStep: a rank from 1 to 32, and from 1 to 16 matrices");
  }
};

// Cholesky QR: if P^T P = L L^T, then P L^-T has orthonormal columns. It needs one sum over P's rows, where
// Gram-Schmidt needs one for each column. It squares the condition number, which is why it works in double.
struct Orthonormalizer {
  double lower[kLargestLowRank][kLargestLowRank];  // NOLINT(modernize-avoid-c-arrays): it lies in shared memory

  // Takes P^T P in the lower triangle, and leaves L there, with its diagonal inverted. A column that depends on those
  // before it gets 0, and so becomes zero. A value that is not finite spreads, so that the optimizer notices it.
  LOCKSTEP_HOST_DEVICE void factor(int rank) {
    constexpr double kLeastIndependence = 1e-10;
    for (int i = 0; i < rank; ++i) {
      const double squared_length = lower[i][i];
      for (int j = 0; j <= i; ++j) {
        double rest = lower[i][j];
        for (int k = 0; k < j; ++k) rest -= lower[i][k] * lower[j][k];
        const bool dependent = squared_length == 0 || rest < kLeastIndependence * squared_length;
        lower[i][j] = j < i ? rest * lower[j][j] : dependent ? 0 : 1 / sqrt(rest);
      }
    }
  }

  // Transforms one row of P, whose elements are `stride` apart. `kRank` is at least `rank`.
  template <int kRank>
  LOCKSTEP_HOST_DEVICE void apply(float* row, int stride, int rank) const {
    double values[kRank];  // NOLINT(modernize-avoid-c-arrays): it lies in registers
    for (int i = 0; i < kRank; ++i) values[i] = i < rank ? row[Index{i} * stride] : 0;
    for (int i = 0; i < kRank; ++i) {
      if (i >= rank) break;
      for (int j = 0; j < i; ++j) values[i] -= lower[i][j] * values[j];
      values[i] *= lower[i][i];
      row[Index{i} * stride] = static_cast<float>(values[i]);
    }
  }
};

// A zero in last_q would stay zero for ever if its whole column were zero, so the old value is kept instead.
LOCKSTEP_HOST_DEVICE inline void keep_for_next_step(float& last_q, float q) {
  if (q != 0) last_q = q;
}

void run_on_cpu(const LowRankStep& op, int threads);
void run_on_cuda(const LowRankStep& op, CudaStream& stream);

}  // namespace lockstep

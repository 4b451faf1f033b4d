#include <atomic>

#include "kernels/optimizer/optimizer.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

// Returns false if a gradient was not finite. All is passed by value: what a loop reads through a closure, GCC reads
// again after each store, and it then leaves the loop scalar, or with AVX-512 turns each access into a far slower
// gather.
template <class Rule>
bool update_slice(float* weights, const float* gradients, float clip, Index first, Index end, const Rule rule) {
  int bad = 0;
#pragma omp simd reduction(| : bad)
  for (Index i = first; i < end; ++i) {
    const float gradient = clip * gradients[i];
    bad |= static_cast<int>(GradientAlarm::is_bad(gradient));
    rule(i, weights[i], gradient);
  }
  return bad == 0;
}

// Calls rule(i, weight, clipped gradient) for every parameter.
template <class Rule>
void update_each(const WeightUpdate& update, int threads, const Rule& rule) {
  require_fp32(update.weights, update.gradients);
  require(!update.rounded_weights.present(), "the CPU keeps no 16-bit weights");
  if (overflowed(update.unless_overflowed)) return;
  const float clip = update.clipping.factor();
  float* weights = update.weights.at<float>();
  const float* gradients = update.gradients.at<float>();
  std::atomic<bool> any_bad = false;
  parallel_slices(update.weights.cols, 4, threads, [=, &any_bad](Index first, Index count) {
    if (!update_slice(weights, gradients, clip, first, first + count, rule)) any_bad = true;
  });
  if (any_bad) update.alarm.raise();
}

}  // namespace

void run_on_cpu(const SgdStep& op, int threads) {
  update_each(op.update, threads, [op](Index /*i*/, float& weight, float gradient) { op.apply(weight, gradient); });
}

void run_on_cpu(const AdamStep& op, int threads) {
  const AdamRule rule = AdamRule(op).with_bias_of(op);
  float* mean = op.mean.at<float>();
  float* mean_square = op.mean_square.at<float>();
  update_each(op.update, threads,
              [=](Index i, float& weight, float gradient) { rule.apply(weight, gradient, mean[i], mean_square[i]); });
}

}  // namespace lockstep

#include <numeric>
#include <vector>

#include "kernels/mlp/fused_passes.hpp"
#include "kernels/mlp/fused_steps.hpp"
#include "kernels/runtime/clock.hpp"

namespace lockstep {
namespace {

struct OneThread {
  static constexpr int kSize = 1;
  static constexpr int kLanes = 1;

  static int thread() { return 0; }
  static std::uint64_t now() { return Clock::now().time_since_epoch().count(); }
  static void sync() {}
  static void fetch(float* to, const float* from) { std::memcpy(to, from, sizeof(float)); }
  static void await_fetches() {}
  static float sum(const float* values, int count) { return std::accumulate(values, values + count, 0.0F); }
  static mlp::Vec4 sum_split_tiles(const mlp::Tile& /*sums*/, int /*split_threads*/) {
    throw std::logic_error("broken contract: one thread's plan splits no sum");
  }
};

}  // namespace

void run_on_cpu(const FusedMlpSteps& op, int /*threads*/) {
  const mlp::FusedPlan plan(op.shape, OneThread::kSize);
  std::vector<mlp::Vec4> memory(plan.size);
  std::vector<mlp::UpdateRule> rules;
  rules.reserve(op.losses.cols);
  for (Index step = 0; step < op.losses.cols; ++step) rules.push_back(mlp::UpdateRule::of(op, step));
  mlp::FusedSteps<OneThread, mlp::TiledPasses<OneThread>>(op, plan, memory.data()).run(rules.data());
}

}  // namespace lockstep

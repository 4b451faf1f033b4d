#pragma once

#include <array>
#include <optional>

#include "comm/exchange/exchange.hpp"
#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"
#include "engine/train/loss_scaler.hpp"
#include "kernels/optimizer/optimizer.hpp"
#include "kernels/optimizer/schedule.hpp"

namespace lockstep {

enum class OptimizerKind { sgd, adam, adamw };

constexpr const char* name_of(OptimizerKind kind) {
  return kind == OptimizerKind::sgd ? "sgd" : kind == OptimizerKind::adam ? "adam" : "adamw";
}

// The arguments of one update. Each matrix is one fp32 row on the device, with an element for each weight.
struct UpdatePass {
  Matrix weights;
  ConstMatrix gradients;        // summed over the ranks, and clipped
  std::array<Matrix, 2> state;  // the rule's own rows, which start as zeros and are kept in checkpoints
  float learning_rate = 0;      // as the schedule has it for this update
  float weight_decay = 0;
  Index number = 1;  // of this update, counted from 1; steps that loss scaling skipped count too
};

// The arithmetic of an optimizer that is not built in.
class UpdateRule : public Immovable {
 public:
  virtual std::string name() const = 0;
  // How many rows of UpdatePass::state it uses.
  virtual int state_rows() const { return 0; }
  // Whether each weight's update depends only on its own gradient and state. Only then can the weights be sharded: the
  // rule then gets a part of each row at a time, on a stream that cannot multiply matrices.
  virtual bool elementwise() const { return false; }
  // It only queues work. A learning rate of zero must leave the weights as they are.
  virtual void update(const UpdatePass& pass, Stream& stream) const = 0;
};

// The defaults are PyTorch's.
struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adam;
  float learning_rate = 1e-3F;
  std::optional<float> weight_decay;  // 0.01 for AdamW, else 0
  std::optional<float> clip;          // the largest norm of the whole gradient
  Schedule schedule;
  std::shared_ptr<const UpdateRule> rule;  // if it is set, it takes the place of `kind`
  std::optional<float> loss_scale;  // turns on dynamic loss scaling, from this scale. In fp16 it is on in any case

  std::string name() const { return rule ? rule->name() : name_of(kind); }
  int state_rows() const { return rule ? rule->state_rows() : kind == OptimizerKind::sgd ? 0 : 2; }
  float decay() const { return weight_decay.value_or(kind == OptimizerKind::adamw ? 0.01F : 0.0F); }
  // Updates count from 1.
  float learning_rate_at(Index update) const { return static_cast<float>(learning_rate * schedule.factor(update)); }
};

class Optimizer final : public WeightUpdater, public ShardUpdater {
 public:
  // With `shards` it has state for those ranges of the weights alone, and updates them one by one.
  Optimizer(const OptimizerOptions& options, ParameterStore& parameters, const Context& context,
            std::vector<ParameterRange> shards = {});

  // The gradients must already be summed over the ranks.
  void update(Stream& stream) override;
  bool clips() const override { return options_.clip || scaler_; }
  void update_shard(std::size_t shard, const float* squared_norm, Stream& stream) override;
  void end_update(const float* squared_norm, Stream& stream) override;
  // From now on, update() leaves these layers' parts to `background`, for the next forward pass. Each part goes from
  // its layer up to the next one given.
  void update_late(std::vector<int> layers, BackgroundWork& background);
  // From now on, update() divides the gradients by the loss scale, in the pass that finds their norm.
  void expect_scaled_gradients() { unscales_ = true; }
  // From now on, each update begins a span.
  void record_spans_in(SpanRecorder& spans) { spans_ = &spans; }

  const OptimizerOptions& options() const { return options_; }
  // Null unless the loss is scaled.
  LossScaler* scaler() const { return scaler_.get(); }
  // The ranges of the weights that it updates. Unless it is sharded, there is one with all of them.
  const std::vector<ParameterRange>& shards() const { return shards_; }
  // The state: fp32 rows that hold those ranges one after another. For Adam they are its moments, and SGD has none.
  Matrix mean() const { return state_[0]; }
  Matrix mean_square() const { return state_[1]; }
  // How many updates have been queued since the start of training, those before a resume included.
  Index updates() const { return updates_; }
  // Counts updates that were made elsewhere: by a stepper's own kernel, or before a checkpoint.
  void advance(Index updates) { updates_ += updates; }
  // Where update() has the device note the first gradient that is not finite. See GradientAlarm.
  void set_alarm(Index* first_bad_update) { first_bad_update_ = first_bad_update; }
  Index* alarm() const { return first_bad_update_; }

 private:
  // `state_offset` is where the range's state begins.
  void apply(ParameterRange range, Index state_offset, Index number, const float* squared_norm, GradientAlarm alarm,
             Stream& stream) const;
  void apply_rule(const WeightUpdate& update, const std::array<Matrix, 2>& state, Stream& stream) const;

  OptimizerOptions options_;
  ParameterStore& parameters_;
  std::vector<ParameterRange> shards_;
  std::vector<Index> state_offsets_;  // of each shard
  SpanRecorder* spans_ = nullptr;
  std::vector<int> late_layers_;
  BackgroundWork* background_ = nullptr;
  bool unscales_ = false;
  Index updates_ = 0;
  Index* first_bad_update_ = nullptr;
  Tensor squared_norm_;
  std::array<Tensor, 2> state_;
  Tensor clipped_;      // for a rule
  Tensor before_rule_;  // the weights and the state, so that a step can be undone
  std::unique_ptr<LossScaler> scaler_;
};

}  // namespace lockstep

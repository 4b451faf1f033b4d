// Queues the forward and backward passes of a small step as one graph. A step with the lengths of the one before
// replays it. Any other is recorded anew, which costs the host less than launching does.
//
// The batch's delivery, the exchange and the update stay outside. So the graph holds nothing that changes from step to
// step, and any exchange and any optimizer go with it.
#pragma once

#include "engine/train/stepper.hpp"
#include "kernels/graph/graph.hpp"

namespace lockstep {

class StepGraph {
 public:
  // Queues a step's passes, and begins their spans in the context's recorder.
  using Passes = std::function<void(const Context&)>;

  // Whether any step of this model and plan could gain by a graph.
  static bool serves(const Platform& platform, const Model& model, const StepperPlan& plan, std::size_t buckets);

  StepGraph(Platform& platform, Index parameters, GraphUse use, bool has_background);

  bool is_small(const StepBatches& batches) const;
  // Returns false, and has queued nothing, if this step should be launched kernel by kernel.
  bool queue(const StepBatches& batches, const Passes& passes);

 private:
  // All that the arguments of the passes' launches follow from.
  struct Key {
    std::vector<int> offsets;
    std::vector<const void*> addresses;
    Index targets = 0;
    CachingAllocator::TakenBlocks taken;

    bool operator==(const Key&) const = default;
  };

  Key key_of(const StepBatches& batches) const;
  void queue_timed(const Passes& passes);
  void queue_plain(Key key, const Passes& passes);

  Platform& platform_;
  Index parameters_;
  GraphUse use_;
  bool has_background_;
  Index flushes_;
  Index steps_ = 0;
  SpanRecorder no_spans_;
  std::unique_ptr<Graph> plain_;
  std::optional<Key> recorded_;   // in plain_
  std::unique_ptr<Graph> timed_;  // with an event before each layer
  std::shared_ptr<SpanPattern> pattern_;
};

}  // namespace lockstep

// Has each step's batch on the device before the step needs it. A thread makes the batches a few steps ahead, so the
// compute stream only waits for an event that has long been reached.
#pragma once

#include "engine/data/feed/batch_maker.hpp"

namespace lockstep {

class Loader {
 public:
  Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan);

  // Returns the next step's batches, which are ready in the order of the compute stream.
  StepBatches next();

 private:
  void finish_on_device(Batch& batch) const;

  LoaderResources resources_;
  DType input_type_;
  bool device_could_fill_;
  SampleSource* source_;  // the outermost decorator, if there is one
  std::vector<std::unique_ptr<SampleSource>> decorators_;
  std::unique_ptr<BatchFeed> feed_;
};

}  // namespace lockstep

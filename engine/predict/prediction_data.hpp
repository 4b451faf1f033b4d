// Reads the file to predict from, and makes the same inputs of it as training did.
#pragma once

#include "engine/data/prepare/stored_source.hpp"
#include "engine/predict/predict.hpp"

namespace lockstep::predict {

class PredictionData {
 public:
  PredictionData(const PredictOptions& options, const TrainedModel& model);

  const Selection& rows() const { return rows_; }
  const SampleRules& rules() const { return rules_; }
  int window() const { return read_.window; }

  // Tells `result` what was read, with a note for each cause that leaves some of these samples out.
  void describe(const SampleList& samples, PredictionResult& result);
  // It replaces the set's inputs, so it comes last.
  std::unique_ptr<StoredSource> make_source(SampleList samples, PredictionResult& result);

 private:
  const TrainedModel& model_;
  int batch_;
  ReadOptions read_;
  SampleRules rules_;
  DataFile file_;
  std::shared_ptr<SequenceSet> set_;
  Selection rows_;
};

}  // namespace lockstep::predict

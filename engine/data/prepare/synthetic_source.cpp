#include "engine/data/prepare/synthetic_source.hpp"

#include "kernels/synthetic/synthetic.hpp"

namespace lockstep {

DataShape SyntheticSource::shape() const {
  const int longest = options_.lengths == LengthPattern::ramp ? batch_ : options_.max_length;
  return {Task::regress, options_.inputs, options_.outputs, target_per_step_, longest};
}

std::vector<Sample> SyntheticSource::draw(Index step) {
  return patterned_samples(options_.lengths, batch_, options_.max_length, step * batch_, {seed_, RandomUse::lengths});
}

void SyntheticSource::fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const {
  launch(SyntheticBatch{layout, {seed_, RandomUse::data}, inputs, targets, target_per_step_}, stream);
}

}  // namespace lockstep

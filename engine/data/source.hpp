#pragma once

#include <vector>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

enum class Task { regress, classify };

struct DataShape {
  Task task = Task::regress;
  Index inputs = 0;
  Index outputs = 0;  // values, or classes
  bool target_per_step = false;
  int longest = 0;  // sequence
};

// Where batches come from. A step's batch is a pure function of its number, so every rank derives the same one without
// talking, whatever the number of ranks.
class SampleSource : public Immovable {
 public:
  virtual DataShape shape() const = 0;
  // Zero if the data never repeats.
  virtual Index steps_per_epoch() const = 0;
  // The global batch. Only one thread calls this at a time.
  virtual std::vector<Sample> draw(Index step) = 0;

  // Whether fill() is queued on the device, or writes host memory that is then copied.
  virtual bool fills_on_device() const = 0;
  // Writes the values of the layout's samples, with work on `stream`.
  virtual void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const = 0;
};

}  // namespace lockstep

// Keeps tables on the device while there is room for them. A table is uploaded once and serves every loader that reads
// it: training's, that of each validation, and those of the diagnosis's replays.
#pragma once

#include <list>
#include <optional>

#include "engine/data/source.hpp"
#include "engine/memory/tensor.hpp"

namespace lockstep {

// The rows of a SampleTable in device memory, or some of them.
struct DeviceTable {
  ConstMatrix inputs;
  ConstMatrix targets;  // may be absent
};

struct ResidenceOptions {
  bool gathers = true;  // otherwise loaders have the host cut out the samples, and no table is kept
  // What all tables together may take. Without it, that follows from the memory that is spare.
  std::optional<std::size_t> most_bytes;
  std::function<std::size_t()> spare_bytes;  // what the allocator could still get from the driver
};

// Whether the memory that a step takes is known yet.
enum class StepMemory { unknown, reserved };

class ResidentTables : public Immovable {
 public:
  ResidentTables(CachingAllocator& memory, Stream& stream, ResidenceOptions options)
      : memory_(memory), stream_(stream), options_(std::move(options)) {}

  bool gathers() const { return options_.gathers; }

  // Empty if the source's table does not fit, or is too large to be worth uploading for so few `steps`. The rows stay
  // for as long as the table lives.
  std::optional<DeviceTable> find_or_upload(const SampleSource& source, DType input_type, Index steps,
                                            StepMemory known);

 private:
  struct Held {
    std::weak_ptr<const TableRows> rows;
    Tensor values;
  };

  const Held* find(const std::shared_ptr<const TableRows>& rows, DType dtype) const;
  std::size_t room(StepMemory known) const;
  Tensor upload(const TableRows& rows, DType dtype, Index cols) const;

  CachingAllocator& memory_;
  Stream& stream_;
  ResidenceOptions options_;
  std::list<Held> held_;
};

}  // namespace lockstep

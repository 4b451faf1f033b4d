// Keeps a file's images on the device. One host thread takes several times longer to read, standardise and round a
// batch than a fast GPU takes to train on it, so that is done once, and a step only gathers its rows.
#pragma once

#include "engine/data/source.hpp"
#include "engine/memory/tensor.hpp"

namespace lockstep {

class ResidentImages final : public SourceDecorator {
 public:
  static std::size_t bytes_for(const DataShape& shape, Index count, DType input_type);

  // `file` fills on the host, and its samples are rows with the ids from 0 up to `count`.
  ResidentImages(std::unique_ptr<SampleSource> file, Index count, DType input_type, CachingAllocator& memory,
                 Stream& stream);

  bool fills_on_device() const override { return true; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override;

 private:
  std::unique_ptr<SampleSource> file_;
  DeviceKind device_;
  Tensor inputs_;
  Tensor targets_;
};

}  // namespace lockstep

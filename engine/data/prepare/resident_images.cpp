#include "engine/data/prepare/resident_images.hpp"

#include <algorithm>

#include "kernels/gather/gather.hpp"

namespace lockstep {

std::size_t ResidentImages::bytes_for(const DataShape& shape, Index count, DType input_type) {
  return count * (shape.inputs * size_of(input_type) + shape.outputs * size_of(DType::f32));
}

ResidentImages::ResidentImages(std::unique_ptr<SampleSource> file, Index count, DType input_type,
                               CachingAllocator& memory, Stream& stream)
    : SourceDecorator(*file),
      file_(std::move(file)),
      device_(stream.device().kind),
      inputs_(memory, stream, input_type, count, file_->shape().inputs),
      targets_(memory, stream, DType::f32, count, file_->shape().outputs) {
  constexpr Index kValuesAtOnce = 1 << 20;
  const Matrix inputs = inputs_;
  const Matrix targets = targets_;
  const Index most_rows = ceil_div(kValuesAtOnce, inputs.cols + targets.cols);
  const std::unique_ptr<Device> host = open_cpu_device(1);
  const std::unique_ptr<Stream> host_stream = host->make_stream(StreamRole::compute);
  std::vector<std::byte> input_bytes(most_rows * inputs.cols * size_of(inputs.dtype));
  std::vector<std::byte> target_bytes(most_rows * targets.cols * size_of(targets.dtype));
  for (Index first = 0; first < inputs.rows; first += most_rows) {
    const Index rows = std::min(most_rows, inputs.rows - first);
    std::vector<Sample> samples(rows);
    for (Index row = 0; row < rows; ++row) samples[row] = {first + row, 1};
    const Packing packing(samples);
    const Matrix some_inputs{input_bytes.data(), inputs.dtype, rows, inputs.cols};
    const Matrix some_targets{target_bytes.data(), targets.dtype, rows, targets.cols};
    file_->fill({packing.index(), packing.index()}, some_inputs, some_targets, *host_stream);
    host_stream->synchronize();
    stream.copy(inputs.row_range(first, rows).data, some_inputs.data, some_inputs.bytes());
    stream.copy(targets.row_range(first, rows).data, some_targets.data, some_targets.bytes());
    stream.synchronize();
  }
}

void ResidentImages::fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const {
  if (stream.device().kind != device_)
    return file_->fill(layout, inputs, targets, stream);  // a loader may fill on the host
  launch(GatherRows{layout.device.ids, inputs_, inputs}, stream);
  launch(GatherRows{layout.device.ids, targets_, targets}, stream);
}

}  // namespace lockstep

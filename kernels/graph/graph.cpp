#include "kernels/graph/graph.hpp"

#include "kernels/runtime/cpu/recordable_stream.hpp"

namespace lockstep {
namespace {

class CpuGraph final : public Graph {
 public:
  explicit CpuGraph(RecordableStream& stream) : stream_(stream) {}

  void record(const GraphWork& work) override {
    const auto stop = [](RecordableStream* stream) { stream->record_calls_in(nullptr); };
    const std::unique_ptr<RecordableStream, decltype(stop)> recording(&stream_, stop);
    calls_.clear();
    stream_.record_calls_in(&calls_);
    work(stream_);
  }

  void replay() override {
    stream_.call([this] {
      for (const std::function<void()>& each : calls_) each();
    });
  }

 private:
  RecordableStream& stream_;
  RecordableStream::Calls calls_;
};

}  // namespace

std::unique_ptr<Graph> make_graph(Stream& stream) {
  if constexpr (kCudaBuilt) {
    if (stream.device().kind == DeviceKind::cuda) return make_cuda_graph(as_cuda(stream));
  }
  return std::make_unique<CpuGraph>(dynamic_cast<RecordableStream&>(stream));
}

std::unique_ptr<Graph> record_graph(Stream& stream, const GraphWork& work) {
  std::unique_ptr<Graph> graph = make_graph(stream);
  graph->record(work);
  return graph;
}

}  // namespace lockstep

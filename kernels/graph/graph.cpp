#include "kernels/graph/graph.hpp"

#include <cstring>
#include <vector>

#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

// It is also the stream that the work is launched on, and keeps each call in place of running it.
class CpuGraph final : public Graph, private Stream {
 public:
  CpuGraph(Stream& stream, const GraphWork& work) : stream_(stream) { work(*this); }

  void replay() override {
    stream_.call([this] {
      for (const std::function<void()>& each : calls_) each();
    });
  }

 private:
  const DeviceInfo& device() const override { return stream_.device(); }
  void call(std::function<void()> work) override { calls_.push_back(std::move(work)); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    call([=] { std::memcpy(to, from, bytes); });
  }
  void zero(void* to, std::size_t bytes) override {
    call([=] { std::memset(to, 0, bytes); });
  }
  void check() override {}
  void record(Event& /*event*/) override { forbid(); }
  void wait(const Event& /*event*/) override { forbid(); }
  void synchronize() override { forbid(); }
  static void forbid() { require(false, "a graph's work neither waits nor uses events"); }

  Stream& stream_;
  std::vector<std::function<void()>> calls_;
};

}  // namespace

std::unique_ptr<Graph> record_graph(Stream& stream, const GraphWork& work) {
  if constexpr (kCudaBuilt) {
    if (stream.device().kind == DeviceKind::cuda) return record_cuda_graph(as_cuda(stream), work);
  }
  return std::make_unique<CpuGraph>(stream, work);
}

}  // namespace lockstep

#include <algorithm>

#include "comm/transport/transport.hpp"
#include "kernels/delay/delay.hpp"

namespace lockstep {
namespace {

class ModelledTransport final : public Transport {
 public:
  ModelledTransport(Rehearsal rehearsal, int blocks) : rehearsal_(std::move(rehearsal)), blocks_(blocks) {}

  const char* name() const override { return "modelled"; }
  void all_reduce(Matrix values, Stream& stream) override {
    launch(Delay{rehearsal_.link.allreduce_ms(static_cast<double>(values.bytes()), rehearsal_.ranks)}, stream);
  }
  int multiprocessors() const override { return blocks_; }

 private:
  Rehearsal rehearsal_;
  int blocks_;
};

}  // namespace

std::unique_ptr<Transport> make_modelled_transport(const Rehearsal& rehearsal, const DeviceInfo& device) {
  // It claims the part of a GPU that NCCL would, so that the same kernels are chosen.
  const int blocks = device.kind == DeviceKind::cuda ? std::max(1, device.multiprocessors / 8) : 0;
  return std::make_unique<ModelledTransport>(rehearsal, blocks);
}

}  // namespace lockstep

#include "comm/transport/transport.hpp"
#include "kernels/delay/delay.hpp"

namespace lockstep {
namespace {

class ModelledTransport final : public Transport {
 public:
  ModelledTransport(Rehearsal rehearsal, int blocks) : rehearsal_(std::move(rehearsal)), blocks_(blocks) {}

  const char* name() const override { return "modelled"; }
  void all_reduce(Matrix values, Stream& stream) override { hold(1, values, stream); }
  void reduce_scatter(Matrix values, Stream& stream) override { hold(0.5, values, stream); }
  void all_gather(Matrix values, Stream& stream) override { hold(0.5, values, stream); }
  int multiprocessors() const override { return blocks_; }

 private:
  void hold(double allreduces, Matrix values, Stream& stream) const {
    const double ms = rehearsal_.link.allreduce_ms(static_cast<double>(values.bytes()), rehearsal_.ranks);
    launch(Delay{allreduces * ms, blocks_}, stream);
  }

  Rehearsal rehearsal_;
  int blocks_;
};

}  // namespace

std::unique_ptr<Transport> make_modelled_transport(const Rehearsal& rehearsal, int multiprocessors) {
  return std::make_unique<ModelledTransport>(rehearsal, multiprocessors);
}

}  // namespace lockstep

#include "comm/transport/transport.hpp"
#include "kernels/delay/delay.hpp"

namespace lockstep {
namespace {

class ModelledTransport final : public Transport {
 public:
  ModelledTransport(Rehearsal rehearsal, Footprint footprint)
      : rehearsal_(std::move(rehearsal)), footprint_(footprint) {}

  const char* name() const override { return "modelled"; }
  void all_reduce(Matrix values, Stream& stream) override { hold(1, values, stream); }
  void reduce_scatter(Matrix values, Stream& stream) override { hold(0.5, values, stream); }
  void all_gather(Matrix values, Stream& stream) override { hold(0.5, values, stream); }
  int multiprocessors() const override { return footprint_.multiprocessors; }

 private:
  void hold(double allreduces, Matrix values, Stream& stream) const {
    const double ms = rehearsal_.link.allreduce_ms(static_cast<double>(values.bytes()), rehearsal_.ranks);
    launch(Delay{allreduces * ms, footprint_.multiprocessors, footprint_.as_cluster}, stream);
  }

  Rehearsal rehearsal_;
  Footprint footprint_;
};

}  // namespace

std::unique_ptr<Transport> make_modelled_transport(const Rehearsal& rehearsal, Footprint footprint) {
  return std::make_unique<ModelledTransport>(rehearsal, footprint);
}

}  // namespace lockstep

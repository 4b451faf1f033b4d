#include "engine/layers/builder.hpp"

namespace lockstep {
namespace {

// Makes one row of each sequence. With two directions, the second half of the columns was read backwards.
class PoolLayer final : public Layer {
 public:
  PoolLayer(Pooling pooling, int directions) : pooling_(pooling), directions_(directions) {}

  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = context.tensor(pass.x.dtype, pass.layout.host.sequences, pass.x.cols);
    launch(Pool{pooling_, pass.layout, pass.x.cols / directions_, pass.x, pass.y}, context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    if (!wants_dx) return {};
    Tensor dx = context.tensor(dy.dtype, pass.x.rows, pass.x.cols);
    launch(PoolBackward{pooling_, pass.layout, pass.x.cols / directions_, dy, dx}, context.stream);
    return dx;
  }

  bool replayable() const override { return true; }

 private:
  Pooling pooling_;
  int directions_;
};

}  // namespace

void ModelBuilder::add_pool(Pooling pooling) {
  require(level_.next.own.empty(), "add() follows the parameters of its layer, with no other layer between");
  if (pooling != Pooling::none) add(std::make_unique<PoolLayer>(pooling, level_.directions));
}

}  // namespace lockstep

#include "models/attention.hpp"

#include "kernels/attention/attention.hpp"
#include "kernels/lstm/cell.hpp"
#include "models/description.hpp"

namespace lockstep {
namespace {

// Two LSTMs joined by attention. Its y has the decoder's output, and beside it what that found in the encoder's.
class EncoderDecoder final : public Layer {
 public:
  EncoderDecoder(std::unique_ptr<Layer> encoder, std::unique_ptr<Layer> decoder)
      : encoder_(std::move(encoder)), decoder_(std::move(decoder)) {}

  void forward(LayerPass& pass, const Context& context) const override {
    const ConstMatrix x = pass.x;
    encoder_->forward(pass.nest(x), context);
    // Teacher forcing: the decoder is fed the true step before, not its own last output.
    const Matrix previous = pass.saved.emplace_back(context.tensor(x.dtype, x.rows, x.cols));
    launch(PreviousHidden{.layout = pass.layout, .y = x, .previous = previous}, context.stream);
    decoder_->forward(pass.nest(previous), context);

    pass.y = context.tensor(x.dtype, x.rows, 2 * pass.inner[1].y.view().cols);
    pass.saved.push_back(context.tensor(DType::f32, x.rows, 1));
    launch(attention(pass), context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    require(!wants_dx, "the encoder and decoder are a model's first layer");
    LayerPass& encoder = pass.inner[0];
    LayerPass& decoder = pass.inner[1];
    decoder.dy = context.tensor(dy.dtype, dy.rows, dy.cols / 2);
    encoder.dy = context.tensor(dy.dtype, dy.rows, dy.cols / 2);
    launch(AttentionBackward{attention(pass), dy, decoder.dy, encoder.dy}, context.stream);
    pass.y = {};  // so that the LSTMs can have the memory
    pass.dy = {};
    decoder_->backward(decoder, decoder.dy, false, context);
    return encoder_->backward(encoder, encoder.dy, false, context);
  }

  bool replayable() const override { return encoder_->replayable() && decoder_->replayable(); }

 private:
  static Attention attention(const LayerPass& pass) {
    return {.layout = pass.layout,
            .queries = pass.inner[1].y,
            .memory = pass.inner[0].y,
            .features = pass.y,
            .log_sums = pass.saved[1]};
  }

  std::unique_ptr<Layer> encoder_;
  std::unique_ptr<Layer> decoder_;
};

void build_autoencoder(Index hidden, ModelBuilder& model) {
  const Index inputs = model.data().inputs;
  auto encoder = model.sequential([&](ModelBuilder& inner) { inner.add_lstm("encoder", inputs, hidden, 1, 2); });
  auto decoder = model.sequential([&](ModelBuilder& inner) {
    try {
      inner.add_lstm("decoder", inputs, 2 * hidden, 1, 1);
    } catch (const InputError& error) {
      throw InputError(fmt::format("the decoder has twice {} units, and {}", setting::kHidden, error.what()));
    }
  });
  model.add(std::make_unique<EncoderDecoder>(std::move(encoder), std::move(decoder)));
  model.add_linear("head", 4 * hidden, inputs, Activation::none);
}

}  // namespace

ModelDefinition define_model(const AttentionOptions& options) {
  return {
      .build = std::bind_front(build_autoencoder, options.hidden),
      .description = {{"model", "attention"}, {"hidden", std::to_string(options.hidden)}},
      .summary = fmt::format("attention autoencoder, encoder 2 x {}, decoder {}", options.hidden, 2 * options.hidden),
      .size_settings = {setting::kHidden},
      .lstm_kernel = options.kernel};
}

AttentionOptions AttentionOptions::from(const ModelDescription& description) {
  return {size_in(description, "hidden", kLargestWidth / 2)};
}

}  // namespace lockstep

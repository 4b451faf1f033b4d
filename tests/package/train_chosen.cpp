// Builds the model that the environment variable MODEL names: copies of built-in models, and some with a mistake.
#include <cstdlib>
#include <lockstep.hpp>
#include <map>

namespace {

using namespace lockstep;

constexpr Index kHidden = 8;

// Passes its input on, through fp32. Its dx lacks this many columns.
class Identity : public Layer {
 public:
  explicit Identity(Index lost_columns) : lost_columns_(lost_columns) {}

  void forward(LayerPass& pass, const Context& context) const override {
    const bool on_gpu = context.stream.device().kind == DeviceKind::cuda;
    require((cuda_stream_of(context.stream) != nullptr) == on_gpu, "only a GPU has a CUDA stream");
    pass.y = context.tensor(DType::f32, pass.x.rows, pass.x.cols);
    launch(Convert{.from = pass.x, .to = pass.y}, context.stream);
  }

  Tensor backward(LayerPass& /*pass*/, ConstMatrix dy, bool /*wants_dx*/, const Context& context) const override {
    Tensor dx = context.tensor(DType::f32, dy.rows, dy.cols - lost_columns_);
    launch(Convert{.from = dy, .to = dx}, context.stream);
    return dx;
  }

 private:
  Index lost_columns_;
};

void build_lstm(ModelBuilder& model, Pooling pooling, Index lost_columns = 0, const std::string& head = "head") {
  model.add(std::make_unique<Identity>(0));
  model.add_lstm("lstm", model.data().inputs, kHidden, 2, 2);
  model.add_pool(pooling);
  model.add(std::make_unique<Identity>(lost_columns));
  model.add_linear(head, 2 * kHidden, model.data().outputs, Activation::none);
}

void build_mlp(ModelBuilder& model, const std::string& second = "layers.1") {
  model.add_linear("layers.0", model.data().inputs, kHidden, Activation::tanh);
  model.add_linear(second, kHidden, model.data().outputs, Activation::none);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void(ModelBuilder&)>> models{
      {"last", [](ModelBuilder& model) { build_lstm(model, Pooling::last); }},
      {"none", [](ModelBuilder& model) { build_lstm(model, Pooling::none); }},
      {"mlp", [](ModelBuilder& model) { build_mlp(model); }},
      {"unpooled", [](ModelBuilder& model) { build_lstm(model, Pooling::none); }},
      {"narrow-dx", [](ModelBuilder& model) { build_lstm(model, Pooling::mean, 1); }},
      {"taken-name", [](ModelBuilder& model) { build_lstm(model, Pooling::mean, 0, "data"); }},
      {"same-name", [](ModelBuilder& model) { build_mlp(model, "layers.0"); }},
      {"stray-parameter", [](ModelBuilder& model) { model.parameter("stray", {1}, 0); }},
      {"no-parameter", [](ModelBuilder& model) { model.add_pool(Pooling::mean); }}};
  const char* const chosen = std::getenv("MODEL");
  const auto model = models.find(chosen != nullptr ? chosen : "");
  if (model == models.end()) return EXIT_FAILURE;
  return run_trainer(argc, argv,
                     {.name = "train_chosen", .target_per_step = model->first == "none", .build = model->second});
}

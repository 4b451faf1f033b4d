// A layer, a loss, an optimizer and an exchange, all from outside the library, for the CPU. The environment variable
// PARTS lists those to use. Each does something that package_test.py can work out or compare.
#include <cmath>
#include <cstdlib>
#include <lockstep.hpp>

namespace {

using namespace lockstep;

// y = gain (left(x) + right(x)). Its backward takes the branches in forward order, and its own parameter is declared
// between them, so its gradients do not come ready in the order in which they must be sent.
class TwoBranches final : public Layer {
 public:
  TwoBranches(ModelBuilder& model, Index inputs, Index outputs)
      : left_(branch(model, "left", inputs, outputs)),
        gain_(model.parameter("gain.weight", {1}, 1)),
        right_(branch(model, "right", inputs, outputs)) {}

  void forward(LayerPass& pass, const Context& context) const override {
    left_->forward(pass.nest(pass.x), context);
    right_->forward(pass.nest(pass.x), context);
    const ConstMatrix left = pass.inner[0].y;
    const Matrix sum = pass.saved.emplace_back(context.tensor(DType::f32, left.rows, left.cols));
    launch(Convert{.from = left, .to = sum}, context.stream);
    launch(Convert{.from = pass.inner[1].y, .to = sum, .accumulate = true}, context.stream);
    pass.y = scaled(sum, context);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    const Tensor d_sum = scaled(dy, context);
    Tensor dx = left_->backward(pass.inner[0], d_sum, wants_dx, context);
    const Tensor right_dx = right_->backward(pass.inner[1], d_sum, wants_dx, context);
    if (wants_dx) launch(Convert{.from = right_dx, .to = dx, .accumulate = true}, context.stream);
    context.stream.call([dy, sum = pass.saved[0].view(), d_gain = gain_.gradient(), add = context.accumulate] {
      if (!add) *d_gain.at<float>() = 0;
      for (Index i = 0; i < dy.size(); ++i) *d_gain.at<float>() += dy.at<float>()[i] * sum.at<float>()[i];
    });
    return dx;
  }

 private:
  static std::unique_ptr<Layer> branch(ModelBuilder& model, const std::string& name, Index inputs, Index outputs) {
    return model.sequential([&](ModelBuilder& inner) {
      inner.add_linear(name + ".0", inputs, 4, Activation::tanh);
      inner.add_linear(name + ".1", 4, outputs, Activation::none);
    });
  }

  Tensor scaled(ConstMatrix from, const Context& context) const {
    Tensor result = context.tensor(DType::f32, from.rows, from.cols);
    context.stream.call([from, to = result.view(), gain = gain_.master()] {
      for (Index i = 0; i < from.size(); ++i) to.at<float>()[i] = *gain.at<float>() * from.at<float>()[i];
    });
    return result;
  }

  std::unique_ptr<Layer> left_;
  Parameter gain_;
  std::unique_ptr<Layer> right_;
};

class MeanAbsoluteError final : public Loss {
 public:
  void evaluate(const LossPass& pass, const Context& context) const override {
    context.stream.call([pass] {
      for (Index i = 0; i < pass.outputs.size(); ++i) {
        const float error = pass.outputs.at<float>()[i] - pass.targets.at<float>()[i];
        *pass.loss += pass.scale * std::abs(error);
        pass.d_outputs.at<float>()[i] = std::copysign(pass.scale, error);
      }
    });
  }
};

class Momentum final : public UpdateRule {
 public:
  std::string name() const override { return "momentum"; }
  int state_rows() const override { return 1; }
  void update(const UpdatePass& pass, Stream& stream) const override {
    stream.call([pass] {
      for (Index i = 0; i < pass.weights.cols; ++i) {
        float& velocity = pass.state[0].at<float>()[i];
        velocity = 0.9F * velocity + pass.gradients.at<float>()[i];
        pass.weights.at<float>()[i] -= pass.learning_rate * velocity;
      }
    });
  }
};

// Sums all gradients at once after backward, and then halves them.
class HalvingExchange final : public Exchange {
 public:
  explicit HalvingExchange(const ExchangeSetup& setup) : transport_(setup.transport), gradients_(setup.gradients) {}

  void sum_loss(Matrix loss, Stream& compute) override {
    if (transport_ != nullptr) transport_->all_reduce(loss, compute);
  }
  void submit(ParameterRange ready, Stream& /*compute*/) override {
    require(ready.begin == submitted_, "each range begins where the one before ended");
    submitted_ = ready.end;
  }
  void update(WeightUpdater& optimizer, Stream& compute) override {
    require(std::exchange(submitted_, 0) == gradients_.cols, "every gradient is submitted");
    if (transport_ != nullptr) transport_->all_reduce(gradients_, compute);
    compute.call([gradients = gradients_] {
      for (Index i = 0; i < gradients.cols; ++i) gradients.at<float>()[i] /= 2;
    });
    optimizer.update(compute);
  }

 private:
  Transport* transport_;
  Matrix gradients_;
  Index submitted_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const char* const listed = std::getenv("PARTS");
  const std::string parts = listed != nullptr ? listed : "";
  const auto uses = [&](const char* part) { return parts.find(part) != std::string::npos; };
  TrainerProgram program{.name = "train_with_parts", .build = [&](ModelBuilder& model) {
                           model.add_linear("first", model.data().inputs, 3, Activation::none);
                           model.add(std::make_unique<TwoBranches>(model, 3, model.data().outputs));
                           if (uses("loss")) model.set_loss(std::make_unique<MeanAbsoluteError>());
                         }};
  if (uses("optimizer")) program.optimizer = std::make_shared<Momentum>();
  if (uses("exchange")) {
    program.make_exchange = [](const ExchangeSetup& setup) { return std::make_unique<HalvingExchange>(setup); };
  }
  return run_trainer(argc, argv, program);
}

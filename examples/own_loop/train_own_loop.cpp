// A training loop of one's own, on any number of ranks: train_own_loop TRAIN.ts MODEL.safetensors
#include <cstdio>
#include <lockstep.hpp>

namespace {

using namespace lockstep;

void build(ModelBuilder& model) {
  constexpr Index kHidden = 16;
  model.add_lstm("lstm", model.data().inputs, kHidden, /*layers=*/1, /*directions=*/1);
  model.add_pool(Pooling::last);
  model.add_linear("head", kHidden, model.data().outputs, Activation::none);
}

void train(const World& world, const char* data_file, const char* model_file) {
  const SequenceData data = load_sequence_data({.train = data_file, .batch = 8});
  Platform platform(world, {});
  Model model({.build = build}, data.shape(), platform.build_target());
  model.initialize(/*seed=*/0);

  Session session(platform, model, *data.train, {.optimizer = {.learning_rate = 0.01F}});
  for (int step = 1; step <= 100; ++step) {
    session.step();
    // Asking for the loss makes the host wait for the device, so it is done seldom.
    if (step % 10 == 0 && world.is_root()) std::printf("step %d, loss %.6f\n", step, session.last_loss());
  }
  if (world.is_root()) save_model(model_file, model, data, platform.compute());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("Usage: train_own_loop TRAIN.ts MODEL.safetensors\n", stderr);
    return 2;
  }
  try {
    const MpiSession mpi;
    const World world;
    world.or_abort([&] { train(world, argv[1], argv[2]); });
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

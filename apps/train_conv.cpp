// Trains a convolutional network from images to images. Its activations are large and its weights are few.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "apps/cli/console.hpp"
#include "apps/cli/stack_flags.hpp"
#include "apps/cli/trainer_command.hpp"
#include "apps/cli/trainer_main.hpp"
#include "apps/cli/training_flags.hpp"
#include "engine/data/prepare/image_data.hpp"
#include "engine/data/prepare/resident_images.hpp"
#include "models/conv.hpp"
#include "models/registry.hpp"

namespace lockstep {
namespace {

constexpr const char* kDescription =
    "Trains 3 x 3 convolutions from images to images, with one MPI rank for each GPU.\n"
    "The result is the same on any number of ranks. Defaults are in parentheses.\n";

constexpr const char* kExamples =
    "Examples:\n"
    "  mpirun -np 2 train_conv\n"
    "  train_conv --size 64 --images 32 --epochs 10\n"
    "  train_conv --train blurred.npy --train-targets sharp.npy --channels 3,64,64,3\n\n"
    "Exit status: 0 done, 2 bad flags or input, anything else a failed run.";

ImageSize parse_size(const std::string& text) {
  constexpr Index kLongestSide = 1 << 16;
  const std::size_t cross = text.find('x');
  const auto side = [](const std::string& number) {
    return static_cast<int>(Flags::parse_integer("each side in --size", number, 1, kLongestSide));
  };
  return {side(text.substr(0, cross)), side(cross == std::string::npos ? text : text.substr(cross + 1))};
}

void add_image_flags(Flags& flags, DataOptions& data, ImageOptions& images) {
  constexpr Index kMostImages = 1 << 24;
  flags.group("Your data");
  flags.path("--train", data.train, "FILE", "Images in a .npy file (without it, the built-in workload)");
  flags.path("--train-targets", images.train_targets, "FILE",
             "What each should become (without it, they are denoised)");
  flags.path("--valid", data.valid, "FILE", "Images to score after each epoch");
  flags.path("--valid-targets", images.valid_targets, "FILE", "Their targets");
  add_layout_flag(flags, images.layout);
  flags.real("--noise", images.noise, {0, 100}, "For denoising, in standard deviations of the images (0.5)");
  flags.toggle("--no-shuffle", data.shuffle, false, "Keep the images' order");
  flags.toggle("--no-normalize", data.normalize, false, "Do not standardise each channel");

  flags.group("Built-in workload");
  flags.integer("--images", images.images, 1, kMostImages, "Images an epoch (9)");
  flags.add("--size", "N|HxW", "Pixels a side (512)",
            [&images](const std::string& text) { images.size = parse_size(text); });
}

void check_image_flags(const Flags& flags, TrainingOptions options) {
  if (!options.data.train) flags.reject({"--train-targets", "--layout"}, "needs --train");
  if (!options.data.valid) flags.reject({"--valid-targets"}, "needs --valid");
  if (flags.given("--train-targets")) {
    if (!flags.given("--valid-targets")) flags.reject({"--valid"}, "needs --valid-targets");
    flags.reject({"--noise"}, "is for images without --train-targets");
  } else {
    flags.reject({"--valid-targets"}, "needs --train-targets");
  }
  if (options.data.train)
    flags.reject({"--images", "--size"}, "sizes the built-in workload, but with --train the file gives the sizes");
  options.epochs.reset();  // this built-in workload has epochs
  check_training_flags(flags, options);
}

// The training images have the first claim on the room.
SequenceData keep_on_device(ImageData data, double room_mib, Platform& platform) {
  const DType type = operand_type(platform.precision());
  const auto keep = [&](std::unique_ptr<SampleSource>& source, Index count, const char* flag) {
    if (count == 0) return;
    const double mib = static_cast<double>(ResidentImages::bytes_for(source->shape(), count, type)) / kMebibyte;
    if (mib <= room_mib) {
      source = std::make_unique<ResidentImages>(std::move(source), count, type, platform.memory(), platform.compute());
      room_mib -= mib;
    } else {
      data.sources.notes.push_back(
          fmt::format("The images of {} are read anew for each batch. They would take {:.0f} MiB of the device; "
                      "--resident-mib allows that.",
                      flag, std::ceil(mib)));
    }
  };
  keep(data.sources.train, data.train_count, "--train");
  keep(data.sources.valid, data.valid_count, "--valid");
  return std::move(data.sources);
}

std::unique_ptr<RunEnding> train_conv(const World& world, const Arguments& arguments) {
  TrainingOptions options = default_options(model_kind("conv"));
  ImageOptions images;
  ConvOptions conv;
  Flags flags("train_conv", kDescription, kExamples);
  add_image_flags(flags, options.data, images);
  flags.group("Model");
  const StackFlags stack(flags, "--channels", "Channels", conv.channels);
  flags.choice("--conv-kernel", conv.only_cudnn, {{"auto", false}, {"cudnn", true}},
               "cudnn also gives it the layers with one channel (auto)");
  add_training_flags(flags, options);
  if (!parse_trainer_command(world, arguments, {"conv"}, flags, options)) return nullptr;
  [[maybe_unused]] const std::future<void> opening = start_opening_gpu(world, options.platform.placement);
  const double resident_mib = options.platform.resident_mib.value_or(options.platform.memory_limit_mib ? 0 : 1024);

  ImageData data;
  world.agree([&] {
    check_image_flags(flags, options);
    images.inputs = stack.sizes().front();
    images.outputs = stack.sizes().back();
    data = load_image_data(options.data, images);
    conv.channels = stack.sizes_for(data.inputs, data.outputs);
    conv.size = data.size;
    check_image_size(conv.size, std::ranges::max(conv.channels));
  });
  Platform platform(world, options.platform_options());
  const DeviceKind device = platform.device().info().kind;
  std::optional<Model> model;
  SequenceData sources;  // declared after the platform, whose memory it may hold
  world.agree([&] {
    if (conv.only_cudnn && device == DeviceKind::cpu) throw InputError("--conv-kernel cudnn needs a GPU; use auto");
    model.emplace(define_model(conv), data.sources.shape(), platform.build_target());
    sources = keep_on_device(std::move(data), resident_mib, platform);
  });
  ModelTraining training = usual_training(platform, *model, options.mistakes);
  for (const char* flag : {"--train", "--valid"}) {
    if (flags.given_repeatedly(flag))
      training.notes.push_back(
          fmt::format("Only the last {} counts. Join the images into one array to use all.", flag));
  }
  Console console(flags, options, platform, *model, sources);
  TrainingRun run(platform, *model, sources, options, training, console);
  return train(run);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) { return lockstep::run_trainer_main(argc, argv, lockstep::train_conv); }

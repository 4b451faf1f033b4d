#pragma once

#include <cmath>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {

struct ImageSize {
  int height = 512;
  int width = 512;

  LOCKSTEP_HOST_DEVICE Index pixels() const { return Index{height} * width; }
  bool operator==(const ImageSize&) const = default;
};

// Uniform, with this standard deviation.
LOCKSTEP_HOST_DEVICE inline float image_noise(RandomKey image, Index element, float deviation) {
  constexpr float kUnitVariance = 1.7320508F;  // the square root of 3
  return deviation * kUnitVariance * image.symmetric(static_cast<std::uint32_t>(element));
}

// Makes a batch of the built-in denoising workload where it is used. Each channel of a target is two plane waves, with
// variance 1, and the input is the same with noise. Handing the input on would leave a loss of noise^2; to get below
// that, a model has to average neighbours.
struct NoisyImages {
  const Index* ids = nullptr;  // of each row
  RandomKey key;
  ImageSize size;
  float noise = 0.5F;
  Matrix inputs;   // a row an image, channels last
  Matrix targets;  // fp32. If it has more channels, they repeat the input's

  LOCKSTEP_HOST_DEVICE static float clean_value(RandomKey waves, float x, float y) {
    constexpr float kSteepest = 0.3F;  // radians a pixel
    constexpr float kPi = 3.14159265F;
    float sum = 0;
    for (std::uint32_t at = 0; at < 6; at += 3) {
      sum += sinf(kSteepest * (waves.symmetric(at) * x + waves.symmetric(at + 1) * y) + kPi * waves.symmetric(at + 2));
    }
    return sum;
  }

  // Calls write(matrix, column, value) for each channel of one pixel.
  template <class Write>
  LOCKSTEP_HOST_DEVICE void make_pixel(Index row, int index, const Write& write) const {
    const int line = index / size.width;
    const RandomKey image = key.child(ids[row]);
    const Index channels = inputs.cols / size.pixels();
    const Index outputs = targets.cols / size.pixels();
    for (Index channel = 0; channel < channels; ++channel) {
      const float clean =
          clean_value(image.child(channel), static_cast<float>(index % size.width), static_cast<float>(line));
      const Index col = index * channels + channel;
      write(inputs, col, clean + image_noise(image, col, noise));
      for (Index output = channel; output < outputs; output += channels)
        write(targets, index * outputs + output, clean);
    }
  }

  void validate() const {
    require(inputs.rows == targets.rows && inputs.cols % size.pixels() == 0 && targets.cols % size.pixels() == 0,
            "NoisyImages: a row is an image");
  }
};

void run_on_cpu(const NoisyImages& op, int threads);
void run_on_cuda(const NoisyImages& op, CudaStream& stream);

}  // namespace lockstep

#include <algorithm>

#include "kernels/cases/workbench.hpp"
#include "kernels/conv/conv.hpp"
#include "kernels/gather/gather.hpp"
#include "kernels/synthetic/images.hpp"

namespace lockstep::cases {
namespace {

using OneTap = Eigen::Map<Reals, Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, kTaps>>;

// The [outputs, inputs] weights of one place in the window.
OneTap tap_of(Reals& weight, int tap) {
  return {weight.data() + tap, weight.rows(), weight.cols() / kTaps, {weight.cols(), kTaps}};
}

// This goes tap by tap and line by line, which is not how any version does it.
Values reference_conv(const ConvShape& shape, const Values& in) {
  const Reals& x = in.at("x");
  const Reals& dz = in.at("dz");
  Reals weight = in.at("weight");
  Reals sums = in.at("bias").replicate(shape.pixels(), 1);
  Reals dx = Reals::Zero(x.rows(), x.cols());
  Reals d_weight = Reals::Zero(weight.rows(), weight.cols());
  for (int tap = 0; tap < kTaps; ++tap) {
    const int down = tap / kWindowSide - 1;
    const int across = tap % kWindowSide - 1;
    const Index count = shape.width - std::abs(across);
    const Reals matrix = tap_of(weight, tap);
    const Reals transposed = matrix.transpose();
    std::vector<Reals> by_line(Index{shape.images} * shape.height, Reals::Zero(shape.outputs, shape.inputs));
#pragma omp parallel for if (shape.pixels() > 1 << 16)
    for (Index line = 0; line < std::ssize(by_line); ++line) {
      if (const Index y = line % shape.height + down; y < 0 || y >= shape.height || count == 0) continue;
      const Index to = line * shape.width + std::max(-across, 0);
      const Index from = to + down * shape.width + across;
      sums.middleRows(to, count) += product(x.middleRows(from, count), transposed);
      dx.middleRows(from, count) += product(dz.middleRows(to, count), matrix);
      by_line[line] = product(dz.middleRows(to, count).transpose(), x.middleRows(from, count));
    }
    for (const Reals& each : by_line) tap_of(d_weight, tap) += each;
  }
  Values results;
  results["y"] = shape.relu ? sums.cwiseMax(0.0) : sums;
  results["sums"] = std::move(sums);
  results["d_x"] = std::move(dx);
  results["d_weight"] = std::move(d_weight);
  return results;
}

void build_conv(Workbench& bench, int inputs, int outputs, bool relu) {
  const Sizes& sizes = bench.sizes();
  const ConvShape shape{sizes.images, sizes.height, sizes.width, inputs, outputs, bench.spec().precision, relu};
  const std::shared_ptr<Convolver> convolver = make_convolver(bench.stream(), bench.spec().version == "cudnn");
  const DType type = bench.operand();
  const ConvForward forward{shape,
                            bench.input("x", type, shape.pixels(), inputs),
                            bench.input("weight", type, outputs, inputs * kTaps),
                            bench.input("bias", type, 1, outputs),
                            bench.result("y", relu ? type : DType::f32, shape.pixels(), outputs),
                            bench.scratch(convolver->scratch_bytes(shape))};
  const ConvBackward backward{shape,
                              forward.x,
                              forward.weight,
                              bench.input("dz", type, shape.pixels(), outputs),
                              bench.result("d_x", type, shape.pixels(), inputs),
                              bench.result("d_weight", DType::f32, outputs, inputs * kTaps, sizes.accumulate),
                              sizes.accumulate,
                              forward.scratch};
  // With one channel on a side there is too little arithmetic to matter.
  const double flops =
      std::min(inputs, outputs) > 1 ? 2.0 * static_cast<double>(shape.pixels() * forward.weight.size()) : 0;
  bench.stages = {{"forward", [=] { convolver->forward(forward); }, flops, bytes_of({forward.x, forward.y})},
                  {"backward", [=] { convolver->backward(backward); }, 2 * flops,
                   bytes_of({backward.x, backward.dz, backward.dx})}};
  bench.reference = [shape](const Values& in) { return reference_conv(shape, in); };
  // In 16 bits cuDNN rounds every result, also those that are handed on in fp32.
  bench.tolerance = shape.precision == Precision::fp32 ? 5 * kFp32Tolerance : 5e-3;
}

// The input "z" stands in for y, since only its sign matters.
void build_bias_relu_backward(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const Index pixels = Index{sizes.images} * sizes.height * sizes.width;
  const BiasReluBackward op{bench.input("z", bench.operand(), pixels, sizes.channels),
                            bench.input("dy", bench.operand(), pixels, sizes.channels),
                            bench.result("d_z", bench.operand(), pixels, sizes.channels),
                            bench.result("d_bias", DType::f32, 1, sizes.channels, sizes.accumulate), sizes.accumulate};
  bench.input("bias", DType::f32, 1, sizes.channels, 0, 0);
  bench.add_stage("", op, {op.y, op.dy, op.dz});
  bench.reference = [](const Values& in) {
    Values results{{"y", (in.at("z").rowwise() + in.at("bias").row(0)).cwiseMax(0.0)}};
    results["d_z"] = (results.at("y").array() > 0).select(in.at("dy"), 0.0);
    results["d_bias"] = results.at("d_z").colwise().sum();
    return results;
  };
}

// There is no float64 version of random data: every device must make what the host makes.
void build_noisy_images(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const ImageSize size{sizes.height, sizes.width};
  std::vector<Index> ids;
  for (Index id = sizes.images; id > 0; --id) ids.push_back(3 * id);
  const NoisyImages op{.ids = bench.constant(ids),
                       .key = {sizes.seed, RandomUse::data},
                       .size = size,
                       .inputs = bench.result("inputs", bench.operand(), sizes.images, size.pixels()),
                       .targets = bench.result("targets", DType::f32, sizes.images, size.pixels())};
  bench.add_stage("", op, {op.inputs, op.targets});
  bench.reference = [op, ids](const Values& /*inputs*/) {
    NoisyImages on_host = op;
    on_host.ids = ids.data();
    Reals inputs(op.inputs.rows, op.inputs.cols);
    Reals targets = inputs;
    for (Index row = 0; row < inputs.rows(); ++row) {
      for (int pixel = 0; pixel < inputs.cols(); ++pixel) {
        on_host.make_pixel(row, pixel, [&](Matrix to, Index col, float value) {
          (to.data == op.inputs.data ? inputs : targets)(row, col) = value;
        });
      }
    }
    return Values{{"inputs", inputs}, {"targets", targets}};
  };
}

void build_gather(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const Index pixels = Index{sizes.height} * sizes.width;
  std::vector<Index> ids;
  for (Index row = sizes.images; row > 0; --row) ids.push_back(2 * row - 1);
  const GatherRows op{bench.constant(ids), bench.input("images", bench.operand(), Index{2} * sizes.images, pixels),
                      bench.result("batch", bench.operand(), sizes.images, pixels)};
  bench.add_stage("", op, {op.to, op.to});
  bench.reference = [ids](const Values& in) {
    Reals batch(ids.size(), in.at("images").cols());
    for (Index row = 0; row < batch.rows(); ++row) batch.row(row) = in.at("images").row(ids[row]);
    return Values{{"batch", batch}};
  };
}

std::string needs_cudnn(const CaseSpec& spec) {
  return spec.version == "cudnn" && spec.limits.kind == DeviceKind::cpu ? "needs a GPU" : "";
}

}  // namespace

std::vector<Operation> conv_operations() {
  const std::vector<std::string> versions{"direct", "cudnn"};
  return {
      {"conv", "a 3 x 3 convolution with bias and ReLU, on cuDNN or Eigen", SizedBy::images,
       [](Workbench& bench) { build_conv(bench, bench.sizes().channels, bench.sizes().channels, true); }},
      {"conv-first", "the same from one channel", SizedBy::images,
       [](Workbench& bench) { build_conv(bench, 1, bench.sizes().channels, true); }, versions, "cudnn", needs_cudnn},
      {"conv-last", "the same to one channel, without the ReLU", SizedBy::images,
       [](Workbench& bench) { build_conv(bench, bench.sizes().channels, 1, false); }, versions, "cudnn", needs_cudnn},
      {"conv-bias-relu", "a ReLU's backward with the bias's gradient", SizedBy::images, build_bias_relu_backward},
      {"conv-images", "a batch of the built-in denoising workload", SizedBy::images, build_noisy_images},
      {"conv-gather", "a batch of images that are kept on the device", SizedBy::images, build_gather}};
}

}  // namespace lockstep::cases

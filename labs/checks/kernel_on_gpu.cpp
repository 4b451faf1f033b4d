// Each stage must give cuBLAS's result. Its time is shown beside cuBLAS's, and decides nothing.
#include <array>
#include <limits>

#include "engine/io/units.hpp"
#include "labs/checks/checks.hpp"
#include "labs/harness/gpu_emulator.hpp"
#include "labs/harness/gpu_product.hpp"
#include "labs/harness/test_values.hpp"

namespace lockstep::lab {
namespace {

class GpuTrial {
 public:
  Tensor upload(const std::vector<float>& values, Index rows) {
    Tensor tensor(memory_, *stream_, DType::f32, rows, std::ssize(values) / rows);
    stream_->copy(tensor.view().data, values.data(), tensor.view().bytes());
    stream_->synchronize();
    return tensor;
  }

  // The median, after a run to warm up.
  double time_ms(const std::function<void()>& queue) {
    const std::unique_ptr<Event> begin = device_->make_event(EventUse::timing);
    const std::unique_ptr<Event> end = device_->make_event(EventUse::timing);
    std::array<double, 7> times{};
    queue();
    for (double& ms : times) {
      stream_->record(*begin);
      queue();
      stream_->record(*end);
      stream_->synchronize();
      ms = end->ms_since(*begin);
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  Stream& stream() const { return *stream_; }
  const std::string& name() const { return device_->info().name; }

 private:
  std::unique_ptr<Device> device_ = open_cuda_device(0);
  std::unique_ptr<Stream> stream_ = device_->make_stream(StreamRole::compute);
  CachingAllocator memory_{*device_, device_->memory()};
};

void compare_with_cublas(Checker& checker, GpuTrial& gpu, int stage, ProductShape shape) {
  const auto solution = checker.solution<entry::Kernel>();
  check_launch(checker, solution.plan(stage, shape.rows, shape.cols), shape);
  const Tensor a = gpu.upload(random_values(shape.rows * shape.inner, 1), shape.rows);
  const Tensor b = gpu.upload(random_values(shape.inner * shape.cols, 2), shape.inner);
  const std::vector<float> unset(Index{shape.rows} * shape.cols, std::numeric_limits<float>::quiet_NaN());
  const Tensor own_c = gpu.upload(unset, shape.rows);
  const Tensor library_c = gpu.upload(unset, shape.rows);

  const double library_ms = gpu.time_ms([&] { launch(Gemm{.a = a, .b = b, .c = library_c}, gpu.stream()); });
  const double own_ms = gpu.time_ms([&] { launch_stage(solution, stage, a, b, own_c, gpu.stream()); });
  const std::vector<float> expected = download<float>(library_c, gpu.stream());
  const std::vector<float> actual = download<float>(own_c, gpu.stream());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= 1e-5 * shape.inner) continue;
    checker.fail(
        "c at row {}, column {} is {:.5g} and should be {:.5g}. On a GPU, shared memory does not begin as zeros.",
        i / shape.cols, i % shape.cols, actual[i], expected[i]);
  }
  const double operations = 2.0 * shape.rows * shape.inner * shape.cols;
  checker.result(fmt::format("{} for {} x {}: {:.3g} TFLOP/s, or {} of cuBLAS's {:.3g} in fp32, on the {}.",
                             format_ms(own_ms), shape.rows, shape.cols, operations / own_ms / 1e9,
                             format_share(library_ms, own_ms), operations / library_ms / 1e9, gpu.name()));
}

template <int Stage>
void check_stage_on_gpu(Checker& checker) {
  constexpr int kSeconds = 60;  // the host spins while it waits for the GPU, and loads cuBLAS first
  checker.begin("the GPU being opened", kSeconds);
  GpuTrial gpu;
  for (const ProductShape shape : {ProductShape{333, 257, 129}, {2048, 2048, 2048}}) {
    checker.begin(fmt::format("stage {} on the GPU, {}", Stage, shape.text()), kSeconds);
    compare_with_cublas(checker, gpu, Stage, shape);
  }
}

}  // namespace

Checks kernel_checks_on_gpu() {
  static constexpr std::array kChecks{Check{"Stage 1 is right on the GPU", check_stage_on_gpu<1>},
                                      Check{"Stage 2 is right on the GPU", check_stage_on_gpu<2>},
                                      Check{"Stage 3 is right on the GPU", check_stage_on_gpu<3>},
                                      Check{"Stage 4 is right on the GPU", check_stage_on_gpu<kLastKernelStage>}};
  return kChecks;
}

}  // namespace lockstep::lab

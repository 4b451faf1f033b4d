// cuBLAS is column-major. A row-major matrix read as column-major is its transpose, so row-major c = a b is asked for
// as c^T = b^T a^T: the same memory, with the operands swapped.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "kernels/convert/convert.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep {
namespace {

// With `second`, it describes a batch of the two.
cublasLtMatrixLayoutOpaque_t describe(ConstMatrix matrix, ConstMatrix second = {}) {
  cublasLtMatrixLayoutOpaque_t layout{};
  const cudaDataType type = matrix.dtype == DType::bf16  ? CUDA_R_16BF
                            : matrix.dtype == DType::f16 ? CUDA_R_16F
                                                         : CUDA_R_32F;
  check_cublas(cublasLtMatrixLayoutInit(&layout, type, matrix.cols, matrix.rows, matrix.stride), "describing a matrix");
  if (!second.present()) return layout;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    check_cublas(cublasLtMatrixLayoutSetAttribute(&layout, attribute, &value, sizeof value), "describing a matrix");
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, std::int32_t{2});
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{(second.data - matrix.data) / size_of(matrix.dtype)});
  return layout;
}

// The fastest kernels need 16-byte alignment, and the heuristic does not see the pointers.
std::uint32_t alignment_of(ConstMatrix matrix) {
  const auto bits = reinterpret_cast<std::uintptr_t>(matrix.data) | matrix.stride * size_of(matrix.dtype) | 256U;
  return 1U << std::countr_zero(bits);
}

cublasLtMatmulDescOpaque_t describe(const Gemm& op) {
  cublasLtMatmulDescOpaque_t product{};
  const auto compute = op.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  check_cublas(cublasLtMatmulDescInit(&product, compute, CUDA_R_32F), "describing a product");
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulDescSetAttribute(&product, attribute, &value, sizeof value), "describing a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (op.bias.present()) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
  }
  return product;
}

cublasLtMatmulPreferenceOpaque_t limits_of(const Gemm& op, std::size_t workspace_bytes) {
  cublasLtMatmulPreferenceOpaque_t limits{};
  check_cublas(cublasLtMatmulPreferenceInit(&limits), "describing a product's limits");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulPreferenceSetAttribute(&limits, attribute, &value, sizeof value),
                 "describing a product's limits");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
  // Where the inner sum is split among blocks, its parts are added in fp32.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(op.b));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(op.a));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(op.c));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op.c));
  return limits;
}

// cuBLASLt caches its choice of a kernel by shape, and a new shape costs it longer than a small product takes. The rows
// of `a` are a batch's tokens, which may differ at every step, so a small product is chosen for as if they were rounded
// up to one of four sizes to a doubling.
Gemm with_rounded_rows(Gemm op) {
  constexpr Index kLargestSmallProduct = Index{1} << 30;
  constexpr Index kFewestRows = 128;  // below this there are few shapes, and cuBLAS has kernels for particular ones
  if (op.c.size() * op.inner() > kLargestSmallProduct || op.a.rows < kFewestRows) return op;
  if (op.transpose_a && op.transpose_b) return op;
  const auto unit = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(op.a.rows)) / 4);
  op.a.rows = round_up(op.a.rows, unit);
  (op.transpose_a ? op.b.rows : op.c.rows) = op.a.rows;
  return op;
}

using Kernel = cublasLtMatmulAlgo_t;

// In these, `second` is the other product of a batch, or is empty.
std::optional<Kernel> choose_kernel(const Gemm& op, const Gemm& second, const CudaStream& stream) {
  auto product = describe(op);
  auto a = describe(op.a, second.a);
  auto b = describe(op.b, second.b);
  auto c = describe(op.c, second.c);
  auto limits = limits_of(op, stream.workspace().size());
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(stream.cublas(), &product, &b, &a, &c, &c, &limits, 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_cublas(status, "choosing a kernel");
  return found > 0 ? std::optional(best.algo) : std::nullopt;
}

// False if the kernel does not serve the product.
bool multiply_with(const Kernel& kernel, const Gemm& op, const Gemm& second, CudaStream& stream) {
  auto product = describe(op);
  auto a = describe(op.a, second.a);
  auto b = describe(op.b, second.b);
  auto c = describe(op.c, second.c);
  const std::span<std::byte> workspace = stream.workspace();
  const float alpha = 1;
  const float beta = op.accumulate ? 1 : 0;
  const cublasStatus_t status =
      cublasLtMatmul(stream.cublas(), &product, &alpha, op.b.data, &b, op.a.data, &a, &beta, op.c.data, &c, op.c.data,
                     &c, &kernel, workspace.data(), workspace.size(), stream.native());
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_cublas(status, "multiplying matrices");
  return status == CUBLAS_STATUS_SUCCESS;
}

// W_ih x has a large result and a short inner dimension, so storing a tile takes much of its time. On Hopper, cuBLAS 13
// has a kernel that stores one tile while it multiplies the next, but ranks it below others that measured 5 to 20%
// slower.
std::optional<Kernel> kernel_for_large_result(Kernel kernel, const Gemm& op, const DeviceInfo& gpu) {
  constexpr Index kFewestResults = Index{1} << 24;
  constexpr Index kLongestInner = 1024;
  const bool suits = size_of(op.c.dtype) == 2 && !op.transpose_a && op.transpose_b && op.c.size() >= kFewestResults &&
                     op.inner() <= kLongestInner && std::min(op.c.rows, op.c.cols) >= kLongestInner;
  if (!suits || gpu.compute_capability != 90 || CUBLAS_VER_MAJOR != 13) return std::nullopt;
  const auto set = [&](cublasLtMatmulAlgoConfigAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulAlgoConfigSetAttribute(&kernel, attribute, &value, sizeof value), "choosing a kernel");
  };
  set(CUBLASLT_ALGO_CONFIG_TILE_ID, std::uint32_t{CUBLASLT_MATMUL_TILE_128x160});
  set(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, std::uint16_t{CUBLASLT_CLUSTER_SHAPE_2x1x1});
  set(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, std::uint32_t{1});
  return kernel;
}

// Uses the kernel that is best for `model`, which differs only in its sizes. False if there is none that serves.
bool multiply_like(const Gemm& op, const Gemm& model, const Gemm& second, CudaStream& stream) {
  const std::optional<Kernel> kernel = choose_kernel(model, second, stream);
  if (!kernel) return false;
  const std::optional<Kernel> faster = kernel_for_large_result(*kernel, op, stream.device());
  return (faster && multiply_with(*faster, op, second, stream)) || multiply_with(*kernel, op, second, stream);
}

// False if cuBLAS has no kernel for this product.
bool multiply(const Gemm& op, const Gemm& second, CudaStream& stream) {
  const Gemm rounded = with_rounded_rows(op);
  return multiply_like(op, rounded, second, stream) ||
         (rounded.a.rows != op.a.rows && multiply_like(op, op, second, stream));
}

}  // namespace

void run_on_cuda(const Gemm& op, CudaStream& stream) {
  if (op.c.size() == 0 || multiply(op, {}, stream)) return;
  if (!op.bias.present()) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED, "choosing a kernel");

  // Not every shape has a kernel with the bias fused in. A stride of 0 repeats the bias down the rows.
  launch(Convert{.from = {op.bias.data, DType::f32, op.c.rows, op.c.cols, 0}, .to = op.c}, stream);
  Gemm onto_bias = op;
  onto_bias.bias = {};
  onto_bias.accumulate = true;
  launch(onto_bias, stream);
}

void multiply_both(const Gemm& first, const Gemm& second, CudaStream& stream) {
  const auto follows = [](ConstMatrix one, ConstMatrix other) {
    return other.data > one.data && (other.data - one.data) % 16 == 0;
  };
  first.validate();
  // cuBLAS may not split a batch's inner sum, so it needs about a tile for each multiprocessor. With more it gains
  // nothing, and over a long sum the larger tiles of a split one are the faster.
  constexpr Index kTile = Index{128} * 128;
  constexpr Index kLongestInner = Index{1} << 16;
  const Index tiles = 2 * first.c.size() / kTile;
  const int room = stream.device().multiprocessors;
  const bool gains =
      size_of(first.a.dtype) == 2 && tiles <= room && 4 * tiles > 3 * Index{room} && first.inner() <= kLongestInner;
  const bool as_batch = gains && follows(first.a, second.a) && follows(first.b, second.b) && follows(first.c, second.c);
  if (as_batch && multiply(first, second, stream)) return;
  launch(first, stream);
  launch(second, stream);
}

std::future<void> start_loading_products(Precision precision, CudaStream& stream) {
  int gpu = 0;
  check_cuda(cudaGetDevice(&gpu), "finding the GPU");
  const auto load = [precision, gpu, &stream](DType result) {
    constexpr Index kSide = 1024;
    const ConstMatrix operand{nullptr, operand_type(precision), kSide, kSide};
    check_cuda(cudaSetDevice(gpu), "choosing the GPU");
    choose_kernel({.a = operand, .b = operand, .c = {nullptr, result, kSide, kSide}, .precision = precision}, {},
                  stream);
  };
  return std::async(std::launch::async, [=] {
    if (operand_type(precision) == DType::f32) return load(DType::f32);
    std::future<void> other = std::async(std::launch::async, load, DType::f32);
    load(operand_type(precision));
    other.get();
  });
}

}  // namespace lockstep

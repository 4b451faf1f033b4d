// Loading cuBLASLt takes longer than all the program's other libraries together. The functions that Lockstep calls are
// therefore defined here, and load it on first use: beside the making of the GPU's context, and never on a CPU. A call
// of any other of its functions works too, but makes the linker load it at the start again.
#include <cublasLt.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <stdexcept>
#include <string>

namespace {

// The library is never unloaded, as the driver keeps pointers into it.
void* find_in_cublas(const char* name) {
  void* const library =
      dlopen(("libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR)).c_str(), RTLD_LAZY | RTLD_NODELETE);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

void* cublas_symbol(const char* name) {
  void* const symbol = find_in_cublas(name);
  if (symbol == nullptr) throw std::runtime_error(fmt::format("cannot load cuBLAS: {}", dlerror()));
  return symbol;
}

}  // namespace

// A destructor calls this, so it must not throw.
extern "C" [[gnu::visibility("hidden")]] cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const auto real = reinterpret_cast<decltype(&cublasLtDestroy)>(find_in_cublas("cublasLtDestroy"));
  return real != nullptr ? real(handle) : CUBLAS_STATUS_NOT_INITIALIZED;
}

#define LOCKSTEP_FORWARD(Result, name, parameters, arguments)                           \
  extern "C" [[gnu::visibility("hidden")]] Result name parameters {                     \
    static const auto real = reinterpret_cast<decltype(&(name))>(cublas_symbol(#name)); \
    return real arguments;                                                              \
  }

LOCKSTEP_FORWARD(size_t, cublasLtGetVersion, (), ())
LOCKSTEP_FORWARD(const char*, cublasLtGetStatusString, (cublasStatus_t status), (status))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtCreate, (cublasLtHandle_t * handle), (handle))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatrixLayoutInit_internal,
                 (cublasLtMatrixLayout_t layout, size_t size, cudaDataType type, uint64_t rows, uint64_t cols,
                  int64_t stride),
                 (layout, size, type, rows, cols, stride))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatrixLayoutSetAttribute,
                 (cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                  size_t size),
                 (layout, attribute, value, size))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmulAlgoConfigSetAttribute,
                 (cublasLtMatmulAlgo_t * kernel, cublasLtMatmulAlgoConfigAttributes_t attribute, const void* value,
                  size_t size),
                 (kernel, attribute, value, size))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmulDescInit_internal,
                 (cublasLtMatmulDesc_t product, size_t size, cublasComputeType_t compute, cudaDataType_t scale),
                 (product, size, compute, scale))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmulDescSetAttribute,
                 (cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, const void* value,
                  size_t size),
                 (product, attribute, value, size))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmulPreferenceInit_internal,
                 (cublasLtMatmulPreference_t limits, size_t size), (limits, size))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute,
                 (cublasLtMatmulPreference_t limits, cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                  size_t size),
                 (limits, attribute, value, size))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic,
                 (cublasLtHandle_t handle, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t a,
                  cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                  cublasLtMatmulPreference_t limits, int wanted, cublasLtMatmulHeuristicResult_t* results, int* found),
                 (handle, product, a, b, c, d, limits, wanted, results, found))
LOCKSTEP_FORWARD(cublasStatus_t, cublasLtMatmul,
                 (cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void* alpha, const void* a,
                  cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                  const void* c, cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                  const cublasLtMatmulAlgo_t* kernel, void* workspace, size_t workspace_bytes, cudaStream_t stream),
                 (handle, product, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, kernel, workspace,
                  workspace_bytes, stream))

#undef LOCKSTEP_FORWARD

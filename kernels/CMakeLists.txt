configure_file(runtime/build_config.hpp.in ${PROJECT_BINARY_DIR}/generated/kernels/runtime/build_config.hpp)

add_library(lockstep_kernels STATIC
  runtime/cpu_device.cpp
  runtime/spans.cpp
  runtime/worker_thread.cpp
  sequence/lengths.cpp
  sequence/packing.cpp
  lstm/ladder.cpp
  lstm/stepwise.cpp
  convert/convert_cpu.cpp
  dropout/dropout_cpu.cpp
  gemm/gemm_cpu.cpp
  loss/loss_cpu.cpp
  lstm/cell_cpu.cpp
  optimizer/optimizer_cpu.cpp
  pool/pool_cpu.cpp
  reduce/reduce_cpu.cpp
  synthetic/synthetic_cpu.cpp)
target_link_libraries(lockstep_kernels PUBLIC lockstep_settings fmt::fmt Threads::Threads PRIVATE lockstep_eigen)
# A square root that may set errno cannot be vectorised.
set_source_files_properties(optimizer/optimizer_cpu.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)

if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep_kernels PRIVATE
    runtime/cuda_device.cpp
    runtime/cuda_stream.cpp
    convert/convert_cuda.cu
    dropout/dropout_cuda.cu
    gemm/gemm_cuda.cpp
    loss/loss_cuda.cu
    lstm/cell_cuda.cu
    lstm/cudnn.cpp
    lstm/fused/layer.cpp
    lstm/fused/rearrange.cu
    optimizer/optimizer_cuda.cu
    pool/pool_cuda.cu
    reduce/reduce_cuda.cu
    synthetic/synthetic_cuda.cu)
  target_link_libraries(lockstep_kernels PUBLIC CUDA::cudart_static PRIVATE CUDA::cublasLt lockstep::cudnn)

  # Each fused rung is compiled only for the GPUs that have its instructions. The ladder keeps it from the others.
  function(lockstep_add_rung name)
    add_library(lockstep_${name} OBJECT lstm/fused/${name}.cu)
    set_target_properties(lockstep_${name} PROPERTIES CUDA_ARCHITECTURES "${ARGN}")
    target_link_libraries(lockstep_${name} PRIVATE lockstep_settings)
    target_sources(lockstep_kernels PRIVATE $<TARGET_OBJECTS:lockstep_${name}>)
  endfunction()
  lockstep_add_rung(persistent 80-real 90)
  lockstep_add_rung(cluster 90a-real)
else()
  target_sources(lockstep_kernels PRIVATE runtime/cuda_absent.cpp)
endif()

add_library(lockstep_cases STATIC
  cases/catalog.cpp
  cases/lstm_case.cpp
  cases/parameter_cases.cpp
  cases/token_cases.cpp
  cases/workbench.cpp)
target_link_libraries(lockstep_cases PUBLIC lockstep_kernels PRIVATE lockstep_eigen)

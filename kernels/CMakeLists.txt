configure_file(runtime/build_config.hpp.in ${PROJECT_BINARY_DIR}/generated/kernels/runtime/build_config.hpp)

lockstep_find_sources(sources *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "^cases/|^lstm/fused/(persistent|cluster)\\.cu$")
if(LOCKSTEP_HAS_CUDA)
  list(REMOVE_ITEM sources runtime/cpu/cuda_absent.cpp)
else()
  list(FILTER sources EXCLUDE REGEX "^runtime/cuda/|^lstm/(cudnn|fused/)")
endif()
add_library(lockstep_kernels STATIC ${sources})
target_link_libraries(lockstep_kernels
  PUBLIC lockstep_settings fmt::fmt Threads::Threads PRIVATE lockstep_eigen ${CMAKE_DL_LIBS})
# A square root that may set errno cannot be vectorised.
set_source_files_properties(optimizer/optimizer_cpu.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)

if(LOCKSTEP_HAS_CUDA)
  target_link_libraries(lockstep_kernels PUBLIC CUDA::cudart_static PRIVATE CUDA::cublasLt lockstep::cudnn)
  # CUPTI is loaded only when it is needed, so a machine without it still trains.
  if(TARGET CUDA::cupti)
    get_target_property(cupti_headers CUDA::cupti INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(lockstep_kernels SYSTEM PRIVATE ${cupti_headers})
    set_source_files_properties(runtime/cuda/kernel_tracer.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_CUPTI="${CUDA_cupti_LIBRARY}")
  endif()

  # Each fused variant is compiled only for the GPUs that have its instructions, and is never chosen on the others.
  function(lockstep_add_variant name)
    add_library(lockstep_${name} OBJECT lstm/fused/${name}.cu)
    set_target_properties(lockstep_${name} PROPERTIES CUDA_ARCHITECTURES "${ARGN}")
    target_link_libraries(lockstep_${name} PRIVATE lockstep_settings)
    target_sources(lockstep_kernels PRIVATE $<TARGET_OBJECTS:lockstep_${name}>)
  endfunction()
  set(architectures 80-real 90)
  if(LOCKSTEP_LOCAL_GPUS_ONLY AND NOT "90" IN_LIST CMAKE_CUDA_ARCHITECTURES)
    set(architectures 80-real)
  elseif(LOCKSTEP_LOCAL_GPUS_ONLY AND NOT "80-real" IN_LIST CMAKE_CUDA_ARCHITECTURES)
    set(architectures 90)
  endif()
  lockstep_add_variant(persistent ${architectures})
  lockstep_add_variant(cluster 90a-real)
endif()

lockstep_find_sources(sources cases/*.cpp)
add_library(lockstep_cases STATIC ${sources})
target_link_libraries(lockstep_cases PUBLIC lockstep_kernels PRIVATE lockstep_eigen)
# Eigen vectorises the float64 references itself, so -O3 would only lengthen the build.
target_compile_options(lockstep_cases PRIVATE $<$<CONFIG:Release>:-O2>)

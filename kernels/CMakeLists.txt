# The CPU kernels need the vectoriser, even where the other code gets less optimisation for a shorter build.
add_compile_options($<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O3>)

configure_file(runtime/build_config.hpp.in ${PROJECT_BINARY_DIR}/generated/kernels/runtime/build_config.hpp)

lockstep_find_sources(sources *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "^cases/|/(turing|persistent|cluster|tiled)\\.cu$")
if(LOCKSTEP_HAS_CUDA)
  list(REMOVE_ITEM sources runtime/cpu/cuda_absent.cpp)
else()
  list(FILTER sources EXCLUDE REGEX "^runtime/cuda/|^lstm/(cudnn|fused/)")
endif()

# What one recurrent layer needs, without cuDNN. The Python package has only this, so it can go into a shared library.
set(recurrent ${sources})
list(FILTER recurrent INCLUDE REGEX "^(convert/|gemm/gemm|lstm/|reduce/|staging/|runtime/cpu/device|\
runtime/.*/(borrowed_device|compatibility|cublas_loader|gpu_probe_cuda|stream)\\.)")
list(REMOVE_ITEM recurrent lstm/cudnn.cpp lstm/choice/variants.cpp)
list(REMOVE_ITEM sources ${recurrent})
add_library(lockstep_recurrent OBJECT ${recurrent})
set_target_properties(lockstep_recurrent PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(lockstep_recurrent PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
target_link_libraries(lockstep_recurrent
  PUBLIC lockstep_settings $<IF:$<BOOL:${LOCKSTEP_PYTHON_PACKAGE}>,fmt::fmt-header-only,fmt::fmt> Threads::Threads
  PRIVATE lockstep_eigen ${CMAKE_DL_LIBS})

if(LOCKSTEP_HAS_CUDA)
  target_link_libraries(lockstep_recurrent PUBLIC CUDA::cudart_static PRIVATE CUDA::cublasLt)

  # Each fused variant is compiled only for the GPUs that have its instructions, and is never chosen on the others.
  function(lockstep_add_variant source)
    cmake_path(GET source STEM name)
    add_library(lockstep_${name} OBJECT lstm/fused/${source})
    set_target_properties(lockstep_${name} PROPERTIES CUDA_ARCHITECTURES "${ARGN}" POSITION_INDEPENDENT_CODE ON)
    target_link_libraries(lockstep_${name} PRIVATE lockstep_settings)
    target_sources(lockstep_recurrent INTERFACE $<TARGET_OBJECTS:lockstep_${name}>)
  endfunction()
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  if(architectures MATCHES "^(native|all)")
    set(architectures ${LOCKSTEP_ALL_ARCHITECTURES})
  endif()
  # The tests run the kernels for sm_75 on later GPUs too, from PTX.
  set(turing 75-virtual)
  if(architectures MATCHES "(^|;)75")
    set(turing 75)
  endif()
  # PTX for an earlier GPU must still serve a later one. Hopper gets its own instructions, which no later GPU has.
  set(later 90a-real)
  if(architectures MATCHES "(^|;)[0-9]+(-virtual)?(;|$)")
    set(later 80 90a-real)
  endif()
  list(FILTER architectures INCLUDE REGEX "^(8[0-9]|1[0-9][0-9])")
  list(APPEND architectures ${later})
  if("80" IN_LIST architectures)
    list(REMOVE_ITEM architectures 80-real 80-virtual)
  endif()
  list(REMOVE_DUPLICATES architectures)
  lockstep_add_variant(resident/turing.cu ${turing})
  lockstep_add_variant(resident/persistent.cu ${architectures})
  lockstep_add_variant(resident/cluster.cu 90a-real)
  lockstep_add_variant(tiled/tiled.cu 90a-real)
endif()

if(LOCKSTEP_PYTHON_PACKAGE)
  return()
endif()

add_library(lockstep_kernels STATIC ${sources})
target_link_libraries(lockstep_kernels PUBLIC lockstep_settings fmt::fmt Threads::Threads
  PRIVATE $<BUILD_INTERFACE:lockstep_recurrent> lockstep_eigen ${CMAKE_DL_LIBS})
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
endif()

lockstep_find_sources(sources cases/*.cpp)
add_library(lockstep_cases STATIC ${sources})
target_link_libraries(lockstep_cases PUBLIC lockstep_kernels PRIVATE lockstep_eigen)
# Eigen vectorises the float64 references itself, so -O3 would only lengthen the build.
target_compile_options(lockstep_cases PRIVATE $<$<CONFIG:Release>:-O2>)

# Decides whether this is a CUDA build (LOCKSTEP_HAS_CUDA) and, if so, defines lockstep::cudnn and lockstep::nccl.

set(LOCKSTEP_HAS_CUDA OFF)
if(NOT LOCKSTEP_CUDA)
  return()
endif()

macro(lockstep_give_up_on_cuda reason)
  if(LOCKSTEP_CUDA STREQUAL "AUTO")
    message(STATUS "Lockstep: building for the CPU alone, as ${reason}")
    return()
  endif()
  message(FATAL_ERROR "LOCKSTEP_CUDA is ON, but ${reason}")
endmacro()

if(NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_COMPILER)
    lockstep_give_up_on_cuda("nvcc was not found (set CUDA_HOME)")
  endif()
endif()

set(architectures_chosen "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
if(CUDAToolkit_VERSION VERSION_LESS 12)
  lockstep_give_up_on_cuda("the CUDA toolkit is ${CUDAToolkit_VERSION} and 12 or later is needed")
endif()

# Every GPU that the toolkit serves, from Pascal on. Code for sm_60 also runs on 61, that for 70 on 75, and that for 80
# on 86 and 89. Later cards compile the sm_90 PTX.
if(NOT architectures_chosen)
  set(oldest 75-real)
  if(CUDAToolkit_VERSION VERSION_LESS 13)
    set(oldest 60-real 70-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${oldest} 80-real 90 CACHE STRING "CUDA architectures" FORCE)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/NvidiaLibraries.cmake)
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
lockstep_find_nvidia_libraries(problem ${nvcc_folder}/..)  # conda keeps them there, apart from the toolkit's own
if(problem)
  lockstep_give_up_on_cuda("${problem}")
endif()

set(LOCKSTEP_HAS_CUDA ON)
message(STATUS "Lockstep: building with CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")

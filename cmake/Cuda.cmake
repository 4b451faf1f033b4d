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

# Code for sm_80 also runs on 86 and 89; later cards compile the sm_90 PTX.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "CUDA architectures")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
if(CUDAToolkit_VERSION VERSION_LESS 12)
  lockstep_give_up_on_cuda("the CUDA toolkit is ${CUDAToolkit_VERSION} and 12 or later is needed")
endif()

foreach(library cudnn nccl)
  string(TOUPPER ${library} name)
  set(hints ${${name}_ROOT} $ENV{${name}_ROOT} ${CUDAToolkit_LIBRARY_DIR}/.. ${CUDAToolkit_BIN_DIR}/..)
  find_path(${name}_INCLUDE_DIR ${library}.h HINTS ${hints} PATH_SUFFIXES include)
  find_library(${name}_LIBRARY ${library} HINTS ${hints} PATH_SUFFIXES lib lib64)
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    lockstep_give_up_on_cuda("${library} was not found (install it, or set ${name}_ROOT)")
  endif()
  add_library(lockstep::${library} UNKNOWN IMPORTED)
  set_target_properties(lockstep::${library} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endforeach()

set(LOCKSTEP_HAS_CUDA ON)
message(STATUS "Lockstep: building with CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")

# Decides whether this is a CUDA build (LOCKSTEP_HAS_CUDA), and for which GPUs. If it is one, this also defines
# lockstep::cudnn and lockstep::nccl, and sets LOCKSTEP_LOCAL_GPUS_ONLY if the build serves only this machine's GPUs.

set(LOCKSTEP_HAS_CUDA OFF)
if(NOT LOCKSTEP_CUDA)
  return()
endif()

macro(lockstep_give_up_on_cuda reason)
  if(LOCKSTEP_CUDA STREQUAL "AUTO")
    message(STATUS "Lockstep: building for the CPU only, because ${reason}")
    return()
  endif()
  message(FATAL_ERROR "LOCKSTEP_CUDA is ON, but ${reason}")
endmacro()

# Sets `variable` to the compute capability of each GPU that the driver reports, such as 86 for an RTX 3090.
function(lockstep_find_gpus variable)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE answer RESULT_VARIABLE failure ERROR_QUIET TIMEOUT 60)
  set(capabilities "")
  if(NOT failure)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${answer}")
    string(REPLACE "." "" capabilities "${capabilities}")
  endif()
  set(${variable} "${capabilities}" PARENT_SCOPE)
endfunction()

# Sets `variable` to those of LOCKSTEP_ALL_ARCHITECTURES that these GPUs need: for each, the newest that it can run.
# Machine code runs only within its major version, and PTX on any later GPU.
function(lockstep_architectures_for variable)
  set(needed "")
  foreach(capability ${ARGN})
    set(newest "")
    foreach(architecture ${LOCKSTEP_ALL_ARCHITECTURES})
      string(REPLACE "-real" "" number ${architecture})
      math(EXPR majors_apart "${capability} / 10 - ${number} / 10")
      if(number LESS_EQUAL capability AND (majors_apart EQUAL 0 OR number STREQUAL architecture))
        set(newest ${architecture})
      endif()
    endforeach()
    list(APPEND needed ${newest})
  endforeach()
  list(REMOVE_DUPLICATES needed)
  list(SORT needed COMPARE NATURAL)
  set(${variable} "${needed}" PARENT_SCOPE)
endfunction()

if(NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_COMPILER)
    lockstep_give_up_on_cuda("nvcc was not found (set CUDA_HOME)")
  endif()
endif()

# The architectures are cached below, so a build folder keeps them when CMake runs again on a machine with no GPU.
set(architectures_chosen "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
if(NOT architectures_chosen)
  lockstep_find_gpus(gpus)
  if(NOT gpus AND LOCKSTEP_CUDA STREQUAL "AUTO")
    lockstep_give_up_on_cuda("nvidia-smi finds no GPU here; to build for GPUs elsewhere, pass -DLOCKSTEP_CUDA=ON")
  endif()
endif()

enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# These serve every GPU that the toolkit supports, from Pascal on. Code for sm_60 also runs on 61, code for 70 on 75,
# and code for 80 on 86 and 89. The driver of a GPU with no code of its own compiles the sm_90 PTX, which it can do only
# if it is as new as the toolkit.
set(LOCKSTEP_ALL_ARCHITECTURES 75-real 80-real 90)
if(CUDAToolkit_VERSION VERSION_LESS 13)
  set(LOCKSTEP_ALL_ARCHITECTURES 60-real 70-real 80-real 90)
endif()
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND LOCKSTEP_ALL_ARCHITECTURES 100-real 120-real)
endif()
if(NOT architectures_chosen)
  lockstep_architectures_for(architectures ${gpus})
  set(LOCKSTEP_LOCAL_ARCHITECTURES "${architectures}" CACHE INTERNAL "The architectures of the GPUs that were found")
  if(NOT architectures)
    set(architectures ${LOCKSTEP_ALL_ARCHITECTURES})
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures" FORCE)
endif()

if(CUDAToolkit_VERSION VERSION_LESS 12)
  lockstep_give_up_on_cuda("the CUDA toolkit is ${CUDAToolkit_VERSION} and 12 or later is needed")
endif()

# The Python package needs neither cuDNN nor NCCL.
if(NOT LOCKSTEP_PYTHON_PACKAGE)
  include(${CMAKE_CURRENT_LIST_DIR}/NvidiaLibraries.cmake)
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
  lockstep_find_nvidia_libraries(problem ${nvcc_folder}/..)  # conda keeps them there, apart from the toolkit's libraries
  if(problem)
    lockstep_give_up_on_cuda("${problem}")
  endif()

  # The transport limits NCCL's share of the GPU, which earlier versions cannot do.
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "^#define NCCL_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" nccl_version "${nccl_version}")
  list(JOIN nccl_version . nccl_version)
  if(nccl_version VERSION_LESS 2.17)
    lockstep_give_up_on_cuda("NCCL is ${nccl_version} and 2.17 or later is needed")
  endif()
endif()

set(LOCKSTEP_HAS_CUDA ON)
string(COMPARE EQUAL "${CMAKE_CUDA_ARCHITECTURES}" "${LOCKSTEP_LOCAL_ARCHITECTURES}" LOCKSTEP_LOCAL_GPUS_ONLY)
set(remark "")
if(LOCKSTEP_LOCAL_GPUS_ONLY)
  set(remark ", which this machine's GPUs need; for other GPUs, set CMAKE_CUDA_ARCHITECTURES")
endif()
message(STATUS "Lockstep: building with CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}${remark}")

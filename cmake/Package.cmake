# `cpack` in the build folder makes a .deb of what `cmake --install` copies.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Lockstep authors")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
# These are needed only to build a program against the library.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "cmake, g++, libfmt-dev, libopenmpi-dev, libutf8proc-dev")

if(LOCKSTEP_HAS_CUDA)
  set(CPACK_DEBIAN_PACKAGE_NAME lockstep-cuda${CUDAToolkit_VERSION_MAJOR})
  set(needs "cuBLAS, cuDNN 9 and NCCL for CUDA ${CUDAToolkit_VERSION_MAJOR}")
else()
  set(CPACK_DEBIAN_PACKAGE_NAME lockstep-cpu)
  set(needs "no GPU, and uses none")
endif()
# One build is installed at a time.
set(CPACK_DEBIAN_PACKAGE_PROVIDES lockstep)
set(CPACK_DEBIAN_PACKAGE_CONFLICTS lockstep)
set(CPACK_DEBIAN_PACKAGE_REPLACES lockstep)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Trainers for LSTM, MLP, convolutional and attention models, and a C++ library.\nThis build needs ${needs}.")

# Writes a script for `cmake -C` that gives another build the compilers and libraries of this one.
function(lockstep_write_toolchain_settings path)
  set(settings "")
  foreach(name CMAKE_PREFIX_PATH CMAKE_CXX_COMPILER CMAKE_CUDA_COMPILER CMAKE_CUDA_HOST_COMPILER MPI_CXX_COMPILER
      CUDNN_INCLUDE_DIR CUDNN_LIBRARY NCCL_INCLUDE_DIR NCCL_LIBRARY)
    if(${name})
      string(APPEND settings "set(${name} \"${${name}}\" CACHE STRING \"\" FORCE)\n")
    endif()
  endforeach()
  file(WRITE ${path} "${settings}")
endfunction()

# A package is for other machines. If this build is only for this machine's CPU or GPUs, cpack makes a second build.
if(LOCKSTEP_CPU_ARCH STREQUAL native OR LOCKSTEP_LOCAL_GPUS_ONLY)
  set(CPACK_LOCKSTEP_SOURCE ${PROJECT_SOURCE_DIR})
  set(CPACK_LOCKSTEP_PORTABLE ${PROJECT_BINARY_DIR}/portable)
  set(CPACK_LOCKSTEP_GENERATOR ${CMAKE_GENERATOR})
  set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PortableBuild.cmake)

  set(cpu ${LOCKSTEP_CPU_ARCH})
  if(cpu STREQUAL native AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set(cpu x86-64-v3)
  elseif(cpu STREQUAL native)
    set(cpu "")
  endif()
  set(gpus ${CMAKE_CUDA_ARCHITECTURES})
  if(LOCKSTEP_LOCAL_GPUS_ONLY)
    set(gpus ${LOCKSTEP_ALL_ARCHITECTURES})
  endif()
  lockstep_write_toolchain_settings(${CPACK_LOCKSTEP_PORTABLE}/settings.cmake)
  file(APPEND ${CPACK_LOCKSTEP_PORTABLE}/settings.cmake
    "set(LOCKSTEP_CPU_ARCH \"${cpu}\" CACHE STRING \"\" FORCE)\n"
    "set(CMAKE_CUDA_ARCHITECTURES \"${gpus}\" CACHE STRING \"\" FORCE)\n"
    "set(LOCKSTEP_CUDA ${LOCKSTEP_HAS_CUDA} CACHE STRING \"\" FORCE)\n"
    "set(LOCKSTEP_WERROR ${LOCKSTEP_WERROR} CACHE BOOL \"\" FORCE)\n"
    "set(BUILD_TESTING OFF CACHE BOOL \"\")\n")
endif()

set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)

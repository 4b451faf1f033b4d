# `cpack` in the build folder makes a .deb of what `cmake --install` copies.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Lockstep authors")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "cmake, g++, libfmt-dev, libopenmpi-dev")  # to build against the library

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

# A package is for other machines. If this build is for this CPU alone, cpack makes a second one with the same settings.
if(LOCKSTEP_CPU_ARCH STREQUAL native)
  set(arch "")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set(arch x86-64-v3)
  endif()
  set(CPACK_LOCKSTEP_SOURCE ${PROJECT_SOURCE_DIR})
  set(CPACK_LOCKSTEP_PORTABLE ${PROJECT_BINARY_DIR}/portable)
  set(CPACK_LOCKSTEP_GENERATOR ${CMAKE_GENERATOR})
  set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PortableBuild.cmake)

  set(settings "set(LOCKSTEP_CPU_ARCH \"${arch}\" CACHE STRING \"\")\nset(BUILD_TESTING OFF CACHE BOOL \"\")\n")
  foreach(name LOCKSTEP_CUDA LOCKSTEP_WERROR CMAKE_PREFIX_PATH CMAKE_CXX_COMPILER CMAKE_CUDA_COMPILER
      CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_ARCHITECTURES MPI_CXX_COMPILER
      CUDNN_INCLUDE_DIR CUDNN_LIBRARY NCCL_INCLUDE_DIR NCCL_LIBRARY)
    if(${name} OR name STREQUAL "LOCKSTEP_CUDA")
      string(APPEND settings "set(${name} \"${${name}}\" CACHE STRING \"\" FORCE)\n")
    endif()
  endforeach()
  file(WRITE ${CPACK_LOCKSTEP_PORTABLE}/settings.cmake "${settings}")
endif()

set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)

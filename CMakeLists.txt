cmake_minimum_required(VERSION 3.22)
project(lockstep VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Trains neural networks on one GPU or several, and says where the time went")

set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO (where a GPU and a toolkit are found)")
set(LOCKSTEP_CPU_ARCH native CACHE STRING "-march for the CPU kernels; empty for the compiler's default")
set(LOCKSTEP_SANITIZE "" CACHE STRING "Passed to -fsanitize=, such as address,undefined")
set(LOCKSTEP_DATA_DIR "" CACHE PATH "Folder of public .ts data sets; adds the tests that train on them")
option(LOCKSTEP_PYTHON_PACKAGE "Build only the Python package's library, as pip does" OFF)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)
# A compiler cache does best on single files.
string(COMPARE EQUAL "${CMAKE_CXX_COMPILER_LAUNCHER}" "" no_launcher)
option(LOCKSTEP_UNITY "Compile several C++ files at a time" ${no_launcher})

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  else()
    add_compile_options(-O3 -DNDEBUG)  # the build type is the other project's to choose
  endif()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # installed programs find a cuDNN or an MPI from outside the usual places

include(cmake/Cuda.cmake)
include(cmake/Targets.cmake)

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Eigen3 3.4 NO_MODULE)
find_package(fmt)
if(NOT Eigen3_FOUND OR NOT fmt_FOUND)
  message(FATAL_ERROR "Lockstep needs Eigen 3.4 and fmt. On Debian or Ubuntu, run: apt install libeigen3-dev libfmt-dev")
endif()

# tests/layering.py checks which of these folders may include which.
add_subdirectory(kernels)
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(capi)
endif()
if(LOCKSTEP_PYTHON_PACKAGE)
  include(cmake/Unity.cmake)
  return()
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
add_subdirectory(comm)
add_subdirectory(engine)
add_subdirectory(models)
add_subdirectory(api)
# The labs' checks and the programs do little work of their own, so they give up some optimisation for a shorter build.
add_compile_options($<$<CONFIG:Release>:-O1>)
add_subdirectory(labs)
add_subdirectory(apps)

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

if(LOCKSTEP_UNITY)
  include(cmake/Unity.cmake)
endif()

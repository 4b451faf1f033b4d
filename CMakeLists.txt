cmake_minimum_required(VERSION 3.22)
project(lockstep VERSION 0.1.0 LANGUAGES CXX)

set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO (where a toolkit is found)")
set(LOCKSTEP_CPU_ARCH native CACHE STRING "-march for the CPU kernels; empty for the compiler's default")
set(LOCKSTEP_SANITIZE "" CACHE STRING "Passed to -fsanitize=, such as address,undefined")
set(LOCKSTEP_DATA_DIR "" CACHE PATH "Folder of public .ts data sets; adds the tests that train on them")
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)
option(BUILD_TESTING "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Cuda.cmake)
include(cmake/Targets.cmake)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

# Each layer uses only those listed before it.
add_subdirectory(kernels)
add_subdirectory(comm)
add_subdirectory(engine)
add_subdirectory(models)
add_subdirectory(apps)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

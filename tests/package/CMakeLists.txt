# Another project, which package_test.py builds against the installed library: the examples, and trainers for the tests.
cmake_minimum_required(VERSION 3.22)
project(package_tests LANGUAGES CXX)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
add_subdirectory(../../examples/adapter adapter)
add_subdirectory(../../examples/own_loop own_loop)

find_package(lockstep REQUIRED)
foreach(trainer train_chosen train_with_parts)
  add_executable(${trainer} ${trainer}.cpp)
  target_link_libraries(${trainer} PRIVATE lockstep::lockstep)
endforeach()

# A user's own kernels are in a .cu file that includes the public header, and nvcc does not compile all that g++ does.
if(LOCKSTEP_HAS_CUDA)
  add_custom_target(adapter_by_nvcc ALL VERBATIM COMMAND_EXPAND_LISTS
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -x cu -c ${PROJECT_SOURCE_DIR}/../../examples/adapter/train_adapter.cpp
      "-I$<JOIN:$<TARGET_PROPERTY:train_adapter,INCLUDE_DIRECTORIES>,;-I>"
      "-D$<JOIN:$<TARGET_PROPERTY:train_adapter,COMPILE_DEFINITIONS>,;-D>")
endif()

# Another project, which package_test.py builds against the installed library: the example, and a trainer for the tests.
cmake_minimum_required(VERSION 3.22)
project(package_tests LANGUAGES CXX)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
add_subdirectory(../../examples/adapter adapter)

find_package(lockstep REQUIRED)
add_executable(train_chosen train_chosen.cpp)
target_link_libraries(train_chosen PRIVATE lockstep::lockstep)

# A libFuzzer program for each reader. It is a project of its own, as it needs Clang and no CUDA.
# scripts/fuzz.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(lockstep_fuzz LANGUAGES CXX)
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "libFuzzer comes with Clang; configure with -DCMAKE_CXX_COMPILER=clang++")
endif()
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(FastFloat REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

set(CMAKE_CXX_STANDARD 20)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
configure_file(${root}kernels/runtime/build_config.hpp.in generated/kernels/runtime/build_config.hpp)
include_directories(${root} ${PROJECT_BINARY_DIR}/generated)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(patterns
  engine/data/text/* engine/data/read/* engine/data/read/table/* engine/data/normalization
  engine/data/prepare/description engine/data/prepare/recipe
  engine/data/prepare/samples
  engine/io/files engine/io/npy engine/io/safetensors engine/run/checkpoint
  tests/data/reader_trials tests/support/files)
list(TRANSFORM patterns REPLACE ".+" "${root}\\0.cpp")
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(readers STATIC ${sources})
target_link_libraries(readers PUBLIC fmt::fmt nlohmann_json::nlohmann_json FastFloat::fast_float ${UTF8PROC_LIBRARY})

foreach(reader table ts tsf npy safetensors checkpoint)
  add_executable(fuzz_${reader} fuzzer.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE LOCKSTEP_READER=${reader})
  target_link_libraries(fuzz_${reader} PRIVATE readers)
endforeach()

# The reader of PyTorch's traces, with the account and the diagnosis behind it.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)  # the model of an exchange shares its headers
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
set(patterns
  engine/kineto/* engine/diagnosis/* engine/record/account engine/record/metrics engine/record/profile
  engine/record/run_record engine/record/whole_run engine/record/json_field engine/io/units comm/link/* comm/exchange/buckets
  engine/io/files tests/support/files tests/traces/trace_trial)
list(TRANSFORM patterns REPLACE ".+" "${root}\\0.cpp")
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_executable(fuzz_trace trace_fuzzer.cpp ${sources})
target_link_libraries(fuzz_trace PRIVATE fmt::fmt nlohmann_json::nlohmann_json MPI::MPI_CXX simdjson::simdjson ZLIB::ZLIB)

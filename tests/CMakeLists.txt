find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the libraries, so they are compiled for a quick build.
add_compile_options(-O0)

# Open MPI must be told that root, and more ranks than cores, are meant.
set(mpirun env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0
  ${MPIEXEC_EXECUTABLE} --oversubscribe)
list(JOIN mpirun " " mpirun_line)

add_library(lockstep_test_support STATIC support/fake_device.cpp support/files.cpp support/weights.cpp)
target_link_libraries(lockstep_test_support PUBLIC lockstep_apps GTest::gtest GTest::gmock)
target_compile_definitions(lockstep_test_support PUBLIC LOCKSTEP_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

add_executable(unit_tests
  apps/progress_test.cpp
  comm/buckets_test.cpp
  comm/reducer_test.cpp
  engine/account_test.cpp
  engine/allocator_test.cpp
  engine/batches_test.cpp
  engine/safetensors_test.cpp
  engine/ts_reader_test.cpp
  kernels/fused_geometry_test.cpp
  kernels/fused_lstm_test.cpp
  kernels/operations_test.cpp
  kernels/runtime_test.cpp)
target_link_libraries(unit_tests PRIVATE lockstep_test_support lockstep_cases GTest::gtest_main)

add_executable(program_tests apps/bench_test.cpp apps/train_lstm_test.cpp support/program.cpp)
target_link_libraries(program_tests PRIVATE lockstep_test_support GTest::gtest_main)
target_compile_definitions(program_tests PRIVATE LOCKSTEP_PROGRAMS="${PROJECT_BINARY_DIR}" LOCKSTEP_MPIRUN="${mpirun_line}")
add_dependencies(program_tests train_lstm lockstep)
if(LOCKSTEP_DATA_DIR)
  target_sources(program_tests PRIVATE apps/public_data_test.cpp)
  set_source_files_properties(apps/public_data_test.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_DATA="${LOCKSTEP_DATA_DIR}")
endif()

# A test needs a GPU if its name begins with Gpu. Without one it shows as skipped.
gtest_discover_tests(unit_tests TEST_FILTER "-Gpu*" NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES LABELS cpu)
gtest_discover_tests(program_tests TEST_FILTER "-Gpu*" NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES LABELS mpi TIMEOUT 600)
foreach(target unit_tests program_tests)
  gtest_discover_tests(${target} TEST_FILTER "Gpu*" NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES LABELS gpu)
endforeach()

# These run on three ranks, and train on one, two and three of them.
add_executable(rank_tests ranks/main.cpp ranks/pytorch_test.cpp ranks/rank_count_test.cpp ranks/rig.cpp)
target_link_libraries(rank_tests PRIVATE lockstep_test_support)
function(lockstep_add_rank_test setup label)
  add_test(NAME ranks.${setup} COMMAND ${mpirun} -np 3 $<TARGET_FILE:rank_tests> ${setup})
  set_tests_properties(ranks.${setup} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 900 PROCESSORS 3)
endfunction()
lockstep_add_rank_test(cpu mpi)
lockstep_add_rank_test(gpu-nccl gpu)
lockstep_add_rank_test(gpu-mpi gpu)
lockstep_add_rank_test(multi-gpu multi_gpu)

add_test(NAME layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/layering.cmake)
set_tests_properties(layering PROPERTIES LABELS cpu)

find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)
include(GoogleTest)

# Tests spend their time in the libraries, so their own code is not optimised, which shortens the build.
add_compile_options(-O0)

# By default Open MPI refuses to run as root, or with more ranks than cores.
set(mpirun env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0
  ${MPIEXEC_EXECUTABLE} --oversubscribe)
list(JOIN mpirun " " mpirun_line)
# Status 77 shows a test as skipped.
set(python sh -c "command -v python3 >/dev/null || exit 77 && exec python3 -B \"$@\"" python3)

lockstep_find_sources(sources support/*.cpp)
add_library(lockstep_test_support STATIC ${sources})
target_link_libraries(lockstep_test_support PUBLIC lockstep_apps GTest::gtest GTest::gmock)
set_source_files_properties(support/locations.cpp PROPERTIES COMPILE_DEFINITIONS
  "LOCKSTEP_SOURCE=\"${PROJECT_SOURCE_DIR}\";LOCKSTEP_PROGRAMS=\"${PROJECT_BINARY_DIR}\";LOCKSTEP_MPIRUN=\"${mpirun_line}\";LOCKSTEP_DATA=\"${LOCKSTEP_DATA_DIR}\"")

# Each folder of tests is one program. A test needs a GPU if its name begins with Gpu; without one it shows as skipped.
function(lockstep_add_tests folder label)
  lockstep_find_sources(sources ${folder}/*.cpp)
  if(NOT LOCKSTEP_DATA_DIR)
    list(FILTER sources EXCLUDE REGEX "public_data")
  endif()
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE lockstep_test_support GTest::gtest_main ${ARGN})
  # Programs bind themselves to cores and measure them, so their tests run alone, as do those that take the GPU.
  string(COMPARE NOTEQUAL ${label} cpu alone)
  set(how NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
  gtest_discover_tests(${folder}_tests TEST_FILTER "-Gpu*" ${how} LABELS ${label} RUN_SERIAL ${alone})
  gtest_discover_tests(${folder}_tests TEST_FILTER "Gpu*" ${how} LABELS gpu RUN_SERIAL ON)
endfunction()
lockstep_add_tests(kernels cpu lockstep_cases lockstep_eigen)
# The linker may give the references this file's copies of Eigen's functions, so it is optimised as they are.
set_source_files_properties(kernels/case_checks.cpp PROPERTIES COMPILE_OPTIONS -O2)
lockstep_add_tests(comm cpu)
lockstep_add_tests(engine cpu)
lockstep_add_tests(data cpu)
lockstep_add_tests(profile cpu)
lockstep_add_tests(traces cpu lockstep_kineto ZLIB::ZLIB)
lockstep_add_tests(apps cpu lockstep_commands)
lockstep_add_tests(programs mpi)
add_dependencies(programs_tests ${LOCKSTEP_PROGRAMS})
lockstep_add_tests(long_runs mpi)
add_dependencies(long_runs_tests ${LOCKSTEP_PROGRAMS})
include(browser/Tests.cmake)
include(course/Tests.cmake)
include(python/Tests.cmake)
include(labs/Tests.cmake)

# These run on three ranks, and train on one, two and three of them.
lockstep_find_sources(sources ranks/*.cpp)
add_executable(rank_tests ${sources})
target_link_libraries(rank_tests PRIVATE lockstep_test_support)
function(lockstep_add_rank_test setup label)
  add_test(NAME ranks.${setup} COMMAND ${mpirun} -np 3 $<TARGET_FILE:rank_tests> ${setup})
  set_tests_properties(ranks.${setup} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 900 RUN_SERIAL ON)
endfunction()
lockstep_add_rank_test(cpu mpi)
lockstep_add_rank_test(cpu-host mpi)
foreach(transport nccl ipc host mpi)
  lockstep_add_rank_test(gpu-${transport} gpu)
endforeach()
foreach(setup multi-gpu multi-gpu-ipc multi-gpu-host)
  lockstep_add_rank_test(${setup} multi_gpu)
endforeach()

add_test(NAME package COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/package/package_test.py
  ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${mpirun_line})
set_tests_properties(package PROPERTIES LABELS package SKIP_RETURN_CODE 77 TIMEOUT 600
  ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})

# This one needs a Python that has PyTorch.
add_test(NAME record COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/traces/record_test.py $<TARGET_FILE:lockstep>)
set_tests_properties(record PROPERTIES LABELS mpi SKIP_RETURN_CODE 77 TIMEOUT 600 RUN_SERIAL ON)

add_test(NAME layering COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/layering.py ${PROJECT_SOURCE_DIR})
add_test(NAME layering.checker COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/layering_test.py)
set_tests_properties(layering layering.checker PROPERTIES LABELS cpu SKIP_RETURN_CODE 77)

if(LOCKSTEP_HAS_CUDA)
  lockstep_write_toolchain_settings(${CMAKE_CURRENT_BINARY_DIR}/toolchain.cmake)
  add_test(NAME cuda_choice COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
    -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/cuda_choice -DSETTINGS=${CMAKE_CURRENT_BINARY_DIR}/toolchain.cmake
    -P ${CMAKE_CURRENT_SOURCE_DIR}/cuda_choice.cmake)
  set_tests_properties(cuda_choice PROPERTIES LABELS package)
endif()

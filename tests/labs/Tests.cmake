# A test for each lab, and one for the command. They show as skipped without Python.
set(environment LOCKSTEP=$<TARGET_FILE:lockstep> CXX=${CMAKE_CXX_COMPILER} ASAN_OPTIONS=detect_leaks=0
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/course)
if(LOCKSTEP_HAS_CUDA)
  list(APPEND environment CUDACXX=${CMAKE_CUDA_COMPILER})
endif()

function(lockstep_add_lab_test name label script)
  add_test(NAME labs.${name} COMMAND ${python} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${script} ${ARGN})
  set_tests_properties(labs.${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 600
    ENVIRONMENT "${environment}")
endfunction()

file(GLOB starters CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/labs/starters/*.cpp)
foreach(starter IN LISTS starters)
  cmake_path(GET starter STEM name)
  lockstep_add_lab_test(${name} labs lab_test.py ${name})
endforeach()
lockstep_add_lab_test(command labs command_test.py)
lockstep_add_lab_test(kernel.gpu gpu gpu_test.py)
set_tests_properties(labs.kernel.gpu PROPERTIES RUN_SERIAL ON)

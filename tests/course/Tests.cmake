# A test for each page of the course. They show as skipped without Python.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/course/*.md)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  add_test(NAME course.${name}
    COMMAND ${python} ${CMAKE_CURRENT_LIST_DIR}/lesson.py ${page} --build ${PROJECT_BINARY_DIR} --mpirun ${mpirun_line})
  set_tests_properties(course.${name} PROPERTIES LABELS course SKIP_RETURN_CODE 77 TIMEOUT 600 RUN_SERIAL ON)
endforeach()

add_test(NAME course.checker COMMAND ${python} ${CMAKE_CURRENT_LIST_DIR}/lesson_test.py)
set_tests_properties(course.checker PROPERTIES LABELS course SKIP_RETURN_CODE 77)

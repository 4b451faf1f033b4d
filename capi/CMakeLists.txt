# The C interface, as a shared library inside the Python package.
lockstep_find_sources(sources *.cpp)
add_library(lockstep_c MODULE ${sources})
target_link_libraries(lockstep_c PRIVATE lockstep_recurrent)
target_link_options(lockstep_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
if(NOT LOCKSTEP_SANITIZE)
  target_link_options(lockstep_c PRIVATE LINKER:--no-undefined)
endif()

if(LOCKSTEP_PYTHON_PACKAGE)
  install(TARGETS lockstep_c DESTINATION lockstep)
  return()
endif()

# A full build has the whole package in python/, for PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/lockstep)
set_target_properties(lockstep_c PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_custom_target(lockstep_python ALL ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/lockstep ${package})
add_dependencies(lockstep_python lockstep_c)

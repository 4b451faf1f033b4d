# What `cmake --install` copies: the programs, the manual, and the library for find_package(lockstep).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The programs stay in one folder, because `lockstep` looks for the trainers beside itself.
install(TARGETS ${LOCKSTEP_PROGRAMS})
install(FILES LICENSE README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)

set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/lockstep)
set_target_properties(lockstep_api PROPERTIES EXPORT_NAME core)
set_target_properties(lockstep_with_cli PROPERTIES EXPORT_NAME lockstep)
install(TARGETS lockstep_api EXPORT lockstep-targets INCLUDES DESTINATION ${header_folder})
install(TARGETS lockstep_with_cli lockstep_apps lockstep_models lockstep_engine lockstep_comm lockstep_cases
  lockstep_kernels lockstep_settings lockstep_eigen EXPORT lockstep-targets)

# Only the public header is installed, with the headers that it includes.
set(headers api/lockstep.hpp)
set(unread ${headers})
while(unread)
  list(POP_FRONT unread header)
  cmake_path(GET header PARENT_PATH folder)
  set(path ${PROJECT_SOURCE_DIR}/${header})
  if(NOT EXISTS ${path})
    set(path ${PROJECT_BINARY_DIR}/generated/${header})
  elseif(folder STREQUAL api)
    set(folder "")
  endif()
  install(FILES ${path} DESTINATION ${header_folder}/${folder})

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(STRINGS ${path} included REGEX "^#include \"")
  list(TRANSFORM included REPLACE "^#include \"([^\"]*)\".*" "\\1")
  list(REMOVE_ITEM included ${headers})
  list(APPEND headers ${included})
  list(APPEND unread ${included})
endwhile()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
configure_file(cmake/lockstep-config.cmake.in package/lockstep-config.cmake @ONLY)
write_basic_package_version_file(package/lockstep-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT lockstep-targets NAMESPACE lockstep:: DESTINATION ${config_folder})
install(FILES cmake/NvidiaLibraries.cmake ${PROJECT_BINARY_DIR}/package/lockstep-config.cmake
  ${PROJECT_BINARY_DIR}/package/lockstep-config-version.cmake DESTINATION ${config_folder})

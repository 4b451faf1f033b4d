# What `cmake --install` copies: the programs, the manual, and the library for find_package(lockstep).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The programs stay in one folder, because `lockstep` looks for the trainers beside itself.
install(TARGETS ${LOCKSTEP_PROGRAMS})
install(FILES LICENSE README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)
install(DIRECTORY labs/starters DESTINATION ${CMAKE_INSTALL_DOCDIR}/labs)  # and not the solutions

set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/lockstep)
set_target_properties(lockstep_api PROPERTIES EXPORT_NAME core)
set_target_properties(lockstep_with_cli PROPERTIES EXPORT_NAME lockstep)
install(TARGETS lockstep_api EXPORT lockstep-targets INCLUDES DESTINATION ${header_folder})
install(TARGETS lockstep_with_cli lockstep_apps lockstep_models lockstep_engine lockstep_comm lockstep_cases
  lockstep_kernels lockstep_settings lockstep_eigen EXPORT lockstep-targets)

# Only the public headers are installed, with the headers that they include.
lockstep_find_headers(paths names api/lockstep.hpp api/lockstep_labs.hpp api/lockstep_kernel_lab.hpp)
foreach(path name IN ZIP_LISTS paths names)
  cmake_path(GET name PARENT_PATH folder)
  install(FILES ${path} DESTINATION ${header_folder}/${folder})
endforeach()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
configure_file(cmake/lockstep-config.cmake.in package/lockstep-config.cmake @ONLY)
write_basic_package_version_file(package/lockstep-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT lockstep-targets NAMESPACE lockstep:: DESTINATION ${config_folder})
install(FILES cmake/NvidiaLibraries.cmake ${PROJECT_BINARY_DIR}/package/lockstep-config.cmake
  ${PROJECT_BINARY_DIR}/package/lockstep-config-version.cmake DESTINATION ${config_folder})

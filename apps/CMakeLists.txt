lockstep_find_sources(sources cli/*.cpp)
add_library(lockstep_apps STATIC ${sources})
target_link_libraries(lockstep_apps PUBLIC lockstep_models PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)
# Only toml++'s headers are used, so that a program that links the installed library needs nothing of it.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(lockstep_apps SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})

# C++ cannot list the constants of a namespace, so the list of all settings is read from their header.
set(header ${PROJECT_SOURCE_DIR}/kernels/runtime/setting.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} settings REGEX "^inline constexpr Setting ")
string(REGEX MATCHALL "Setting k[A-Za-z0-9]+" settings "${settings}")
list(TRANSFORM settings REPLACE "Setting " "setting::")
list(JOIN settings "," settings)
set_source_files_properties(cli/spelling.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_SETTINGS=${settings})

# lockstep::lockstep is the library, and with it the command line behind run_trainer.
add_library(lockstep_with_cli INTERFACE)
add_library(lockstep::lockstep ALIAS lockstep_with_cli)
target_link_libraries(lockstep_with_cli INTERFACE $<LINK_ONLY:lockstep_apps> lockstep_api)

lockstep_find_sources(trainers train_*.cpp)
list(TRANSFORM trainers REPLACE "\\.cpp$" "")
foreach(trainer ${trainers})
  add_executable(${trainer} ${trainer}.cpp)
  target_link_libraries(${trainer} PRIVATE lockstep_apps)
endforeach()
set(LOCKSTEP_PROGRAMS ${trainers} lockstep PARENT_SCOPE)

# The subcommands, a folder each.
lockstep_find_sources(sources bench/*.cpp cases/*.cpp diagnose/*.cpp doctor/*.cpp predict/*.cpp record/*.cpp
  mystery/*.cpp split/*.cpp)
lockstep_find_sources(lab_sources lab/*.cpp)
add_library(lockstep_commands STATIC ${sources} ${lab_sources})
target_link_libraries(lockstep_commands PUBLIC lockstep_apps lockstep_cases lockstep_kineto lockstep_labs)
# `lockstep record` carries its Python within it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS record/recorder.py)
file(READ record/recorder.py recorder)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/apps/record/recorder.hpp @ONLY CONTENT
  "#pragma once\ninline constexpr const char* kRecorderScript = R\"script(@recorder@)script\";\n")
add_executable(lockstep lockstep.cpp)
target_link_libraries(lockstep PRIVATE lockstep_commands)

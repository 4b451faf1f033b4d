find_package(FastFloat REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

lockstep_find_sources(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "^kineto/")
add_library(lockstep_engine STATIC ${sources})
target_link_libraries(lockstep_engine PUBLIC lockstep_comm lockstep_cases $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# fast_float is only headers. A program that uses the installed library links utf8proc by name, wherever it has it.
target_include_directories(lockstep_engine SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(lockstep_engine PRIVATE
  $<BUILD_INTERFACE:FastFloat::fast_float> $<BUILD_INTERFACE:${UTF8PROC_LIBRARY}> $<INSTALL_INTERFACE:utf8proc>)
include(report/Assets.cmake)

# Only the program `lockstep` reads PyTorch's traces, so the trainers and the library need neither of these.
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
lockstep_find_sources(sources kineto/*.cpp)
add_library(lockstep_kineto STATIC ${sources})
target_link_libraries(lockstep_kineto PUBLIC lockstep_engine PRIVATE simdjson::simdjson ZLIB::ZLIB Threads::Threads)

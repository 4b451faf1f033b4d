# lockstep::lockstep, the one target that other projects link. They get its headers' paths, and none of our warnings.
lockstep_find_sources(sources *.cpp)
add_library(lockstep_api STATIC ${sources})
add_library(lockstep::lockstep ALIAS lockstep_api)
target_link_libraries(lockstep_api PRIVATE lockstep_apps)
target_compile_features(lockstep_api INTERFACE cxx_std_20)
target_include_directories(lockstep_api SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR};${PROJECT_SOURCE_DIR};${PROJECT_BINARY_DIR}/generated>")

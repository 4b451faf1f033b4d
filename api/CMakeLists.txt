# lockstep::core is the library without a command line. Other projects get its headers' paths, and none of our warnings.
add_library(lockstep_api STATIC cuda_stream_of.cpp)
add_library(lockstep::core ALIAS lockstep_api)
target_link_libraries(lockstep_api PRIVATE lockstep_models INTERFACE MPI::MPI_CXX fmt::fmt)
target_compile_features(lockstep_api INTERFACE cxx_std_20)
target_include_directories(lockstep_api SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR};${PROJECT_SOURCE_DIR};${PROJECT_BINARY_DIR}/generated>")

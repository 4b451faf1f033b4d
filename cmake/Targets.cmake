# Compiler settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(lockstep_settings INTERFACE)
target_include_directories(lockstep_settings INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_BINARY_DIR}/generated>")
# Operations are structs filled by designated initialisers, which leave optional fields out on purpose.
target_compile_options(lockstep_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow -Wno-missing-field-initializers>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  # GCC 12 sees an overlap in "text" + std::string (its bug 105651).
  target_compile_options(lockstep_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()

if(LOCKSTEP_HAS_CUDA)
  # CMake before 3.25.2 does not know nvcc's flag for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
  set(CMAKE_CUDA_STANDARD 20)
  target_compile_options(lockstep_settings INTERFACE
    $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda --expt-relaxed-constexpr -lineinfo -Xcompiler=-Wall>)
  if(CUDAToolkit_VERSION VERSION_LESS 13)
    # People choose CUDA 12 in order to build for old GPUs, so the warning about those is no help.
    target_compile_options(lockstep_settings INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-Wno-deprecated-gpu-targets>)
  endif()
endif()

if(LOCKSTEP_WERROR)
  target_compile_options(lockstep_settings INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

if(LOCKSTEP_SANITIZE)
  target_compile_options(lockstep_settings INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer>)
  target_link_options(lockstep_settings INTERFACE -fsanitize=${LOCKSTEP_SANITIZE})
endif()

# For targets that include Eigen. They must agree on -march, which sets Eigen's alignment. Lockstep does its own
# threading. GCC 12 warns falsely about uninitialised values in its own AVX-512 headers.
add_library(lockstep_eigen INTERFACE)
target_compile_definitions(lockstep_eigen INTERFACE EIGEN_DONT_PARALLELIZE)
target_compile_options(lockstep_eigen INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${LOCKSTEP_CPU_ARCH}>>:-march=${LOCKSTEP_CPU_ARCH}>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12"
    AND NOT LOCKSTEP_CPU_ARCH STREQUAL x86-64-v3)
  target_compile_options(lockstep_eigen INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-uninitialized>)
endif()
target_link_libraries(lockstep_eigen INTERFACE $<BUILD_INTERFACE:Eigen3::Eigen> OpenMP::OpenMP_CXX)

# Sets `variable` to the sources that match the patterns, in this folder and below. Those whose names end in _cuda.cpp
# or .cu are left out of a build without CUDA.
function(lockstep_find_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  if(NOT LOCKSTEP_HAS_CUDA)
    list(FILTER sources EXCLUDE REGEX "(_cuda\\.cpp|\\.cu)$")
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Finds these headers and all of the project's that they include. Sets `paths_variable` to their files, and
# `names_variable` to the names by which a user of the library includes them.
function(lockstep_find_headers paths_variable names_variable)
  set(headers ${ARGN})
  set(unread ${ARGN})
  set(paths "")
  while(unread)
    list(POP_FRONT unread header)
    set(path ${PROJECT_SOURCE_DIR}/${header})
    if(NOT EXISTS ${path})
      set(path ${PROJECT_BINARY_DIR}/generated/${header})
    endif()
    list(APPEND paths ${path})
    file(STRINGS ${path} included REGEX "^#include \"")
    list(TRANSFORM included REPLACE "^#include \"([^\"]*)\".*" "\\1")
    list(REMOVE_ITEM included ${headers})
    list(APPEND headers ${included})
    list(APPEND unread ${included})
  endwhile()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  list(TRANSFORM headers REPLACE "^api/" "")
  set(${paths_variable} ${paths} PARENT_SCOPE)
  set(${names_variable} ${headers} PARENT_SCOPE)
endfunction()

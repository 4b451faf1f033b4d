# A project of its own. It uses an installed Lockstep, or with -DLOCKSTEP_GIT=URL builds one from a git repository.
cmake_minimum_required(VERSION 3.22)
project(adapter LANGUAGES CXX)

set(LOCKSTEP_GIT "" CACHE STRING "URL of a Lockstep repository")
set(LOCKSTEP_GIT_TAG HEAD CACHE STRING "Its branch, tag or commit")

if(LOCKSTEP_GIT)
  include(FetchContent)
  FetchContent_Declare(lockstep GIT_REPOSITORY ${LOCKSTEP_GIT} GIT_TAG ${LOCKSTEP_GIT_TAG})
  FetchContent_MakeAvailable(lockstep)
else()
  find_package(lockstep 0.1 REQUIRED)
endif()

add_executable(train_adapter train_adapter.cpp)
target_link_libraries(train_adapter PRIVATE lockstep::lockstep)

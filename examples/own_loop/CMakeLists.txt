cmake_minimum_required(VERSION 3.22)
project(own_loop LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)
add_executable(train_own_loop train_own_loop.cpp)
target_link_libraries(train_own_loop PRIVATE lockstep::core)

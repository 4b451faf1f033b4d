add_library(lockstep_apps STATIC
  common/closing_table.cpp
  common/flags.cpp
  common/program.cpp
  common/progress.cpp
  common/training_flags.cpp
  common/training_run.cpp)
target_link_libraries(lockstep_apps PUBLIC lockstep_models PRIVATE CLI11::CLI11)

add_executable(train_lstm train_lstm.cpp)
target_link_libraries(train_lstm PRIVATE lockstep_apps)

add_executable(lockstep
  lockstep.cpp
  bench/command.cpp
  bench/operations.cpp
  bench/options.cpp
  bench/output.cpp
  bench/row.cpp
  bench/stopwatch.cpp
  bench/system.cpp)
target_link_libraries(lockstep PRIVATE lockstep_apps lockstep_cases)

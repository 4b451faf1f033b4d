add_library(lockstep_models STATIC lstm.cpp)
target_link_libraries(lockstep_models PUBLIC lockstep_engine)

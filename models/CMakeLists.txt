lockstep_find_sources(sources *.cpp)
add_library(lockstep_models STATIC ${sources})
target_link_libraries(lockstep_models PUBLIC lockstep_engine)

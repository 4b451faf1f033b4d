lockstep_find_sources(sources *.cpp)
add_library(lockstep_engine STATIC ${sources})
target_link_libraries(lockstep_engine PUBLIC lockstep_comm $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

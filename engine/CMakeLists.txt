lockstep_find_sources(sources *.cpp)
add_library(lockstep_engine STATIC ${sources})
target_link_libraries(lockstep_engine PUBLIC lockstep_comm lockstep_cases $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
include(report/Assets.cmake)

# The starters and the solutions are compiled by `lockstep lab check`, and not here.
lockstep_find_sources(sources harness/*.cpp checks/*.cpp training/*.cpp)
add_library(lockstep_labs STATIC ${sources})
target_link_libraries(lockstep_labs PUBLIC lockstep_models PRIVATE ${CMAKE_DL_LIBS} INTERFACE $<LINK_ONLY:lockstep_api>)

# `lockstep` carries the starters and the headers that they include, so it checks a lab wherever it is installed.
lockstep_find_headers(paths names api/lockstep_labs.hpp api/lockstep_kernel_lab.hpp)
file(GLOB starters CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} starters/*.cpp)
list(APPEND names ${starters})
list(TRANSFORM starters PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(APPEND paths ${starters})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${starters})
set(files "")
foreach(path name IN ZIP_LISTS paths names)
  file(READ ${path} text)
  string(APPEND files "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/labs/embedded_files.hpp @ONLY CONTENT
  "#pragma once\ninline constexpr struct { const char* name; const char* text; } kEmbeddedFiles[]{\n@files@};\n")

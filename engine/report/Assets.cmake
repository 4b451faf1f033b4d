# Compiles the report's style sheets and scripts into the programs, so that a report needs no file beside it.

# Adds to `definitions` a constant that holds these files, one after the other.
function(lockstep_embed constant)
  set(joined "")
  foreach(name ${ARGN})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/assets/${name} text)
    string(APPEND joined "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/assets/${name})
  endforeach()
  set(definitions "${definitions}inline constexpr const char* ${constant} = R\"asset(${joined})asset\";\n" PARENT_SCOPE)
endfunction()

set(definitions "")
lockstep_embed(kFigureStyle figure.css)
lockstep_embed(kPageStyle page.css)
lockstep_embed(kPageScript elements.js tooltips.js timeline.js)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/engine/report/assets/assets.hpp @ONLY CONTENT
  "#pragma once\nnamespace lockstep::report {\n@definitions@}\n")

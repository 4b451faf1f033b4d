# Compiles the report's style sheets and script into the programs, so that a report needs no file beside it.
set(definitions "")
foreach(asset kFigureStyle=figure.css kPageStyle=page.css kPageScript=page.js)
  string(REGEX MATCH "(.*)=(.*)" asset ${asset})
  set(path ${CMAKE_CURRENT_LIST_DIR}/${CMAKE_MATCH_2})
  file(READ ${path} text)
  string(APPEND definitions "const char* const ${CMAKE_MATCH_1} = R\"asset(${text})asset\";\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()

set(generated ${PROJECT_BINARY_DIR}/generated/apps/report/assets.cpp)
file(CONFIGURE OUTPUT ${generated} @ONLY CONTENT
  "#include \"apps/report/assets.hpp\"\nnamespace lockstep::report {\n@definitions@}\n")
target_sources(lockstep_apps PRIVATE ${generated})

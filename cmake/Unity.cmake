# A unity build: the C++ files of a target are compiled several at a time. Most of a single file's time goes to the
# templates of the standard library, fmt and JSON, which a unit instantiates once. So the fewer the units, the shorter
# the build, and a unit may span folders.

# Sets `variable` to the names that a source declares in its unnamed namespaces. clang-format starts each such
# declaration in the first column.
function(lockstep_private_names variable source)
  file(STRINGS ${source} lines REGEX "^[A-Za-z[}]" ENCODING UTF-8)
  string(REGEX REPLACE "[][\\]" " " lines "${lines}")  # CMake's lists give these a meaning
  set(names "")
  set(private OFF)
  foreach(line IN LISTS lines)
    if(line STREQUAL "namespace {")
      set(private ON)
    elseif(line STREQUAL "}  // namespace")
      set(private OFF)
    elseif(private AND NOT line MATCHES "^(TEST|INSTANTIATE|static_assert|template|namespace fs )")
      string(REGEX REPLACE "<[^<>]*>| final" "" line "${line}")
      if(line MATCHES "([A-Za-z_0-9]+)( +(=|: |{)|[({])")
        list(APPEND names ${CMAKE_MATCH_1})
      endif()
    endif()
  endforeach()
  set(${variable} "${names}" PARENT_SCOPE)
endfunction()

# Puts each source in the first unit that has room and none of its private names. Sources come in the order of their
# paths, so a unit mostly holds neighbours, which include the same headers.
function(lockstep_unify target)
  set(most_bytes 100000)  # keeps the compiler within about 1 GiB of memory
  get_target_property(sources ${target} SOURCES)
  get_target_property(root ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "^[^/$].*\\.cpp$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()
  foreach(source ${sources})
    # The CPU kernels share Eigen's headers, and the CUDA back end shares NVIDIA's.
    set(kind host)
    if(target MATCHES "^lockstep_(kernels|recurrent)$" AND source MATCHES "_(cpu|cuda)\\.cpp$")
      set(kind ${CMAKE_MATCH_1})
    endif()
    file(SIZE ${root}/${source} bytes)
    lockstep_private_names(names ${root}/${source})
    foreach(number RANGE ${count})
      set(unit ${kind}${number})
      set(free_names "${names}")
      list(REMOVE_ITEM free_names ${names_in_${unit}})
      math(EXPR total "${bytes_in_${unit}} + ${bytes}")
      if(NOT bytes_in_${unit} OR (total LESS most_bytes AND free_names STREQUAL names))
        break()
      endif()
    endforeach()
    set(bytes_in_${unit} ${total})
    list(APPEND names_in_${unit} ${names})
    set_source_files_properties(${root}/${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

get_directory_property(folders SUBDIRECTORIES)
foreach(folder ${folders})
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    lockstep_unify(${target})
  endforeach()
endforeach()

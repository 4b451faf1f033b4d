# cpack runs this when the build is for this CPU alone. It builds again for any CPU with AVX2, and packs that instead.

set(folder ${CPACK_LOCKSTEP_PORTABLE})
message(STATUS "Lockstep: this build is for this CPU alone, so the package is built anew in ${folder}")
cmake_host_system_information(RESULT machine QUERY NUMBER_OF_LOGICAL_CORES TOTAL_PHYSICAL_MEMORY)
list(POP_FRONT machine jobs mebibytes)
math(EXPR jobs_that_fit "${mebibytes} / 1024")
if(jobs_that_fit GREATER 0 AND jobs_that_fit LESS jobs)
  set(jobs ${jobs_that_fit})
endif()

execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  ${CMAKE_COMMAND} -S ${CPACK_LOCKSTEP_SOURCE} -B ${folder} -G ${CPACK_LOCKSTEP_GENERATOR} -C ${folder}/settings.cmake)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CMAKE_COMMAND} --build ${folder} --parallel ${jobs})
set(CPACK_INSTALL_CMAKE_PROJECTS "${folder};lockstep;ALL;/")

# cpack runs this when the build is only for this machine's CPU or GPUs. It builds again, for any CPU with AVX2 and
# every supported GPU, and packs that build instead.

set(folder ${CPACK_LOCKSTEP_PORTABLE})
message(STATUS "Lockstep: this build is only for this machine, so the package is built again in ${folder}")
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

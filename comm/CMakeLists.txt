add_library(lockstep_comm STATIC
  buckets.cpp
  cores.cpp
  deadline.cpp
  mpi_collective.cpp
  placement.cpp
  reducer.cpp
  world.cpp)
target_link_libraries(lockstep_comm PUBLIC lockstep_kernels MPI::MPI_CXX)

if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep_comm PRIVATE nccl_collective.cpp)
  target_link_libraries(lockstep_comm PRIVATE lockstep::nccl)
endif()

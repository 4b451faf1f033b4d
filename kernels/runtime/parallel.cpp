#include "kernels/runtime/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "kernels/runtime/system_call.hpp"

namespace lockstep {

int parallel_threads() {
  constexpr int kMostThreads = 8;  // memory's bandwidth bounds more, and the machine may have other ranks
  cpu_set_t cores;
  check_call(sched_getaffinity(0, sizeof cores, &cores) == 0, "reading the CPU affinity");
  return std::min(CPU_COUNT(&cores), kMostThreads);
}

void for_each_in_parallel(Index count, const std::function<void(Index)>& work) {
  std::atomic<Index> next = 0;
  const auto take_work = [&] {
    for (Index index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> others(std::clamp<Index>(count, 1, parallel_threads()) - 1);
  for (std::future<void>& other : others) other = std::async(std::launch::async, take_work);
  take_work();
  for (std::future<void>& other : others) other.get();
}

}  // namespace lockstep

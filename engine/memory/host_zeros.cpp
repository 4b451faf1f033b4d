#include "engine/memory/host_zeros.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "kernels/runtime/parallel.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep {

std::vector<float> host_zeros(Index count) {
  constexpr std::size_t kHugePage = 2 * kMebibyte;
  constexpr std::size_t kBytesForAThread = 4 * kHugePage;
  std::vector<float> values;
  values.reserve(count);
  void* first = values.data();
  std::size_t bytes = count * sizeof(float);
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    const int status = madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    check_call(status == 0 || errno == EINVAL, "asking for huge pages");  // a kernel may have none
    // Several threads take the faults of a very large array.
    for_each_in_parallel(static_cast<Index>(bytes / kBytesForAThread), [&](Index piece) {
      std::memset(static_cast<char*>(first) + piece * kBytesForAThread, 0, kBytesForAThread);
    });
  }
  values.resize(count);
  return values;
}

}  // namespace lockstep

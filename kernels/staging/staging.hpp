// Brings another library's tensors into the form that a kernel takes, and back, in few launches.
#pragma once

#include <span>

#include "kernels/convert/convert.hpp"

namespace lockstep {

// Several conversions in one launch. None may accumulate, or read what another writes.
struct ConvertSeveral {
  static constexpr int kMostParts = 16;

  Convert parts[kMostParts]{};  // NOLINT(modernize-avoid-c-arrays): device code indexes it
  int count = 0;

  void add(ConstMatrix from, Matrix to) {
    require(count < kMostParts, "ConvertSeveral: at most 16 parts");
    parts[count++] = {.from = from, .to = to};
  }
  void validate() const {
    for (int part = 0; part < count; ++part) parts[part].validate();
  }
};

// Writes values that travel as the kernel's arguments. A copy from the host's ordinary memory may wait for the stream,
// and a graph would keep its address and not its values.
struct WriteIntegers {
  static constexpr int kMostValues = 1000;  // a kernel's arguments hold 4 KB

  int values[kMostValues]{};  // NOLINT(modernize-avoid-c-arrays): device code indexes it
  int count = 0;
  int* to = nullptr;

  void validate() const {
    require(count > 0 && count <= kMostValues && to != nullptr, "WriteIntegers: from 1 to 1,000 values, and a place");
  }
};

// Takes any number of values.
void write_integers(std::span<const int> values, int* to, Stream& stream);

void run_on_cpu(const ConvertSeveral& op, int threads);
void run_on_cuda(const ConvertSeveral& op, CudaStream& stream);
void run_on_cpu(const WriteIntegers& op, int threads);
void run_on_cuda(const WriteIntegers& op, CudaStream& stream);

}  // namespace lockstep

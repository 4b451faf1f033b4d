#include <stdexcept>

#include "kernels/runtime/kernel_tracer.hpp"

#ifndef LOCKSTEP_CUPTI

std::unique_ptr<lockstep::KernelTracer> lockstep::open_kernel_tracer() {
  throw std::runtime_error("the toolkit that Lockstep was built with has no CUPTI");
}

#else

#include <cuda_runtime_api.h>
#include <cupti.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "kernels/runtime/handle.hpp"

// The function of that name in the loaded library.
#define LOCKSTEP_CUPTI_FUNCTION(name) reinterpret_cast<decltype(&(name))>(symbol(#name))

namespace lockstep {
namespace {

struct FilledBuffer {
  std::unique_ptr<std::uint8_t[]> memory;
  std::size_t bytes = 0;
};

// CUPTI's callbacks take no pointer to their owner, so what they deliver has to wait in static storage.
struct DeliveredRecords {
  std::mutex mutex;
  std::vector<FilledBuffer> buffers;

  static DeliveredRecords& shared() {
    static DeliveredRecords records;
    return records;
  }
};

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  *buffer = new (std::nothrow) std::uint8_t[kMebibyte];
  *size = *buffer != nullptr ? kMebibyte : 0;
  *most_records = 0;
}

void CUPTIAPI take_buffer_back(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                               std::size_t /*size*/, std::size_t filled) {
  const std::lock_guard lock(DeliveredRecords::shared().mutex);
  DeliveredRecords::shared().buffers.push_back({std::unique_ptr<std::uint8_t[]>(buffer), filled});
}

// "lockstep::forward_kernel", without its arguments.
std::string short_name(const char* mangled) {
  const std::unique_ptr<char, decltype(&std::free)> plain(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                          std::free);
  std::string name = plain ? plain.get() : mangled;
  for (const std::string_view noise : {"void ", "(anonymous namespace)::"}) {
    for (std::size_t at = 0; (at = name.find(noise)) != std::string::npos;) name.erase(at, noise.size());
  }
  return name.substr(0, name.find_first_of("<("));
}

class CuptiTracer final : public KernelTracer {
 public:
  CuptiTracer() {
    // It is never unloaded, as the driver keeps pointers into it.
    for (const std::string& name :
         {fmt::format("libcupti.so.{}", CUDART_VERSION / 1000), std::string(LOCKSTEP_CUPTI)}) {
      if (!library_) library_.reset(dlopen(name.c_str(), RTLD_NOW | RTLD_NODELETE));
    }
    if (!library_) throw std::runtime_error("libcupti, which comes with the CUDA toolkit, was not found");
    disable_ = LOCKSTEP_CUPTI_FUNCTION(cuptiActivityDisable);
    check(LOCKSTEP_CUPTI_FUNCTION(cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer_back));
    for (const CUpti_ActivityKind kind : kKinds) check(LOCKSTEP_CUPTI_FUNCTION(cuptiActivityEnable)(kind));
    check(LOCKSTEP_CUPTI_FUNCTION(cuptiGetTimestamp)(&opened_));
  }

  ~CuptiTracer() override {
    for (const CUpti_ActivityKind kind : kKinds) {
      if (disable_(kind) != CUPTI_SUCCESS) std::fputs("lockstep: CUPTI did not stop cleanly\n", stderr);
    }
  }

  std::vector<KernelRun> take() override {
    check(LOCKSTEP_CUPTI_FUNCTION(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    const auto next_record = LOCKSTEP_CUPTI_FUNCTION(cuptiActivityGetNextRecord);
    std::vector<KernelRun> runs;
    const std::lock_guard lock(DeliveredRecords::shared().mutex);
    for (const FilledBuffer& buffer : std::exchange(DeliveredRecords::shared().buffers, {})) {
      CUpti_Activity* record = nullptr;
      CUptiResult status = CUPTI_SUCCESS;
      while ((status = next_record(buffer.memory.get(), buffer.bytes, &record)) == CUPTI_SUCCESS) read(*record, runs);
      if (status != CUPTI_ERROR_MAX_LIMIT_REACHED) check(status);
    }
    return runs;
  }

 private:
  static constexpr std::array kKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMSET,
                                     CUPTI_ACTIVITY_KIND_MEMCPY};

  void* symbol(const char* name) const {
    void* address = dlsym(library_.get(), name);
    if (address == nullptr) throw std::runtime_error(fmt::format("this CUPTI has no {}", name));
    return address;
  }

  void check(CUptiResult status) const {
    if (status == CUPTI_SUCCESS) return;
    const char* text = nullptr;
    if (LOCKSTEP_CUPTI_FUNCTION(cuptiGetResultString)(status, &text) != CUPTI_SUCCESS) text = "an unknown error";
    throw std::runtime_error(fmt::format("CUPTI gave {}; another profiler may be attached", text));
  }

  // Later versions of each record only add fields at its end.
  void read(const CUpti_Activity& record, std::vector<KernelRun>& runs) const {
    const auto add = [&](std::string name, const auto& timed) {
      const auto ms = [&](std::uint64_t ns) {
        return static_cast<double>(static_cast<std::int64_t>(ns - opened_)) / 1e6;
      };
      if (timed.end > timed.start && timed.start > 0) runs.push_back({std::move(name), ms(timed.start), ms(timed.end)});
    };
    if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel9&>(record);
      add(kernel.name != nullptr ? short_name(kernel.name) : "unnamed", kernel);
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      add("memset", reinterpret_cast<const CUpti_ActivityMemset4&>(record));
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpy5&>(record);
      if (copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD) add("memcpy", copy);
    }
  }

  Handle<void*, dlclose> library_;
  decltype(&cuptiActivityDisable) disable_ = nullptr;
  std::uint64_t opened_ = 0;
};

}  // namespace

std::unique_ptr<KernelTracer> open_kernel_tracer() { return std::make_unique<CuptiTracer>(); }

}  // namespace lockstep

#endif

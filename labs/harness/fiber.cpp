#include "labs/harness/fiber.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <utility>

#include "kernels/runtime/system_call.hpp"

namespace lockstep::lab {

Fiber::Fiber(std::size_t stack_bytes)
    : stack_bytes_(stack_bytes),
      stack_(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)) {
  // The lowest page is shut, so that a stack which overflows is a crash.
  check_call(stack_ != MAP_FAILED && mprotect(stack_, sysconf(_SC_PAGESIZE), PROT_NONE) == 0, "making a stack");
}

Fiber::~Fiber() {
  if (munmap(stack_, stack_bytes_) != 0) std::perror("lockstep: returning a stack");
}

void Fiber::assign(std::function<void()> work) {
  work_ = std::move(work);
  check_call(getcontext(&own_) == 0, "making a fiber");
  own_.uc_stack = {.ss_sp = stack_, .ss_size = stack_bytes_};
  own_.uc_link = &caller_;
  const auto address = std::bit_cast<std::uint64_t>(this);  // in halves, as makecontext passes only ints
  makecontext(&own_, reinterpret_cast<void (*)()>(enter), 2, static_cast<unsigned>(address >> 32),
              static_cast<unsigned>(address));
}

void Fiber::enter(unsigned high, unsigned low) {
  Fiber& fiber = *std::bit_cast<Fiber*>(std::uint64_t{high} << 32 | low);
  try {
    fiber.work_();
  } catch (...) {
    fiber.thrown_ = std::current_exception();
  }
  fiber.work_ = nullptr;
}

void Fiber::resume() {
  check_call(swapcontext(&caller_, &own_) == 0, "entering a fiber");
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

void Fiber::pause() { check_call(swapcontext(&own_, &caller_) == 0, "leaving a fiber"); }

}  // namespace lockstep::lab

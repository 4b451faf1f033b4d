#include "apps/cli/quick_exit.hpp"

#include <gtest/gtest.h>

#include <cstdio>

namespace lockstep::testing {
namespace {

// The test reads a pipe that the child inherits to its end, so it also shows that the child ends.
TEST(QuickExit, KeepsTheStatusAndWhatWasPrinted) {
  const auto print_and_exit = [] {
    std::setvbuf(stderr, nullptr, _IOFBF, BUFSIZ);
    std::fputs("still in the buffer", stderr);
    exit_before_cleanup(3);
  };
  EXPECT_EXIT(print_and_exit(), ::testing::ExitedWithCode(3), "still in the buffer");
}

}  // namespace
}  // namespace lockstep::testing

// libFuzzer's entry for PyTorch's traces. An input is the traces of a job's ranks, with a zero byte between them.
#include <cstdint>
#include <string_view>

#include "tests/support/files.hpp"
#include "tests/traces/trace_trial.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const lockstep::testing::TemporaryFolder folder;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t between = input.find('\0');
  folder.write("0.json", std::string(input.substr(0, between)));
  if (between != std::string_view::npos) folder.write("1.json", std::string(input.substr(between + 1)));
  lockstep::testing::try_trace(folder.path());
  return 0;
}

#include "apps/lab/tools.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "apps/diagnose/child_process.hpp"
#include "engine/io/files.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::lab {
namespace {

namespace fs = std::filesystem;

Arguments words_in_variable(const char* name) {
  const char* value = std::getenv(name);
  std::istringstream words(value != nullptr ? value : "");
  return {std::istream_iterator<std::string>(words), {}};
}

// A compiler takes a name that begins with - or @ for an option.
std::string as_operand(const fs::path& file) {
  return (file.string().find_first_of("-@") == 0 ? "./" : "") + file.string();
}

}  // namespace

ToolOutcome run_tool(const Arguments& words) {
  const diagnose::CapturedStream output;
  const std::optional<int> status =
      diagnose::ChildProcess(words, {.output = output.descriptor(), .errors = output.descriptor()})
          .wait_for(kPatienceSeconds);
  return {status, output.text()};
}

std::string shortened(const std::string& text) {
  constexpr std::size_t kFirstLines = 30;
  constexpr std::size_t kLastLines = 10;
  constexpr std::size_t kLongestLine = 400;
  const auto count = static_cast<std::size_t>(std::ranges::count(text, '\n'));
  std::string kept;
  std::istringstream lines(text);
  std::size_t number = 0;
  for (std::string line; std::getline(lines, line); ++number) {
    if (number < kFirstLines || number + kLastLines >= count) {
      kept += line.substr(0, kLongestLine) + (line.size() > kLongestLine ? " ...\n" : "\n");
    } else if (number == kFirstLines) {
      kept += fmt::format("... {} more ...\n", count - kFirstLines - kLastLines);
    }
  }
  return kept;
}

Arguments find_cpu_compiler() {
  Arguments words = words_in_variable("CXX");
  if (words.empty()) words = {"c++"};
  if (diagnose::find_program(words.front())) return words;
  throw InputError(fmt::format("there is no compiler {}; install g++, or name a C++20 compiler in CXX", words.front()));
}

std::optional<Arguments> find_gpu_compiler() {
  for (const Arguments& words : {words_in_variable("CUDACXX"), {"nvcc"}, {"/usr/local/cuda/bin/nvcc"}}) {
    if (!words.empty() && diagnose::find_program(words.front())) return words;
  }
  return std::nullopt;
}

ToolOutcome compile_for_cpu(Arguments compiler, const fs::path& file, const fs::path& headers,
                            const fs::path& library) {
  compiler.insert(
      compiler.end(),
      {"-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,defs",
       // addr2line misses the inlined calls in the DWARF 5 that clang writes.
       "-gdwarf-4", "-g1",
       // A bad index stops the code where it happens, and an endless loop is not optimised away.
       "-D_GLIBCXX_ASSERTIONS", "-fsanitize=bounds", "-fsanitize-undefined-trap-on-error", "-fno-finite-loops", "-Wall",
       "-Werror=return-type", "-Wno-unused", "-Wno-sign-compare", "-Wno-unknown-pragmas", "-I", headers.string(), "-o",
       library.string(), "-x", "c++", as_operand(file)});
  return run_tool(compiler);
}

ToolOutcome compile_for_gpu(Arguments compiler, const fs::path& file, const fs::path& headers, const fs::path& library,
                            bool has_gpu) {
  // nvcc passes its file's name through a shell, so it gets a copy.
  const fs::path copy = library.parent_path() / "kernel.cu";
  write_file_atomically(copy, read_file(file));
  if (has_gpu) compiler.emplace_back("-arch=native");
  compiler.insert(compiler.end(), {"-std=c++20", "--expt-relaxed-constexpr", "-Wno-deprecated-gpu-targets", "-shared",
                                   "-Xcompiler=-fPIC,-fvisibility=hidden", "-I", headers.string(), "-o",
                                   library.string(), copy.string()});
  return run_tool(compiler);
}

std::vector<int> lines_at(const fs::path& library, std::span<const std::uintptr_t> addresses, const fs::path& file) {
  if (addresses.empty()) return {};
  Arguments words{"addr2line", "--inlines", "--basenames", "--exe", library.string()};
  for (const std::uintptr_t address : addresses) words.push_back(fmt::format("{:#x}", address));
  const std::string prefix = file.filename().string() + ":";
  std::vector<int> numbers;
  std::istringstream places(run_tool(words).output);
  for (std::string place; std::getline(places, place);) {
    int number = 0;
    if (place.starts_with(prefix)) std::istringstream(place.substr(prefix.size())) >> number;
    if (number > 0 && std::ranges::count(numbers, number) == 0) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace lockstep::lab

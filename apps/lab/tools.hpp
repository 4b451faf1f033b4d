// The other programs that a lab's check runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "apps/cli/program.hpp"

namespace lockstep::lab {

// Far longer than anything should take, even on a busy machine. It only ends a program that is asleep.
constexpr double kPatienceSeconds = 120;

struct ToolOutcome {
  std::optional<int> status;  // empty if it outlasted the patience
  std::string output;         // its stdout and stderr
};

ToolOutcome run_tool(const Arguments& words);

// The first and the last lines of a long text.
std::string shortened(const std::string& text);

// The compiler that $CXX names, or else c++. If there is none, that is an InputError.
Arguments find_cpu_compiler();
// That of $CUDACXX, or else nvcc.
std::optional<Arguments> find_gpu_compiler();

// Each makes a shared library of a lab's file. `headers` is the folder of write_headers().
ToolOutcome compile_for_cpu(Arguments compiler, const std::filesystem::path& file, const std::filesystem::path& headers,
                            const std::filesystem::path& library);
ToolOutcome compile_for_gpu(Arguments compiler, const std::filesystem::path& file, const std::filesystem::path& headers,
                            const std::filesystem::path& library, bool has_gpu);

// The lines of `file` that these addresses in its library belong to. Those in headers are left out.
std::vector<int> lines_at(const std::filesystem::path& library, std::span<const std::uintptr_t> addresses,
                          const std::filesystem::path& file);

}  // namespace lockstep::lab

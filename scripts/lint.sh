#!/usr/bin/env bash
# Checks all code. Needs a configured ./build, and clang-format 14, clang-tidy, shellcheck, ruff and mypy.
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files --cached --others --exclude-standard "$@"; }

files '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs shellcheck
ruff check .
ruff format --check .
mypy

# clang-tidy cannot parse CUDA 13, so nvcc's warnings stand in for it there. Each file that the build compiles is
# checked with the build's flags; clang would need its own OpenMP headers.
sed -n 's/^ *"file": "\(.*\.cpp\)",\{0,1\}$/\1/p' build/compile_commands.json |
  xargs --delimiter='\n' --max-procs="$(nproc)" --max-args=1 \
    clang-tidy -p build --quiet --extra-arg=-fno-openmp --extra-arg=-Wno-unknown-pragmas \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics

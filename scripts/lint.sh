#!/usr/bin/env bash
# lint.sh [BUILD]: installs the linters that are missing, and checks all code. BUILD (./build) must be configured.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}

scripts/install_packages.sh git python3 clang-format-14 shellcheck npm
# Debian 12 has no ruff, and its clang-tidy spends most of its time in the standard library's headers.
pinned=(clang-tools=22.1.0 clang-22=22.1.0 ruff=0.16.9 mypy=2.3.0)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep-linters
if [[ ! -f $tools/pinned || $(<"$tools/pinned") != "${pinned[*]}" ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "lint.sh needs micromamba, to install ${pinned[*]} from conda-forge." >&2
    exit 1
  fi
  rm -rf "$tools"
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge "${pinned[@]}"
  echo "${pinned[*]}" >"$tools/pinned"
fi
npm ls --silent >/dev/null || npm ci --ignore-scripts --no-audit --no-fund --silent

files() { git ls-files --cached --others --exclude-standard "$@"; }

# One run shows the findings of every linter.
status=0
files '*.cpp' '*.h' '*.hpp' '*.cu' '*.cuh' | xargs clang-format-14 --dry-run --Werror || status=1
files '*.sh' '*.sbatch' .ci/run | xargs shellcheck || status=1
files '*.py' | xargs "$tools/bin/ruff" check || status=1
files '*.py' | xargs "$tools/bin/ruff" format --check || status=1
files '*.py' ':!tests/python' | xargs "$tools/bin/mypy" || status=1
npm run --silent lint || status=1
# clang cannot parse CUDA 13, so nvcc's warnings stand in for clang-tidy on .cu files.
files '*.cpp' | xargs scripts/tidy.py "$build" "$tools/bin/clang-tidy" || status=1
exit $status

#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install_packages.sh python3
scripts/setup.sh -DBUILD_TESTING=ON "$@"
ctest --test-dir build --output-on-failure --parallel "$(nproc)"

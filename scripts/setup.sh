#!/usr/bin/env bash
# Installs what is missing (on Debian and Ubuntu), then builds into ./build. Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install_packages.sh g++ cmake ninja-build libopenmpi-dev openmpi-bin libeigen3-dev libfmt-dev libcli11-dev \
  nlohmann-json3-dev libfast-float-dev libutf8proc-dev libsimdjson-dev libtomlplusplus-dev zlib1g-dev \
  libgtest-dev libgmock-dev

has_gpu() { nvidia-smi -L >/dev/null 2>&1; }
asks_for_cuda() { [[ -n ${CUDAARCHS:-} || $* =~ LOCKSTEP_CUDA(:[A-Z]+)?=(ON|on|1|TRUE|YES)|CUDA_ARCHITECTURES ]]; }

# cuDNN and NCCL come from the same NVIDIA repository as the toolkit. They are large, so they are installed only for a
# CUDA build. Without them CMake builds for the CPU, and says so.
nvcc=$(command -v nvcc || echo "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc")
if [[ -x $nvcc ]] && { has_gpu || asks_for_cuda "$@"; }; then
  toolkit=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
  has_header() { compgen -G "$toolkit/include/$1" >/dev/null || compgen -G "/usr/include/$1" >/dev/null ||
    compgen -G "/usr/include/*/$1" >/dev/null; }
  for library in cudnn nccl; do
    has_header $library.h && continue
    mapfile -t packages < <(scripts/nvidia_packages.sh $library "$nvcc")
    scripts/install_packages.sh --if-offered "${packages[@]}"
  done
elif has_gpu; then
  echo "This machine has a GPU but no CUDA toolkit, so Lockstep will use the CPU. docs/building.md says what to install."
fi

# A compiler job takes up to 1 GiB.
jobs=$(awk -v cores="$(nproc)" '/^MemTotal/ { fit = int($2 / 1048576); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' /proc/meminfo)
if command -v ninja >/dev/null; then
  export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}  # this affects only a new build folder
fi
cmake -S . -B build "$@"
cmake --build build --parallel "$jobs"

#!/usr/bin/env bash
# Installs PyTorch's CPU build and what its tests need, from conda-forge. Prints a folder for PATH that has only that
# python3, since CMake would take libraries from beside the environment's own programs.
set -euo pipefail

pinned=(python=3.12 pytorch-cpu=2.10.0 numpy safetensors onnx=1.21.0 onnxruntime=1.24.2 pytest)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep-pytorch
if [[ ! -f $prefix/pinned || $(<"$prefix/pinned") != "${pinned[*]}" ]]; then
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "${pinned[@]}" >&2
  mkdir "$prefix/only-python"
  ln -s ../bin/python3 "$prefix/only-python/python3"
  echo "${pinned[*]}" >"$prefix/pinned"
fi
echo "$prefix/only-python"

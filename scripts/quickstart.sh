#!/usr/bin/env bash
# Installs what is missing, builds, and trains on two ranks. Arguments go to train_lstm.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/setup.sh" -DBUILD_TESTING=OFF

# By default Open MPI refuses to run as root, which is usual in a container, or with more ranks than cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
set -x
mpirun -np 2 --oversubscribe --bind-to none "$root/build/train_lstm" "$@"

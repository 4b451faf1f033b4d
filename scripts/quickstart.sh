#!/usr/bin/env bash
# Installs what is missing, builds, and trains on two ranks. Arguments go to train_lstm.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/setup.sh" -DBUILD_TESTING=OFF

# Open MPI must be told that root, as in a container, and more ranks than cores, are meant.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
set -x
mpirun -np 2 --oversubscribe --bind-to none "$root/build/train_lstm" "$@"

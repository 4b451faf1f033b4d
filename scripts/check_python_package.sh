#!/usr/bin/env bash
# check_python_package.sh [OUT]: builds the wheel for this machine's GPU, times it beside PyTorch, and runs its GPU tests.
# It installs nothing, so python3 must have PyTorch, scikit-build-core and pytest. OUT (./build-wheel) gets the logs.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${1:-build-wheel}"
out=$(realpath "${1:-build-wheel}")
export LOCKSTEP_CUDA=ON PYTHONUNBUFFERED=1 OMP_NUM_THREADS=2
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT

CUDAARCHS=$(python3 -c 'import sys, torch
torch.cuda.is_available() or sys.exit("This PyTorch sees no GPU.")
print("%d%d-real" % torch.cuda.get_device_capability())')
export CUDAARCHS
python3 -m pip install --no-index --no-deps --no-build-isolation --target "$site" --config-settings=build-dir=build-wheel .
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}
echo "Built after $SECONDS s"

status=0
python3 scripts/compare_drop_in.py 2>&1 | tee "$out/benchmark.md" || status=1
echo "Timed after $SECONDS s"

# The tests wait mostly for the host, so their files share the GPU.
declare -A jobs
for name in numbers module training compiled; do
  python3 -m pytest -q -m gpu -p no:cacheprovider --tb=short "tests/python/${name}_test.py" >"$out/$name.log" 2>&1 &
  jobs[$name]=$!
done
for name in "${!jobs[@]}"; do
  wait "${jobs[$name]}" || status=1
  echo "== $name"
  tail -n 15 "$out/$name.log"
done
echo "Tested after $SECONDS s"
exit $status

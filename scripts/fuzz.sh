#!/usr/bin/env bash
# fuzz.sh [SECONDS [READER...]]: runs each reader's libFuzzer target under ASan and UBSan, side by side, for SECONDS
# (300) of processor time each. Needs Clang and its runtime (on Debian, clang and libclang-rt-dev).
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-300}
readers=("${@:2}")
((${#readers[@]})) || readers=(table ts tsf npy safetensors checkpoint trace)
build="build-fuzz"
cmake -S tests/fuzz -B $build -DCMAKE_CXX_COMPILER=clang++ >/dev/null
cmake --build $build --parallel "$(nproc)" --target "${readers[@]/#/fuzz_}"

# seed READER FLAGS FIXTURE...: FLAGS are an input's first two bytes.
seed() {
  mkdir -p "$build/corpus/$1"
  (cd tests/fixtures && printf '%b' "$2" && cat "${@:3}") >"$build/corpus/$1/seed-${3##*/}"
}
seed table '\0\0' tables/plain.csv
seed table '\0\0' tables/spreadsheet.csv
seed table '\0\02' tables/columns.txt
seed ts '\0\0' pytorch/classify.ts
seed ts '\0\0' tables/stamped.ts
seed tsf '\0\0' tables/series.tsf
seed npy '\0\0' arrays/{inputs,labels}.npy
seed npy '\0\04' arrays/{inputs-fortran-big-endian,step-targets,lengths}.npy
seed safetensors '\0\0' tables/model.safetensors
seed checkpoint '\01\0' checkpoint-1/checkpoint.safetensors
seed trace "$(sed 's/"rank": 1/"rank": 0/' tests/fixtures/traces/small.json)\\0" traces/small.json

# libFuzzer's own limit is in wall time, which on a busy machine says little.
fuzz() {
  local log=$build/$1.log
  TMPDIR=/dev/shm "$build/fuzz_$1" -dict=tests/fuzz/words.dict -max_len=8192 -malloc_limit_mb=256 -print_final_stats=1 \
    -artifact_prefix="$build/$1-" "$build/corpus/$1" >"$log" 2>&1 &
  local pid=$! ticks=0 limit=$((seconds * $(getconf CLK_TCK)))
  while ((ticks < limit)); do
    sleep 1
    if ! ticks=$(awk '{print $14 + $15}' "/proc/$pid/stat" 2>/dev/null); then
      echo "$1: FAILED; see $log"
      return 1
    fi
  done
  kill -USR1 $pid
  wait $pid && echo "$1: clean for $seconds s, $(awk '/number_of_executed_units/ {print $2}' "$log") inputs"
}
jobs=()
for reader in "${readers[@]}"; do
  fuzz "$reader" &
  jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status

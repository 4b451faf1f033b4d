#!/usr/bin/env bash
# nvidia_packages.sh cudnn|nccl NVCC: prints the Debian packages of that library that suit this toolkit and these GPUs.
# Left to itself, apt takes the newest version, whatever it was built for.
set -euo pipefail

release=$("$2" --version | sed -n 's/.*release \([0-9]*\).*/\1/p')

if [[ $1 == cudnn ]]; then
  # cuDNN 9.11 dropped the GPUs before Turing, which a CUDA 12 toolkit still serves.
  capabilities=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true)
  if ((release < 13)) && grep -qE '^([1-6]\.[0-9]|7\.[0-4])$' <<<"$capabilities"; then
    printf '%s\n' {libcudnn9,libcudnn9-headers,libcudnn9-dev}"-cuda-$release=9.10.*"
  else
    echo "libcudnn9-dev-cuda-$release"
  fi
  exit 0
fi

# NCCL's packages have one name for all toolkits, and say in their version which one they are for.
installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Version}' libnccl2 2>/dev/null || true)
if [[ $installed == installed\ *+cuda$release.* ]]; then
  echo "libnccl-dev=${installed#installed }"  # NVIDIA's container images hold the library at its version
elif dpkg-query --search "$(readlink -f "$2")" 2>/dev/null | grep -q '^nvidia-cuda-toolkit:'; then
  echo libnccl-dev  # the distribution's own, which has one toolkit
else
  printf '%s\n' {libnccl2,libnccl-dev}"=*+cuda$release.?"  # apt would take a last * for the only wildcard
fi

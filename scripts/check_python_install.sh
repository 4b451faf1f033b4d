#!/usr/bin/env bash
# Installs the last commit's Python package as users do, from a wheel and from a git URL, each into a fresh environment,
# and runs the example there. They share python3's PyTorch and scikit-build-core, so nothing is downloaded.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
url=git+file://$root@$(git -C "$root" rev-parse HEAD)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH
cp "$root/examples/pytorch/drop_in.py" .

check() {
  python3 -m venv --system-site-packages "$1"
  "$1/bin/python" -m pip install --quiet --ignore-installed --no-deps --no-build-isolation "$2"
  "$1/bin/python" -W 'error:lockstep.torch' drop_in.py
  echo "The package from $2 works."
}

git clone --quiet "$root" source
python3 -m pip wheel --quiet --no-deps --no-build-isolation ./source
rm -rf source
check from-wheel ./lockstep-*.whl
check from-git "$url"

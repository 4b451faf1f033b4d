#!/usr/bin/env bash
# install_packages.sh [--if-offered] PACKAGE...: installs those of these Debian packages that are missing.
# NAME=VERSION goes to apt as it is, and may have wildcards.
set -euo pipefail

optional=false
if [[ $1 == --if-offered ]]; then
  optional=true
  shift
fi
if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu. If the build fails, install what matches: $*"
  exit 0
fi

missing=()
for package in "$@"; do
  command -v "$package" >/dev/null && continue  # a program from elsewhere, such as cmake from pip, will do
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Missing packages; as root, run: apt-get install ${missing[*]}" >&2
    $optional && exit 0
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi

"${apt[@]}" update
if $optional && ! apt-get --simulate install "${missing[@]}" >/dev/null 2>&1; then
  echo "apt does not offer ${missing[*]}; docs/building.md says where to get it."
  exit 0
fi
echo "Installing ${missing[*]}"
"${apt[@]}" install --no-install-recommends "${missing[@]}"

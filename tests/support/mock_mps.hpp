#pragma once

#include "tests/support/files.hpp"

namespace lockstep::testing {

// Writes bin/nvidia-cuda-mps-control into the folder, and returns the `env` command that puts it on the PATH, with two
// GPUs visible. The mock works in the current folder. It writes daemon.pid, server.pid, daemon.env and commands.
// $MOCK_MPS makes it misbehave: `refuses` does not start, and `orphans` leaves behind a server that ignores SIGTERM.
inline std::string install_mock_mps(const TemporaryFolder& folder) {
  std::filesystem::create_directory(folder.path() / "bin");
  const std::filesystem::path mock = folder.write("bin/nvidia-cuda-mps-control", R"sh(#!/bin/sh
socket=$CUDA_MPS_PIPE_DIRECTORY/control
if [ "$1" != -f ]; then
  [ -e "$socket" ] || exit 1
  read -r command
  echo "$command" | tee -a commands
  [ "$command" != quit ] || rm "$socket"
  exit 0
fi
env >daemon.env
echo $$ >daemon.pid
[ "$MOCK_MPS" != refuses ] || { echo "no room for a daemon"; exit 3; }
setsid sh -c '[ "$MOCK_MPS" != orphans ] || trap "" TERM; echo $$ >server.pid; exec sleep 300' &
until [ -s server.pid ]; do sleep 0.05; done
echo "the daemon is listening"
: >"$socket"
while [ -e "$socket" ]; do sleep 0.05; done
[ "$MOCK_MPS" = orphans ] || kill "$(cat server.pid)"
)sh");
  permissions(mock, std::filesystem::perms::owner_all);
  return "env PATH='" + mock.parent_path().string() + "':\"$PATH\" CUDA_VISIBLE_DEVICES=GPU-first,GPU-second";
}

}  // namespace lockstep::testing

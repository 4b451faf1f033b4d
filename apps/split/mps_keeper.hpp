// The process that starts and stops a private MPS daemon. It is apart from the program that wants the daemon, because
// a program that gets SIGKILL can stop nothing. However a program ends, though, its pipes close.
#pragma once

#include "apps/diagnose/child_process.hpp"

namespace lockstep::split {

constexpr const char* kKeeperCommand = "keep-mps-daemon";
constexpr const char* kMpsControl = "nvidia-cuda-mps-control";
constexpr const char* kLogFolder = "log";

// What leads a client to the daemon that has this folder.
diagnose::EnvironmentChanges mps_folders(const std::filesystem::path& folder);

// Starts the daemon, and writes to stdout its folder, or why it did not start, and then a zero byte. When stdin ends it
// stops the daemon and its server, removes the folder, and returns an exit status.
int keep_mps_daemon();

}  // namespace lockstep::split

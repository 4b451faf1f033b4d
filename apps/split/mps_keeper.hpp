// The process that starts and stops a private MPS daemon. It is apart from the program that wants the daemon, because
// a program that gets SIGKILL can stop nothing. However a program ends, though, its pipes close.
#pragma once

#include "apps/commands.hpp"
#include "apps/diagnose/child_process.hpp"

namespace lockstep::split {

constexpr const char* kMpsControl = "nvidia-cuda-mps-control";
constexpr const char* kLogFolder = "log";

// What leads a client to the daemon that has this folder.
diagnose::EnvironmentChanges mps_folders(const std::filesystem::path& folder);

}  // namespace lockstep::split

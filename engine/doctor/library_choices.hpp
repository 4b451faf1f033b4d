// What NCCL is told, and what it then chooses.
#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <string>

#include "kernels/runtime/handle.hpp"

namespace lockstep::doctor {

// The NAME=VALUE lines of /etc/nccl.conf below `root`, and of the user's file, which overrides it.
std::map<std::string, std::string> read_nccl_files(const std::filesystem::path& root,
                                                   const std::filesystem::path& users_file);

// "IB", "Socket" or a plug-in's name. It is empty if the log does not say.
std::string network_in_nccl_log(const std::string& log);

// NCCL says only in its log which network it took. This sends that log to a temporary file, unless the user has asked
// for it. It has to be made before NCCL starts.
class NcclLog {
 public:
  NcclLog();
  std::string network() const;

 private:
  std::string path() const;

  Handle<std::FILE*, std::fclose> file_;
};

}  // namespace lockstep::doctor

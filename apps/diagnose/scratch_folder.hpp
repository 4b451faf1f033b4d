#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "kernels/runtime/device.hpp"

namespace lockstep::diagnose {

// A new folder that only this user can enter. It is removed with all that it holds.
class ScratchFolder : public Immovable {
 public:
  ScratchFolder(const std::filesystem::path& parent, const std::string& name) {
    std::string pattern = (parent / (name + "-XXXXXX")).string();
    if (mkdtemp(pattern.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot create a folder in " + parent.string());
    path_ = pattern;
  }

  ~ScratchFolder() override {
    std::error_code error;
    remove_all(path_, error);
    if (error) std::fprintf(stderr, "lockstep: cannot remove %s: %s\n", path_.c_str(), error.message().c_str());
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep::diagnose

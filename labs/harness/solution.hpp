#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <string>

#include "kernels/runtime/handle.hpp"

namespace lockstep::lab {

// A student's file, compiled to a shared library and loaded into this process.
class Solution {
 public:
  // A library that cannot be loaded is an InputError.
  Solution(const std::filesystem::path& library, const std::string& lab);

  // What its LOCKSTEP_LAB line names. `Entry` is that lab's type in lab::entry.
  template <class Entry>
  Entry entry() const {
    return *static_cast<const Entry*>(entry_);
  }

 private:
  Handle<void*, dlclose> library_;
  const void* entry_ = nullptr;
};

}  // namespace lockstep::lab

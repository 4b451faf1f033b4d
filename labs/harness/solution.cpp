#include "labs/harness/solution.hpp"

#include <fmt/format.h>

#include "kernels/runtime/errors.hpp"

namespace lockstep::lab {

Solution::Solution(const std::filesystem::path& library, const std::string& lab)
    : library_(dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!library_) {
    throw InputError(fmt::format(
        "cannot load the compiled file: {}. If programs may not run from that folder, set TMPDIR to another",
        dlerror()));
  }
  entry_ = dlsym(library_.get(), ("lockstep_lab_" + lab).c_str());
  if (entry_ == nullptr) throw InputError("the file's LOCKSTEP_LAB line was not compiled; take it out of the comment");
}

}  // namespace lockstep::lab

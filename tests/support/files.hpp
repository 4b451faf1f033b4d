#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "kernels/runtime/device.hpp"
#include "tests/support/locations.hpp"

namespace lockstep::testing {

class TemporaryFolder : public Immovable {
 public:
  TemporaryFolder();
  ~TemporaryFolder() override;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

// The message of the InputError that `action` throws.
std::string input_error_of(const std::function<void()>& action);

// A classification set sorted both by label and by length, whose classes can be told apart.
std::string sorted_ts_text(int sequences);

}  // namespace lockstep::testing

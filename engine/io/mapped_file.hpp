#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace lockstep {

// A file as read-only memory. The kernel brings in the pages that are touched and may drop them again, so the file can
// be larger than RAM, and the ranks of a machine share one copy. Copies of this object share the mapping.
class MappedFile {
 public:
  // A file that cannot be mapped, such as a pipe, is an InputError.
  explicit MappedFile(const std::filesystem::path& path);

  std::string_view bytes() const { return {start_.get(), size_}; }

 private:
  std::shared_ptr<char> start_;
  std::size_t size_ = 0;
};

}  // namespace lockstep

#include "engine/io/mapped_file.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const auto fail = [&](int error) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(error)));
  };
  // Before opening, which for a pipe would wait for a writer.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail(errno);
  if (S_ISDIR(status.st_mode)) fail(EISDIR);
  if (!S_ISREG(status.st_mode)) {
    throw InputError(fmt::format("cannot map {} into memory, as it is not a file; save it to one", path.string()));
  }
  const Handle<std::FILE*, std::fclose> file(std::fopen(path.c_str(), "rb"));
  if (!file || fstat(fileno(file.get()), &status) != 0) fail(errno);
  size_ = status.st_size;
  if (size_ == 0) return;

  void* start = mmap(nullptr, size_, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  if (start == MAP_FAILED) fail(errno);
  start_.reset(static_cast<char*>(start), [size = size_](char* mapped) {
    if (munmap(mapped, size) != 0) std::perror("lockstep: unmapping a file failed");
  });
}

}  // namespace lockstep

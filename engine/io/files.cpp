#include "engine/io/files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

std::string read_file(const std::filesystem::path& path) {
  const auto fail = [&] {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
  };
  const Handle<std::FILE*, std::fclose> file(std::fopen(path.c_str(), "rb"));
  if (!file) fail();

  // In pieces, so that a pipe works as well as a file.
  std::string bytes;
  std::vector<char> piece(std::size_t{1} << 16);
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get()))
    bytes.append(piece.data(), count);
  if (std::ferror(file.get()) != 0) fail();
  return bytes;
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wb")) {
  check(file_ != nullptr);
}

void OutputFile::write(std::string_view bytes) {
  check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::flush() { check(std::fflush(file_.get()) == 0); }

void OutputFile::close() {
  flush();
  check(fsync(fileno(file_.get())) == 0);
  check(std::fclose(file_.release()) == 0);
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
}

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path partial = path.string() + ".partial";
  try {
    OutputFile file(partial);
    file.write(bytes);
    file.close();
    std::filesystem::rename(partial, path);
  } catch (const std::exception&) {
    std::error_code ignored;  // the first failure is the one to report
    std::filesystem::remove(partial, ignored);
    throw;
  }
}

}  // namespace lockstep

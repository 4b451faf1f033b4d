#include "engine/io/files.hpp"

#include <dirent.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

// A new name outlasts a power cut only once its folder is on the disk. Not every file system can promise that.
void sync_folder_of(const std::filesystem::path& path) {
  const Handle<DIR*, closedir> folder(opendir(path.has_parent_path() ? path.parent_path().c_str() : "."));
  if (folder && fsync(dirfd(folder.get())) != 0 && errno == EIO) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  }
}

}  // namespace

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

OutputFile::OutputFile(std::filesystem::path path, Mode mode)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), mode == Mode::append ? "ab" : "wb")) {
  check(file_ != nullptr);
}

void OutputFile::write(std::string_view bytes) {
  check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::flush() { check(std::fflush(file_.get()) == 0); }

void OutputFile::sync() {
  flush();
  check(fsync(fileno(file_.get())) == 0 || errno == EINVAL);  // a pipe or a terminal has no disk
}

void OutputFile::close() {
  sync();
  check(std::fclose(file_.release()) == 0);
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
}

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path partial = path.string() + ".partial";
  try {
    if (std::filesystem::is_symlink(partial)) {  // in a folder from someone else, it could lead to any file
      throw std::system_error(ELOOP, std::generic_category(), "will not write through the link " + partial.string());
    }
    OutputFile file(partial);
    file.write(bytes);
    file.close();
    std::filesystem::rename(partial, path);
    sync_folder_of(path);
  } catch (const std::exception&) {
    std::error_code ignored;  // the first failure is the one to report
    std::filesystem::remove(partial, ignored);
    throw;
  }
}

}  // namespace lockstep

#include "engine/io/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_read(const fs::path& path, int error = errno) {
  throw InputError(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(error)));
}

// A new name outlasts a power cut only once its folder is on the disk. Not every file system can promise that.
void sync_folder_of(const fs::path& path) {
  const Handle<DIR*, closedir> folder(opendir(path.has_parent_path() ? path.parent_path().c_str() : "."));
  if (folder && fsync(dirfd(folder.get())) != 0 && errno == EIO) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  }
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rb")) {
  if (!file_) cannot_read(path_);
}

bool InputFile::read_into(std::string& bytes, std::size_t count) {
  const std::size_t from = bytes.size();
  bytes.resize(from + count);
  const std::size_t given = std::fread(bytes.data() + from, 1, count, file_.get());
  if (std::ferror(file_.get()) != 0) cannot_read(path_);
  bytes.resize(from + given);
  return given == count;
}

std::string read_file(const fs::path& path) {
  std::string bytes;
  for (InputFile file(path); file.read_into(bytes, std::size_t{1} << 16);) continue;
  return bytes;
}

MappedFile::MappedFile(const fs::path& path) {
  // Before opening, which for a pipe would wait for a writer.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) cannot_read(path);
  if (S_ISDIR(status.st_mode)) cannot_read(path, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    throw InputError(fmt::format("cannot map {} into memory, as it is not a file; save it to one", path.string()));
  }
  const InputFile file(path);
  if (fstat(file.descriptor(), &status) != 0) cannot_read(path);
  size_ = status.st_size;
  if (size_ == 0) return;

  void* start = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) cannot_read(path);
  start_.reset(static_cast<char*>(start), [size = size_](char* mapped) {
    if (munmap(mapped, size) != 0) std::perror("lockstep: unmapping a file failed");
  });
}

OutputFile::OutputFile(fs::path path, Mode mode)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), mode == Mode::append ? "ab" : "wb")) {
  check(file_ != nullptr);
}

void OutputFile::write(std::string_view bytes) {
  constexpr std::size_t kBatchBytes = 8 << 20;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kBatchBytes - unsent_bytes_);
    check(std::fwrite(piece.data(), 1, piece.size(), file_.get()) == piece.size());
    bytes.remove_prefix(piece.size());
    unsent_bytes_ = (unsent_bytes_ + piece.size()) % kBatchBytes;
    if (unsent_bytes_ == 0) start_sending_to_disk();
  }
}

// The disk then works while the rest is written, and sync() has little left to wait for. Not every file can do this.
void OutputFile::start_sending_to_disk() {
  check(sync_file_range(fileno(file_.get()), 0, 0, SYNC_FILE_RANGE_WRITE) == 0 || (errno != EIO && errno != ENOSPC));
}

void OutputFile::overwrite_start(std::string_view bytes) {
  check(std::fseek(file_.get(), 0, SEEK_SET) == 0);
  write(bytes);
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

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  write_file_atomically(path, [&](OutputFile& file) { file.write(bytes); });
}

void write_file_atomically(const fs::path& path, const std::function<void(OutputFile&)>& write) {
  const fs::path partial = path.string() + ".partial";
  try {
    if (fs::is_symlink(partial)) {  // in a folder from someone else, it could lead to any file
      throw std::system_error(ELOOP, std::generic_category(), "will not write through the link " + partial.string());
    }
    OutputFile file(partial);
    write(file);
    file.close();
    fs::rename(partial, path);
    sync_folder_of(path);
  } catch (const std::exception&) {
    std::error_code ignored;  // the first failure is the one to report
    fs::remove(partial, ignored);
    throw;
  }
}

void check_output_file(Setting setting, const fs::path& path, const OutputFileRules& rules) {
  const auto fail = [&](const std::string& problem) {
    throw InputError(fmt::format("{} {}: {}; choose another file", setting, path.string(), problem));
  };
  std::error_code absent;
  for (const std::optional<fs::path>& input : rules.inputs) {
    if (input && (fs::equivalent(path, *input, absent) || fs::equivalent(path.string() + ".partial", *input, absent)))
      fail("this run reads it");
    if (input && fs::exists(path, absent) && fs::equivalent(fs::absolute(path).parent_path(), *input, absent))
      fail("it is in a folder that this run reads");
  }
  if (!rules.extension.empty() && path.extension() != rules.extension) fail("its name must end in " + rules.extension);
  if (fs::exists(path, absent) && !fs::is_regular_file(path, absent)) fail("it is not a plain file");
  const auto folder_of = [&](const fs::path& file) {
    return fs::weakly_canonical(fs::absolute(file).parent_path() / ".", absent) / "";
  };
  if (rules.future_folder && folder_of(*rules.future_folder / "") == folder_of(path)) return;
  if (access(folder_of(path).c_str(), W_OK) != 0)
    fail(fmt::format("cannot write in {}, which is missing or read-only", folder_of(path).string()));
}

}  // namespace lockstep

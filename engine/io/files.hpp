#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/runtime/handle.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

// Reads a file or a pipe. Every failure is an InputError, with the path and the system's reason.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  // Appends `count` bytes, and returns false if the file ended before it had that many.
  bool read_into(std::string& bytes, std::size_t count);
  int descriptor() const { return fileno(file_.get()); }

 private:
  std::filesystem::path path_;
  Handle<std::FILE*, std::fclose> file_;
};

std::string read_file(const std::filesystem::path& path);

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

// Every failure throws, with the path and the system's reason.
class OutputFile {
 public:
  enum class Mode { replace, append };
  explicit OutputFile(std::filesystem::path path, Mode mode = Mode::replace);

  void write(std::string_view bytes);
  // Replaces the first bytes of a plain file. Nothing may be written after it.
  void overwrite_start(std::string_view bytes);
  void flush();
  // Both return once the bytes are on the disk. One thread may sync while another writes.
  void sync();
  void close();

 private:
  void check(bool succeeded) const;
  void start_sending_to_disk();

  std::filesystem::path path_;
  Handle<std::FILE*, std::fclose> file_;
  std::size_t unsent_bytes_ = 0;
};

// A reader sees the old file or the whole new one, whenever the program is killed.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);
// The same for a file that `write` fills piece by piece.
void write_file_atomically(const std::filesystem::path& path, const std::function<void(OutputFile&)>& write);

struct OutputFileRules {
  std::vector<std::optional<std::filesystem::path>> inputs;  // which the file must not replace
  std::string extension;                                     // such as ".csv"; empty for any
  std::optional<std::filesystem::path> future_folder;        // is made before the file is written, so it may be missing
};

// Call it before the work, so that a long job does not end with a file that cannot be written. Throws an InputError
// that names the setting which gave the path.
void check_output_file(Setting setting, const std::filesystem::path& path, const OutputFileRules& rules);

}  // namespace lockstep

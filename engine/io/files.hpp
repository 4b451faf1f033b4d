#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "kernels/runtime/handle.hpp"

namespace lockstep {

// A file that cannot be read is an InputError.
std::string read_file(const std::filesystem::path& path);

// Every failure throws, with the path and the system's reason.
class OutputFile {
 public:
  enum class Mode { replace, append };
  explicit OutputFile(std::filesystem::path path, Mode mode = Mode::replace);

  void write(std::string_view bytes);
  void flush();
  // Both return once the bytes are on the disk.
  void sync();
  void close();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  Handle<std::FILE*, std::fclose> file_;
};

// A reader sees the old file or the whole new one, whenever the program is killed.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

}  // namespace lockstep

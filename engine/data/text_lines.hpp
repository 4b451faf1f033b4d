// Text files as editors and Windows save them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// Gives a file's lines as UTF-8, from UTF-8 or UTF-16 with or without a byte-order mark, or from Windows-1252.
// Lines may end in LF, CRLF or CR.
class TextLines {
 public:
  explicit TextLines(const std::filesystem::path& path);

  // The next line that is not blank, trimmed. It is valid while this object lives.
  std::optional<std::string_view> next();
  // Throws an InputError that begins "FILE:LINE: ".
  [[noreturn]] void fail(const std::string& message) const;

 private:
  std::filesystem::path path_;
  std::string text_;
  std::size_t position_ = 0;
  Index line_ = 0;
};

// Without spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
// In quotes and cut short, for a message.
std::string excerpt(std::string_view text);

}  // namespace lockstep

#pragma once

#include "engine/io/files.hpp"

namespace lockstep {

// Reads a file or a pipe piece by piece as UTF-8 with "\n" for every line end. It may be in UTF-8 or UTF-16, with or
// without a byte-order mark, or in Windows-1252, and its lines may end in LF, CRLF or CR.
class TextDecoder {
 public:
  explicit TextDecoder(const std::filesystem::path& path) : file_(path) {}

  // Appends the next piece. Bytes that are not text become a NUL.
  void read_into(std::string& text);
  bool ended() const { return ended_; }
  // The encoding that was converted from, or "" for UTF-8.
  const std::string& encoding() const { return encoding_; }

 private:
  void decode(std::string& text, std::size_t from);
  void unify_line_ends(std::string& text, std::size_t from);

  InputFile file_;
  std::string encoding_;
  std::string unfinished_;  // a character that the end of the last piece cut in two
  bool started_ = false;
  bool ended_ = false;
  bool after_return_ = false;
};

}  // namespace lockstep

#pragma once

#include <optional>
#include <string_view>

#include "engine/data/text/decoder.hpp"
#include "engine/data/text/words.hpp"
#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// Gives a file's lines as UTF-8, holding only a piece of it at a time. What a method returns is valid until the next
// call, and a line is followed in memory by "\n".
class TextLines {
 public:
  explicit TextLines(const std::filesystem::path& path) : path_(path), decoder_(path) {}

  // The next line that is not blank.
  std::optional<std::string_view> next();
  // Returns what next() gave with one more line joined to it, for a quoted cell that spans lines.
  std::optional<std::string_view> extend();
  // Whole lines that next() has yet to give: at least `bytes` of them, if the file has that many.
  std::string_view ahead(std::size_t bytes);
  // Whether at most a few lines follow.
  bool near_end() const;
  bool all_ahead() const { return decoder_.ended(); }
  // Places in the whole text, which stay the same as it is read. The pointer is into what a method has just returned.
  std::size_t offset_of(const char* place) const { return dropped_ + (place - text_.data()); }
  std::size_t offset_of_next() const { return dropped_ + position_; }

  const std::filesystem::path& path() const { return path_; }
  const std::string& encoding() const { return decoder_.encoding(); }
  Index line() const { return line_; }
  // Throws an InputError that begins "FILE:LINE: ".
  [[noreturn]] void fail(const std::string& message) const { fail_at(line_, message); }
  [[noreturn]] void fail_at(Index line, const std::string& message) const;

 private:
  void load(std::size_t bytes);
  std::string_view through_next_line();

  std::filesystem::path path_;
  TextDecoder decoder_;
  std::string text_;
  std::size_t dropped_ = 0;   // the bytes that came before text_
  std::size_t start_ = 0;     // of the line last given
  std::size_t position_ = 0;  // of the next
  std::size_t complete_ = 0;  // the end of the last whole line
  Index line_ = 0;
  Index lines_given_ = 0;
};

}  // namespace lockstep

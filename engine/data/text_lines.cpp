#include "engine/data/text_lines.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <cctype>

#include "engine/io/files.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep {
namespace {

std::optional<std::string> to_utf8(std::string& bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const Handle<iconv_t, iconv_close> converter(opened);

  constexpr std::size_t kMostGrowth = 3;
  std::string text(bytes.size() * kMostGrowth, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  if (iconv(converter.get(), &from, &unread, &to, &room) == static_cast<std::size_t>(-1)) return std::nullopt;
  text.resize(text.size() - room);
  return text;
}

std::optional<std::string> decode(std::string bytes) {
  if (bytes.size() >= 2) {
    // Without a mark, UTF-16 shows by the zero byte of its first, ASCII, character.
    if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return to_utf8(bytes, "UTF-16LE");
    if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return to_utf8(bytes, "UTF-16BE");
  }
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return bytes;
  if (std::optional<std::string> text = to_utf8(bytes, "UTF-8")) return text;
  return to_utf8(bytes, "WINDOWS-1252");
}

}  // namespace

TextLines::TextLines(const std::filesystem::path& path) : path_(path) {
  std::optional<std::string> text = decode(read_file(path));
  if (!text || text->find('\0') != std::string::npos) {
    throw InputError(fmt::format("{}: this is not a text file; if it is compressed, unpack it first", path.string()));
  }
  text_ = std::move(*text);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text_.starts_with(kByteOrderMark)) position_ = kByteOrderMark.size();
  if (text_.ends_with('\x1a')) text_.pop_back();  // DOS's end-of-file mark
}

std::optional<std::string_view> TextLines::next() {
  while (position_ < text_.size()) {
    const std::string_view rest = std::string_view(text_).substr(position_);
    const std::size_t length = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
    position_ += length + (rest.substr(length).starts_with("\r\n") ? 2 : 1);
    ++line_;
    if (const std::string_view line = trimmed(rest.substr(0, length)); !line.empty()) return line;
  }
  return std::nullopt;
}

void TextLines::fail(const std::string& message) const {
  throw InputError(fmt::format("{}:{}: {}", path_.string(), std::max<Index>(line_, 1), message));
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xc2\xa0"}) {
      while (text.starts_with(space)) text.remove_prefix(space.size());
      while (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return lower;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::size_t length = std::min(text.size(), kLongest);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;  // not within a character
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' '; }, ' ');
  return fmt::format("\"{}{}\"", shown, length < text.size() ? "..." : "");
}

}  // namespace lockstep

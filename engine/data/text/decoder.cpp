#include "engine/data/text/decoder.hpp"

#include <iconv.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace lockstep {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 17;  // stays in the cache until it is parsed

bool is_ascii(std::string_view bytes) {
  unsigned char all = 0;
  for (const char byte : bytes) all |= static_cast<unsigned char>(byte);
  return all < 0x80;
}

// Appends all that it can, and returns how many bytes that took. `whole` is false if it met an impossible byte.
std::size_t convert(std::string& bytes, const std::string& encoding, std::string& text, bool& whole) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw std::system_error(errno, std::generic_category(), "cannot convert text from " + encoding);
  }
  const Handle<iconv_t, iconv_close> converter(opened);

  constexpr std::size_t kMostGrowth = 3;
  std::size_t room = bytes.size() * kMostGrowth;
  text.resize(text.size() + room);
  char* from = bytes.data();
  char* to = text.data() + text.size() - room;
  std::size_t unread = bytes.size();
  whole = iconv(converter.get(), &from, &unread, &to, &room) != static_cast<std::size_t>(-1) || errno == EINVAL;
  text.resize(text.size() - room);
  return bytes.size() - unread;
}

}  // namespace

void TextDecoder::read_into(std::string& text) {
  const std::size_t from = text.size();
  text += unfinished_;
  ended_ = !file_.read_into(text, kPieceBytes);

  const std::string_view bytes = std::string_view(text).substr(from);
  if (!started_ && bytes.size() >= 2) {
    // Without a byte-order mark, UTF-16 shows in the zero byte of its first character, which is ASCII.
    if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') encoding_ = "UTF-16BE";
    if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') encoding_ = "UTF-16LE";
  }
  if (encoding_.starts_with("UTF-16") || !is_ascii(bytes)) decode(text, from);
  if (!started_ && text.compare(from, 3, "\xef\xbb\xbf") == 0) text.erase(from, 3);
  started_ = true;
  if (ended_ && text.ends_with('\x1a')) text.pop_back();  // DOS's end-of-file mark
  unify_line_ends(text, from);
}

// Text is UTF-8 if iconv accepts it as such. A statistical detector, such as ICU's, is no help: a table is nearly all
// digits, and from one accented name it often guesses a wrong encoding.
void TextDecoder::decode(std::string& text, std::size_t from) {
  std::string bytes = text.substr(from);
  std::size_t used = 0;
  const auto decodes_as = [&](const std::string& encoding) {
    bool whole = false;
    text.resize(from);
    used = convert(bytes, encoding, text, whole);
    return whole && (used == bytes.size() || !ended_);
  };
  if (!encoding_.starts_with("UTF-16") && !decodes_as("UTF-8")) encoding_ = "Windows-1252";
  if (!encoding_.empty() && !decodes_as(encoding_)) text += '\0';
  unfinished_ = bytes.substr(used);
}

void TextDecoder::unify_line_ends(std::string& text, std::size_t from) {
  if (from == text.size()) return;
  std::size_t read = from + (after_return_ && text[from] == '\n' ? 1 : 0);
  std::size_t written = from;
  after_return_ = text.back() == '\r';
  while (read < text.size()) {
    const std::size_t end = std::min(text.find('\r', read), text.size());
    if (written != read) std::memmove(&text[written], &text[read], end - read);
    written += end - read;
    read = end + 1;
    if (end < text.size() && text[read] != '\n') text[written++] = '\n';
  }
  text.resize(written);
}

}  // namespace lockstep

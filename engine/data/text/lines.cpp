#include "engine/data/text/lines.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/data/limits.hpp"
#include "engine/data/text/binary_formats.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kLookAhead = 4096;  // for near_end()

}  // namespace

void TextLines::load(std::size_t bytes) {
  while (complete_ - position_ < bytes && !decoder_.ended()) {
    text_.erase(0, start_);
    dropped_ += start_;
    position_ -= start_;
    complete_ -= start_;
    start_ = 0;
    const std::size_t from = text_.size();
    decoder_.read_into(text_);

    const std::string_view text = text_;
    const auto line_at = [&](std::size_t at) {
      return lines_given_ + 1 + std::count(text.begin() + position_, text.begin() + at, '\n');
    };
    if (const std::size_t zero = text.find('\0', from); zero != std::string_view::npos) {
      fail_at(line_at(zero), describe_binary_file(path_));
    }
    if (std::min(text.find('\n', from), text.size()) - complete_ > kLongestLine) {
      fail_at(line_at(complete_), fmt::format("this line is over the limit of {} MiB; save such long sequences as .npy",
                                              kLongestLine / kMebibyte));
    }
    if (decoder_.ended() && !text_.empty() && !text_.ends_with('\n')) text_ += '\n';
    const std::size_t fresh = std::min(from, text_.size() - (text_.empty() ? 0 : 1));
    if (const std::size_t last = std::string_view(text_).substr(fresh).rfind('\n'); last != std::string_view::npos) {
      complete_ = fresh + last + 1;
    }
  }
}

std::string_view TextLines::through_next_line() {
  position_ = std::string_view(text_).find('\n', position_) + 1;
  ++lines_given_;
  return {text_.data() + start_, position_ - 1 - start_};
}

std::optional<std::string_view> TextLines::next() {
  for (;;) {
    start_ = position_;
    load(kLookAhead);
    if (position_ == complete_) return std::nullopt;
    const std::string_view line = through_next_line();
    line_ = lines_given_;
    if (!trimmed(line).empty()) return line;
  }
}

std::optional<std::string_view> TextLines::extend() {
  load(kLookAhead);
  if (position_ == complete_ || position_ - start_ > kLongestLine) return std::nullopt;
  return through_next_line();
}

std::string_view TextLines::ahead(std::size_t bytes) {
  load(bytes);
  return {text_.data() + position_, complete_ - position_};
}

bool TextLines::near_end() const {
  constexpr Index kFewLines = 8;
  return decoder_.ended() && complete_ - position_ < kLookAhead &&
         std::count(text_.begin() + position_, text_.end(), '\n') <= kFewLines;
}

void TextLines::fail_at(Index line, const std::string& message) const {
  throw InputError(fmt::format("{}:{}: {}", path_.string(), std::max<Index>(line, 1), message));
}

}  // namespace lockstep

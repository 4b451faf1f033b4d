// simdjson parses whole documents. So the list of events is cut at its commas into pieces of about a mebibyte, and each
// is parsed as a list of its own. A cut is guessed from the text around it, and is right if the piece parses. Only
// where it does not is the text scanned byte by byte.
#include "engine/kineto/event_stream.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <future>

#include "engine/kineto/limits.hpp"
#include "engine/kineto/trace.hpp"

namespace lockstep::kineto {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::size_t kNowhere = std::string_view::npos;
constexpr unsigned kPieceBytes = 1 << 20;
constexpr std::size_t kPiecesAtOnce = 3;

using Parsers = std::array<simdjson::dom::parser, kPiecesAtOnce>;

std::string_view trimmed_end(std::string_view text) { return text.substr(0, text.find_last_not_of(kBlanks) + 1); }

// The text that has been read and not yet parsed, with the room after it that simdjson needs.
class TextWindow {
 public:
  explicit TextWindow(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) throw InputError(fmt::format("cannot read {}: {}", name_, std::generic_category().message(errno)));
  }

  // Returns false at the end of the file.
  bool read_more() {
    if (size_ > kMostValueBytes) reject(fmt::format("has a value of over {} MiB", kMostValueBytes >> 20));
    bytes_.resize(std::max(bytes_.size(), size_ + kPieceBytes + simdjson::SIMDJSON_PADDING));
    const int count = gzread(file_.get(), bytes_.data() + size_, kPieceBytes);
    int error = Z_OK;
    const std::string_view why = gzerror(file_.get(), &error);
    if (error == Z_BUF_ERROR) reject_as_cut_off();
    if (count < 0) reject(fmt::format("cannot be read: {}", why.substr(why.rfind(": ") + 2)));
    size_ += count;
    check_expansion();
    return count > 0;
  }

  void drop(std::size_t count) {
    std::memmove(bytes_.data(), bytes_.data() + count, size_ - count);
    size_ -= count;
    dropped_ += count;
  }

  std::span<char> bytes() { return {bytes_.data(), size_}; }
  std::string_view text() const { return {bytes_.data(), size_}; }
  std::size_t dropped() const { return dropped_; }
  const std::string& name() const { return name_; }

  [[noreturn]] void reject(const std::string& fault) const { throw InputError(fmt::format("{} {}", name_, fault)); }
  [[noreturn]] void reject_as_cut_off() const {
    reject("is cut off: the profiler did not finish writing it, or it was not copied whole");
  }

 private:
  void check_expansion() {
    const std::size_t total = dropped_ + size_;
    if (total > kMostTextBytes)
      reject(fmt::format("has over {} GiB of text; record fewer steps", kMostTextBytes >> 30));
    if (total <= kFreelyExpandedBytes || gzdirect(file_.get()) != 0) return;
    if (const z_off_t packed = gzoffset(file_.get()); packed > 0 && total / kMostExpansion > std::size_t(packed))
      reject(fmt::format("expands over {} times, as no real trace does; if it is one, gunzip it", kMostExpansion));
  }

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;  // closing only repeats an error that reading has reported
  std::vector<char> bytes_;
  std::size_t size_ = 0;
  std::size_t dropped_ = 0;
};

// Kineto does not escape what it writes, so names may hold control characters and the backslashes of Windows. Returns
// the place of the closing quote.
std::size_t mend_string(std::span<char> text, std::size_t at) {
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (static_cast<unsigned char>(text[at]) < ' ') text[at] = ' ';
    if (text[at] != '\\' || at + 1 == text.size()) continue;
    const std::string_view escape = std::string_view(text.data(), text.size()).substr(at + 1, 5);
    const bool valid = escape[0] == 'u' ? escape.find_first_not_of("0123456789abcdefABCDEF", 1) == kNowhere
                                        : std::string_view("\"\\/bfnrt").find(escape[0]) != kNowhere;
    if (!valid) text[at] = '/';
    at += valid ? 1 : 0;
  }
  return at;
}

// Calls `found(place, depth)` for each bracket and comma outside a string, until it returns true. The depth is that
// after it. On the way it mends what versions of Kineto write and JSON forbids.
template <class Found>
void scan(std::span<char> text, const Found& found) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') at = mend_string(text, at + 1);
    if (byte == 'N' || byte == 'i' || byte == 'n') {
      const std::string_view word = std::string_view(text.data(), text.size()).substr(at, 3);
      if (word == "N/A" || word == "inf" || word == "nan") std::ranges::copy(std::string_view("0  "), &text[at]);
    }
    const int change = byte == '{' || byte == '[' ? 1 : byte == '}' || byte == ']' ? -1 : 0;
    depth += change;
    if ((change != 0 || byte == ',') && found(at, depth)) return;
  }
}

// The last comma that stands between two objects.
std::size_t guess_cut(std::string_view text) {
  for (std::size_t open = text.size(); open > 0 && (open = text.rfind('{', open - 1)) != kNowhere;) {
    const std::string_view before = trimmed_end(text.substr(0, open));
    if (before.ends_with(',') && trimmed_end(before.substr(0, before.size() - 1)).ends_with('}'))
      return before.size() - 1;
  }
  return kNowhere;
}

// The text must have simdjson's padding after it. Kineto also writes names that are not UTF-8.
simdjson::simdjson_result<simdjson::dom::element> parse_text(simdjson::dom::parser& parser, std::span<char> text) {
  auto document = parser.parse(text.data(), text.size(), false);
  if (document.error() != simdjson::UTF8_ERROR) return document;
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte >= 0x80; }, '?');
  return parser.parse(text.data(), text.size(), false);
}

class EventStream {
 public:
  // Leaves the window at the list's opening bracket.
  explicit EventStream(const std::filesystem::path& path) : window_(path) {
    window_.read_more();
    if (window_.text().starts_with("\xef\xbb\xbf")) window_.drop(3);
    const std::size_t first = window_.text().find_first_not_of(kBlanks);
    if (first == kNowhere) window_.reject("is empty");
    if (window_.text()[first] != '{' && window_.text()[first] != '[') window_.reject("is not JSON in UTF-8");
    std::size_t list = find_list();
    while (list == kNowhere && window_.text().size() <= kMostValueBytes && window_.read_more()) list = find_list();
    if (list == kNowhere) reject_without_events();
    fields_ = window_.text().substr(0, list + 1);
    window_.drop(list);
  }

  // Empty after the last piece.
  std::vector<simdjson::dom::array> next(Parsers& parsers) {
    if (ended_) return {};
    for (bool more = true; more && window_.text().size() < kPiecesAtOnce * kPieceBytes;) more = window_.read_more();
    if (std::vector<simdjson::dom::array> pieces = parse_guessed_pieces(parsers); !pieces.empty()) return pieces;
    simdjson::dom::array events;
    simdjson::dom::parser& parser = parsers.front();
    std::size_t cut = find_cut();
    for (; cut == kNowhere; cut = find_cut()) {
      if (!window_.read_more()) window_.reject_as_cut_off();
    }
    if (const simdjson::error_code error = parse_up_to(cut, parser, events))
      reject_as_damaged(fmt::format("between bytes {} and {}", window_.dropped(), window_.dropped() + cut), error);
    return {events};
  }

  simdjson::dom::element fields(simdjson::dom::parser& parser) {
    for (bool more = true; more;) more = window_.read_more();
    fields_.append("]").append(window_.text().substr(1));
    const std::size_t size = fields_.size();
    fields_.resize(size + simdjson::SIMDJSON_PADDING);
    if (is_unfinished({fields_.data(), size})) window_.reject_as_cut_off();
    simdjson::dom::element document;
    if (const simdjson::error_code error = parse_text(parser, {fields_.data(), size}).get(document))
      reject_as_damaged("outside its events", error);
    return document;
  }

 private:
  static bool is_unfinished(std::span<char> text) {
    bool closed = false;
    scan(text, [&](std::size_t /*place*/, int depth) { return closed = depth <= 0; });
    return !closed;
  }

  // Side by side. A piece begins at a true cut only if the one before it parsed, so the first that fails ends them.
  std::vector<simdjson::dom::array> parse_guessed_pieces(Parsers& parsers) {
    std::vector<std::size_t> cuts{0};
    std::vector<std::future<std::optional<simdjson::dom::array>>> parsed;
    for (std::size_t index = 0; index < kPiecesAtOnce; ++index) {
      const std::string_view ahead = window_.text().substr(cuts.back(), kPieceBytes);
      const std::size_t cut = guess_cut(ahead);
      if (cut == kNowhere) break;
      cuts.push_back(cuts.back() + cut);
      parsed.push_back(std::async(index == 0 ? std::launch::deferred : std::launch::async, parse_copy,
                                  ahead.substr(1, cut - 1), std::ref(copies_.at(index)), std::ref(parsers.at(index))));
    }
    std::vector<simdjson::dom::array> pieces;
    for (auto& each : parsed) {
      const std::optional<simdjson::dom::array> events = each.get();
      if (!events) break;
      pieces.push_back(*events);
    }
    parsed.clear();  // waits for those that still read the window
    window_.drop(cuts[pieces.size()]);
    if (!pieces.empty()) window_.bytes().front() = '[';
    return pieces;
  }

  static std::optional<simdjson::dom::array> parse_copy(std::string_view events, std::string& copy,
                                                        simdjson::dom::parser& parser) {
    copy.assign("[").append(events).append("]").append(simdjson::SIMDJSON_PADDING, ' ');
    simdjson::dom::array list;
    if (parse_text(parser, {copy.data(), events.size() + 2}).get(list) != simdjson::SUCCESS) return std::nullopt;
    return list;
  }

  std::size_t find_list() {
    std::size_t list = kNowhere;
    scan(window_.bytes(), [&](std::size_t place, int depth) {
      if (depth != 2 || window_.text()[place] != '[') return depth <= 0;
      const std::string_view before = trimmed_end(window_.text().substr(0, place));
      if (before.ends_with(':') && trimmed_end(before.substr(0, before.size() - 1)).ends_with("\"traceEvents\""))
        list = place;
      return list != kNowhere;
    });
    return list;
  }

  // The list's closing bracket, or else its last comma so far.
  std::size_t find_cut() {
    std::size_t cut = kNowhere;
    scan(window_.bytes(), [&](std::size_t place, int depth) {
      ended_ = depth == 0;
      if (ended_ || (depth == 1 && window_.text()[place] == ',')) cut = place;
      return ended_;
    });
    return cut;
  }

  simdjson::error_code parse_up_to(std::size_t cut, simdjson::dom::parser& parser, simdjson::dom::array& events) {
    const std::span<char> piece = window_.bytes().first(cut + 1);
    const std::size_t last = trimmed_end(window_.text().substr(0, cut)).size() - 1;
    if (ended_ && piece[last] == ',') piece[last] = ' ';
    if (!ended_) piece.back() = ']';
    const simdjson::error_code error = parse_text(parser, piece).get(events);
    piece.back() = '[';
    if (error == simdjson::SUCCESS) window_.drop(cut);
    return error;
  }

  [[noreturn]] void reject_without_events() {
    if (window_.text().size() <= kMostValueBytes && is_unfinished(window_.bytes())) window_.reject_as_cut_off();
    throw NotATrace(fmt::format("{} is not a trace from torch.profiler, nor a run's summary: it has no traceEvents",
                                window_.name()));
  }

  [[noreturn]] void reject_as_damaged(const std::string& where, simdjson::error_code error) const {
    window_.reject(fmt::format("is not valid JSON {}: {}", where, simdjson::error_message(error)));
  }

  TextWindow window_;
  std::string fields_;  // the document with an empty list of events
  std::array<std::string, kPiecesAtOnce> copies_;
  bool ended_ = false;
};

}  // namespace

void stream_events(const std::filesystem::path& path, const std::function<void(simdjson::dom::array)>& take_events,
                   const std::function<void(simdjson::dom::element)>& take_fields) {
  EventStream stream(path);
  std::array<Parsers, 2> parsers;
  // Other threads read and parse the next pieces meanwhile.
  std::vector<simdjson::dom::array> pieces = stream.next(parsers[0]);
  for (std::size_t turn = 1; !pieces.empty(); ++turn) {
    auto coming = std::async(std::launch::async, [&] { return stream.next(parsers.at(turn % 2)); });
    std::ranges::for_each(pieces, take_events);
    pieces = coming.get();
  }
  take_fields(stream.fields(parsers[0].front()));
}

}  // namespace lockstep::kineto

#include "engine/kineto/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "engine/io/parse_number.hpp"
#include "engine/kineto/event_stream.hpp"
#include "engine/kineto/limits.hpp"

namespace lockstep::kineto {
namespace {

using Element = simdjson::dom::element;
using Member = simdjson::simdjson_result<Element>;

template <class Value>
Value value_or(Member member, Value fallback) {
  Value value{};
  return member.get(value) == simdjson::SUCCESS ? value : fallback;
}

// A program that rewrites a trace may write 7.0 for 7.
std::int64_t whole_or(Member member, std::int64_t fallback) {
  if (std::int64_t whole = 0; member.get(whole) == simdjson::SUCCESS) return whole;
  const double number = value_or(member, 0.5);
  return std::abs(number) < 1e18 && number == std::floor(number) ? static_cast<std::int64_t>(number) : fallback;
}

template <class Take>
void for_each_item(Member member, const Take& take) {
  simdjson::dom::array list;
  if (member.get(list) != simdjson::SUCCESS) return;
  for (const Element item : list) take(Member(Element(item)));
}

template <class Take>
void for_each_member(Member member, const Take& take) {
  simdjson::dom::object object;
  if (member.get(object) != simdjson::SUCCESS) return;
  for (const auto [key, value] : object) take(key, Member(Element(value)));
}

// Cut at a whole character, and with nothing that a terminal would obey.
std::string printable(std::string_view text) {
  std::size_t size = std::min(text.size(), kLongestName);
  while (size > 0 && size < text.size() && (static_cast<unsigned char>(text[size]) & 0xc0) == 0x80) --size;
  std::string kept(text.substr(0, size));
  for (std::size_t at = 0; at < size; ++at) {
    const auto byte = static_cast<unsigned char>(kept[at]);
    if (byte == 0xc2 && at + 1 < size && static_cast<unsigned char>(kept[at + 1]) < 0xa0) kept[at] = kept[at + 1] = ' ';
    if (byte < ' ' || byte == 0x7f) kept[at] = ' ';
  }
  return kept;
}

std::string text_of(Member member) { return printable(value_or<std::string_view>(member, "")); }

// Early versions write ids as text, such as "stream 7".
std::uint32_t id_of(Member member) {
  if (std::string_view text; member.get(text) == simdjson::SUCCESS)
    return static_cast<std::uint32_t>(parse_number<std::int64_t>(text.substr(text.rfind(' ') + 1)).value_or(0));
  return static_cast<std::uint32_t>(whole_or(member, 0));
}

float count_of(double number) { return static_cast<float>(std::clamp(number, 0.0, 1e15)); }

// Of a shape, or of the first in a list of shapes. Zero for what is not a tensor.
float elements_of(Member shape) {
  if (shape.at(0).is_array()) return elements_of(shape.at(0));
  float elements = 0;
  bool first = true;
  for_each_item(shape, [&](Member size) {
    elements = count_of((std::exchange(first, false) ? 1.0 : elements) * value_or(size, 0.0));
  });
  return elements;
}

// Unlike ==, this is compiled to one comparison of words. It is done for every key of every event.
template <std::size_t Size>
bool is(std::string_view text, const char (&literal)[Size]) {  // NOLINT(modernize-avoid-c-arrays)
  return text.size() == Size - 1 && std::memcmp(text.data(), literal, text.size()) == 0;
}

struct EventFields {
  bool complete = false;
  std::string_view category;
  std::string_view name;
  Member process;
  Member thread;
  Member start;
  Member duration;
  Member arguments;

  // It stops at a phase other than that of complete events.
  explicit EventFields(simdjson::dom::object event) {
    for (auto member = event.begin(), end = event.end(); member != end; ++member) {
      const std::string_view key = member.key();
      Member* const field = is(key, "pid")    ? &process
                            : is(key, "tid")  ? &thread
                            : is(key, "ts")   ? &start
                            : is(key, "dur")  ? &duration
                            : is(key, "args") ? &arguments
                                              : nullptr;
      if (field != nullptr) {
        *field = member.value();
        continue;
      }
      std::string_view text;
      if (member.value().get(text) != simdjson::SUCCESS) continue;
      if (is(key, "cat")) category = text;
      if (is(key, "name")) name = text;
      if (!is(key, "ph")) continue;
      complete = is(text, "X");
      if (!complete) return;
    }
  }

  Member input_shape(std::size_t index) const {
    const Member shapes = arguments["Input Dims"];
    return (shapes.is_array() ? shapes : arguments["Input dims"]).at(index);
  }
};

class TraceBuilder {
 public:
  explicit TraceBuilder(const std::filesystem::path& path) : trace_{.path = path} {}

  void add_event(Element json) {
    ++events_read_;
    simdjson::dom::object object;
    if (json.get(object) != simdjson::SUCCESS) reject("is not an object");
    const EventFields fields(object);
    const Category category = fields.complete ? category_of(fields.category) : Category::unused;
    if (category == Category::unused) return;
    trace_.operator_count += category == Category::operation || category == Category::annotation ? 1 : 0;
    trace_.call_count += category == Category::call ? 1 : 0;
    trace_.python_count += category == Category::python ? 1 : 0;
    // The names of built-in functions hold addresses, so there is no end to them.
    if (category == Category::python && role_of(category, fields.name) == Role::unused) return;
    Event event = named(category, fields.name);
    if (event.role == Role::unused && category != Category::overhead) return;
    if (!read_time(fields, event)) return;
    if (category == Category::kernel || category == Category::memory) return add_gpu_work(fields, event);
    event.place = id_of(fields.thread);
    if (category == Category::overhead) {
      if (fields.name.starts_with("Activity Buffer")) keep(overheads_, event);
    } else if (category == Category::call) {
      event.number = whole_or(fields.arguments["correlation"], -1);
      keep(trace_.calls, event);
    } else {
      add_host_event(fields, event);
    }
  }

  void add_fields(Member document) {
    const Member job = document["distributedInfo"];
    if (job.is_object()) {
      const auto rank = whole_or(job["rank"], -1);
      const auto ranks = whole_or(job["world_size"], std::min<std::int64_t>(rank, kMostRanks) + 1);
      if (rank < 0 || rank >= ranks || ranks > kMostRanks)
        throw InputError(fmt::format("{} has no valid rank and world_size in distributedInfo", trace_.path.string()));
      trace_.rank = static_cast<int>(rank);
      trace_.world_size = static_cast<int>(ranks);
      trace_.backend = text_of(job["backend"]);
    }
    for (const char* list : {"deviceProperties", "computeProperties"})
      for_each_item(document[list], [&](Member gpu) { trace_.gpu_names[id_of(gpu["id"])] = text_of(gpu["name"]); });
    RecorderFacts& facts = trace_.recorder;
    const Member recorded = document["lockstep"];
    facts.host = text_of(recorded["host"].is_string() ? recorded["host"] : document["host_name"]);
    facts.gpu = text_of(recorded["gpu"]);
    facts.version = text_of(recorded["torch"]);
    facts.batch_digest = text_of(recorded["batch_digest"]);
    facts.loader_workers = static_cast<int>(std::clamp(value_or(recorded["workers"], 0.0), 0.0, 1e6));
    if (const double ms = value_or(recorded["step_ms"], 0.0); ms > 1e-6 && ms < 1e12) facts.unprofiled_step_ms = ms;
    for_each_member(recorded["lines"], [&](std::string_view kind, Member lines) {
      if (!text_of(lines).empty()) facts.lines[std::string(kind)] = text_of(lines);
    });
  }

  Trace finish() {
    for (std::vector<Event>* events : {&trace_.operators, &trace_.scopes, &trace_.calls, &trace_.gpu_work}) {
      const auto order = [](const Event& event) { return std::pair(event.begin, -event.end); };
      if (!std::ranges::is_sorted(*events, {}, order)) std::ranges::stable_sort(*events, {}, order);
    }
    std::unordered_map<std::uint32_t, double> busy_until;
    std::erase_if(trace_.operators, [&](const Event& event) {
      const auto [until, is_first] = busy_until.try_emplace(event.place, event.end);
      if (!is_first && event.begin + event.ms() / 2 < until->second) return true;
      until->second = event.end;
      return false;
    });
    if (trace_.operators.empty() && trace_.gpu_work.empty()) {
      throw NotATrace(fmt::format("{} has no operators and no kernels, so it is not a trace of a PyTorch job",
                                  trace_.path.string()));
    }
    trace_.profiler_time = time_of(overheads_, [](const Event& /*event*/) { return true; });
    return std::move(trace_);
  }

 private:
  [[noreturn]] void reject(const std::string& fault) const {
    throw InputError(fmt::format("{}: event {} {}", trace_.path.string(), events_read_, fault));
  }

  Event named(Category category, std::string_view name) {
    auto& known = known_.at(static_cast<std::size_t>(category));
    const auto found = known.find(name.substr(0, kLongestName));
    if (found != known.end()) return found->second;
    if (trace_.names.size() == kMostNames) reject(fmt::format("brings the different names to over {}", kMostNames));
    const Event event{.name = static_cast<std::uint32_t>(trace_.names.size()), .role = role_of(category, name)};
    trace_.names.push_back(printable(name));
    return known[spellings_.emplace_back(name.substr(0, kLongestName))] = event;
  }

  // An event that had not ended when the profiler stopped has a negative duration.
  bool read_time(const EventFields& fields, Event& event) {
    const double start_us = value_or(fields.start, std::nan(""));
    const double us = value_or(fields.duration, std::nan(""));
    if (!(std::abs(start_us) < 1e17)) reject("has no valid ts");
    if (!(us < 1e13)) reject("has no valid dur");
    if (!origin_us_) origin_us_ = start_us;
    event.begin = (start_us - *origin_us_) / 1e3;
    event.end = (start_us - *origin_us_ + us) / 1e3;
    return us >= 0;
  }

  void keep(std::vector<Event>& events, const Event& event) {
    if (++events_kept_ > kMostKeptEvents) reject(fmt::format("is over the {} that can be kept", kMostKeptEvents));
    events.push_back(event);
  }

  void add_gpu_work(const EventFields& fields, Event event) {
    const Member gpu = fields.arguments["device"];
    event.place = id_of(gpu.error() == simdjson::SUCCESS ? gpu : fields.process);
    event.number = whole_or(fields.arguments["correlation"], -1);
    if (event.role == Role::collective_kernel) {
      event.elements = count_of(value_or(fields.arguments["In msg nelems"], 0.0));
      event.element_bytes = bytes_of_type(value_or<std::string_view>(fields.arguments["dtype"], ""));
      const double size = std::clamp<double>(value_or(fields.arguments["Group size"], 0.0), 0, kMostRanks);
      if (size > 0) trace_.groups[event.number] = {text_of(fields.arguments["Process Group Name"]), int(size)};
    } else if (event.role != Role::kernel) {
      event.elements = count_of(value_or(fields.arguments["bytes"], 0.0));
    }
    keep(trace_.gpu_work, event);
  }

  void add_host_event(const EventFields& fields, Event event) {
    if (trace_.process == 0) trace_.process = id_of(fields.process);
    if (event.role == Role::operation || event.role == Role::backward) return add_operator(fields, event);
    if (event.role == Role::step) {
      const auto number = parse_number<std::int64_t>(fields.name.substr(fields.name.find('#') + 1));
      event.number = std::clamp<std::int64_t>(number.value_or(0), 0, 1'000'000'000'000);
    } else if (event.role == Role::gradient || event.role == Role::collective ||
               event.role == Role::collective_launch) {
      event.elements = elements_of(fields.input_shape(0));
      event.element_bytes = bytes_of_type(value_or<std::string_view>(fields.arguments["Input type"].at(0), ""));
    }
    keep(trace_.scopes, event);
    if (event.role != Role::gradient) return;
    event.role = Role::backward;
    add_operator(fields, event);
  }

  // Most operators are within another. Versions differ in whether they write those after it or before it.
  void add_operator(const EventFields& fields, Event event) {
    std::vector<Event>& operators = trace_.operators;
    const auto within = [](const Event& inner, const Event& outer) {
      return inner.place == outer.place && inner.begin >= outer.begin && inner.end <= outer.end;
    };
    if (!operators.empty() && within(event, operators.back())) return;
    for (; !operators.empty() && within(operators.back(), event); --events_kept_) operators.pop_back();
    if (event.role == Role::operation) {
      event.number = whole_or(fields.arguments["Sequence number"], -1);
      event.elements = elements_of(fields.input_shape(fields.name.starts_with("aten::embedding") ? 1 : 0));
    }
    keep(operators, event);
  }

  Trace trace_;
  std::vector<Event> overheads_;
  std::deque<std::string> spellings_;  // the keys of known_
  std::array<std::unordered_map<std::string_view, Event>, static_cast<std::size_t>(Category::overhead) + 1> known_;
  std::optional<double> origin_us_;
  std::size_t events_read_ = 0;
  std::size_t events_kept_ = 0;
};

}  // namespace

Trace read_trace(const std::filesystem::path& path) {
  TraceBuilder builder(path);
  stream_events(
      path,
      [&](simdjson::dom::array events) {
        for (const Element event : events) builder.add_event(event);
      },
      [&](Element document) { builder.add_fields(Member(Element(document))); });
  return builder.finish();
}

}  // namespace lockstep::kineto

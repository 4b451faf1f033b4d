#include "engine/report/trace_events.hpp"

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "engine/report/run.hpp"

namespace lockstep::report {
namespace {

// The trace of a large job has a million events, so this takes each as it is parsed, and builds no document.
class EventReader final : public nlohmann::json_sax<Json> {
 public:
  std::optional<SpansByStep> steps;

  bool start_object(std::size_t /*size*/) override {
    if (++depth_ == kEventDepth) event_ = {};
    return true;
  }
  bool end_object() override {
    if (depth_-- == kEventDepth && steps) keep_event();
    return true;
  }
  bool key(std::string& name) override {
    if (depth_ == 1 && name == "traceEvents") steps.emplace();
    key_ = name;
    return true;
  }
  bool string(std::string& text) override {
    if (depth_ != kEventDepth) return true;
    if (key_is("ph")) event_.is_span = text == "X";
    if (key_is("cat")) event_.part = find_part(text);
    if (key_is("name")) event_.name = text;
    return true;
  }
  bool number_float(double value, const std::string& /*text*/) override { return number(value); }
  bool number_integer(std::int64_t value) override { return number(static_cast<double>(value)); }
  bool number_unsigned(std::uint64_t value) override { return number(static_cast<double>(value)); }
  bool start_array(std::size_t /*size*/) override { return true; }
  bool end_array() override { return true; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*bytes*/) override { return true; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr long kEventDepth = 2;  // in objects

  struct Event {
    bool is_span = false;
    double rank = kUnknown;
    double lane = kUnknown;
    double step = 0;
    double start_us = kUnknown;
    double us = kUnknown;
    std::size_t part = kParts.size() - 1;
    std::string name;
  };

  bool key_is(std::string_view name) const { return key_ == name; }

  bool number(double value) {
    if (depth_ == kEventDepth + 1 && key_is("step")) event_.step = value;
    if (depth_ != kEventDepth) return true;
    if (key_is("pid")) event_.rank = value;
    if (key_is("tid")) event_.lane = value;
    if (key_is("ts")) event_.start_us = value;
    if (key_is("dur")) event_.us = value;
    return true;
  }

  void keep_event() {
    const auto within = [](double value, double limit) { return value >= 0 && value < limit; };
    const bool sound = within(event_.rank, 1e6) && within(event_.lane, kLaneNames.size()) &&
                       within(event_.step, 1e15) && within(std::abs(event_.start_us), 1e18) &&
                       within(event_.us, 1e18) && event_.us >= 1e-3;
    if (!event_.is_span || !sound) return;
    const auto step = static_cast<long>(event_.step);
    (*steps)[step].push_back({static_cast<int>(event_.rank), static_cast<int>(event_.lane), step, event_.start_us / 1e3,
                              event_.us / 1e3, event_.part, std::move(event_.name)});
  }

  long depth_ = 0;
  std::string key_;
  Event event_;
};

}  // namespace

std::optional<SpansByStep> read_trace_events(const std::filesystem::path& path) {
  EventReader reader;
  return Json::sax_parse(std::ifstream(path), &reader) ? std::move(reader.steps) : std::nullopt;
}

}  // namespace lockstep::report

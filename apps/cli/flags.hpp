// Command-line flags, on CLI11. This keeps CLI11's header, which is slow to compile, out of the programs, and gives
// every program the same checks and messages.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <type_traits>

#include "apps/cli/program.hpp"

namespace CLI {
class App;
}

namespace lockstep {

template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

// "auto", which leaves the target empty, and each of the values by its name.
template <class Value, std::size_t Count>
Choices<std::optional<Value>> auto_or(const std::array<Value, Count>& values) {
  Choices<std::optional<Value>> choices{{"auto", std::nullopt}};
  for (const Value value : values) choices.emplace_back(name_of(value), value);
  return choices;
}

struct Bounds {
  double least = 0;
  double most = 0;
  bool open_below = false;
  bool open_above = false;
};

struct GivenFlag {
  std::string name;
  std::optional<std::string> value;  // a toggle has none

  void append_to(Arguments& words) const {
    words.push_back(name);
    if (value) words.push_back(*value);
  }
};

enum class FlagKind { toggle, single, repeated };

class Flags {
 public:
  Flags(const std::string& program, const std::string& description, const std::string& footer);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;
  ~Flags();

  // The heading in --help of the flags that follow.
  void group(std::string heading) { group_ = std::move(heading); }

  // A target may be a value or a std::optional of one. It keeps its value unless its flag is given.
  template <class Target>
  void integer(const std::string& name, Target& target, Index least, Index most, const std::string& help) {
    add(name, "N", help,
        [=, &target](const std::string& text) { target = ValueOf<Target>(parse_integer(name, text, least, most)); });
  }

  template <class Target>
  void real(const std::string& name, Target& target, Bounds bounds, const std::string& help) {
    add(name, "X", help,
        [=, &target](const std::string& text) { target = ValueOf<Target>(parse_real(name, text, bounds)); });
  }

  template <class Target>
  void choice(const std::string& name, Target& target, const Choices<std::type_identity_t<Target>>& choices,
              const std::string& help) {
    std::vector<std::string> words;
    for (const auto& each : choices) words.push_back(each.first);
    add_choice(name, words, help, [choices, &target](std::size_t index) { target = choices[index].second; });
  }

  void path(const std::string& name, std::optional<std::filesystem::path>& target, const std::string& kind,
            const std::string& help);
  // Takes one path or several, each time that it is given.
  void paths(const std::string& name, std::optional<std::filesystem::path>& first,
             std::vector<std::filesystem::path>& further, const std::string& help);
  // A toggle with no help is accepted, but not listed in --help.
  void toggle(const std::string& name, std::function<void()> when_given, const std::string& help);
  template <class Target>
  void toggle(const std::string& name, Target& target, Target when_given, const std::string& help) {
    toggle(
        name, [&target, when_given] { target = when_given; }, help);
  }
  // Each use adds a value.
  void repeated(const std::string& name, std::vector<std::string>& target, const std::string& kind,
                const std::string& help);
  // Takes every argument that is no flag of this program's, in order.
  void pass_on(Arguments& target) { passed_on_ = &target; }
  // A name without dashes is positional.
  void add(const std::string& name, const std::string& kind, const std::string& help,
           const std::function<void(const std::string&)>& take);

  // Communicates. Returns false if it only printed the help or the version. Bad flags are a SharedFailure.
  bool parse(const World& world, const Arguments& arguments);
  // For a program without MPI. Returns the help or the version if either was asked for. Bad flags are an InputError.
  std::string parse_alone(const Arguments& arguments);
  // Parses arguments that come from a file, and returns the flags that took effect. Any other word is an InputError.
  std::vector<GivenFlag> parse_stored(const Arguments& arguments);
  bool are_stored() const { return stored_; }
  // The flag comes from a file, and this place in it begins any message about its value.
  void set_origin(const std::string& name, const std::string& place) { origins_[name] = place; }
  // What was parsed, and the flags that took effect, in the order of their declaration or, if repeated, of their use.
  const Arguments& arguments() const { return arguments_; }
  const std::vector<GivenFlag>& taken() const { return taken_; }
  FlagKind kind_of(const std::string& name) const;
  bool has(const std::string& name) const;
  bool given(const std::string& name) const;
  bool given_repeatedly(const std::string& name) const;
  // Throws an InputError if one of these flags was given. Its message is the flag, followed by `why`.
  void reject(std::initializer_list<const char*> names, const std::string& why) const;

  static Index parse_integer(const std::string& name, const std::string& text, Index least, Index most);
  static double parse_real(const std::string& name, const std::string& text, Bounds bounds);

 private:
  template <class Target>
  using ValueOf = typename decltype(std::optional(std::declval<Target>()))::value_type;

  void add_choice(const std::string& name, const std::vector<std::string>& words, const std::string& help,
                  const std::function<void(std::size_t)>& take);

  std::unique_ptr<CLI::App> app_;
  std::string group_ = "Options";
  bool stored_ = false;
  Arguments* passed_on_ = nullptr;
  Arguments arguments_;
  std::vector<GivenFlag> taken_;
  std::map<std::string, std::string> origins_;
};

}  // namespace lockstep

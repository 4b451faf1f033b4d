#include "apps/cli/flags.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <limits>

#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {

Flags::Flags(const std::string& program, const std::string& description, const std::string& footer)
    : app_(std::make_unique<CLI::App>(description, program)) {
  constexpr std::size_t kHelpColumn = 34;
  app_->footer(footer);
  app_->get_formatter()->column_width(kHelpColumn);
  app_->set_version_flag("--version", version_line());
  app_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);  // so that scripts can override
  app_->allow_extras();
}

Flags::~Flags() = default;

void Flags::add(const std::string& name, const std::string& kind, const std::string& help,
                const std::function<void(const std::string&)>& take) {
  const auto checked = [this, name, take](const std::string& text) {
    try {
      if (text.starts_with("--")) throw InputError(fmt::format("{} needs a value, but is followed by {}", name, text));
      take(text);
    } catch (const InputError& error) {
      if (!origins_.contains(name)) throw;
      throw InputError(fmt::format("{}: {}", origins_.at(name), error.what()));
    }
    taken_.push_back({name, text});
  };
  app_->add_option_function<std::string>(name, checked, help)->type_name(kind)->group(group_);
}

void Flags::add_choice(const std::string& name, const std::vector<std::string>& words, const std::string& help,
                       const std::function<void(std::size_t)>& take) {
  add(name, fmt::to_string(fmt::join(words, "|")), help, [=](const std::string& text) {
    const auto word = std::ranges::find(words, text);
    if (word == words.end()) {
      throw InputError(fmt::format("{} must be one of {}, not \"{}\"", name, fmt::join(words, ", "), text));
    }
    take(word - words.begin());
  });
}

void Flags::path(const std::string& name, std::optional<std::filesystem::path>& target, const std::string& kind,
                 const std::string& help) {
  add(name, kind, help, [name, &target](const std::string& text) {
    if (text.empty()) throw InputError(fmt::format("{} was given an empty name", name));
    target = text;
  });
}

void Flags::paths(const std::string& name, std::optional<std::filesystem::path>& first,
                  std::vector<std::filesystem::path>& further, const std::string& help) {
  const auto take = [this, name, &first, &further](const std::string& text) {
    if (text.starts_with("--")) throw InputError(fmt::format("{} needs a value, but is followed by {}", name, text));
    if (text.empty()) throw InputError(fmt::format("{} was given an empty name", name));
    first ? further.emplace_back(text) : first.emplace(text);
    taken_.push_back({name, text});
  };
  const auto take_all = [take](const std::vector<std::string>& texts) { std::ranges::for_each(texts, take); };
  app_->add_option_function<std::vector<std::string>>(name, take_all, help)
      ->type_name("PATH")
      ->group(group_)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse();
}

void Flags::toggle(const std::string& name, std::function<void()> when_given, const std::string& help) {
  const auto take = [this, name, when_given = std::move(when_given)] {
    when_given();
    taken_.push_back({name, std::nullopt});
  };
  app_->add_flag_callback(name, take, help)->group(help.empty() ? "" : group_);
}

void Flags::repeated(const std::string& name, std::vector<std::string>& target, const std::string& kind,
                     const std::string& help) {
  add(name, kind, help, [&target](const std::string& text) { target.push_back(text); });
  app_->get_option(name)->trigger_on_parse();
}

bool Flags::parse(const World& world, const Arguments& arguments) {
  std::string answer;
  world.agree([&] { answer = parse_alone(arguments); });
  if (world.is_root()) print_now(answer);
  return answer.empty();
}

std::string Flags::parse_alone(const Arguments& arguments) {
  arguments_ = arguments;
  std::string answer;
  try {
    app_->parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    answer = app_->help();
  } catch (const CLI::CallForVersion& version) {
    answer = std::string(version.what()) + "\n";
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see --help", error.what()));
  }
  if (passed_on_ != nullptr) {
    *passed_on_ = app_->remaining();
    std::erase(*passed_on_, "--");
  } else if (answer.empty() && app_->remaining_size() > 0) {
    throw InputError(fmt::format("unknown argument {}; see --help", app_->remaining().front()));
  }
  return answer;
}

std::vector<GivenFlag> Flags::parse_stored(const Arguments& arguments) {
  stored_ = true;
  try {
    app_->set_help_flag();
    app_->set_version_flag();
    app_->parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const std::runtime_error& error) {
    if (app_->remaining_size() == 0) throw InputError(error.what());
  }
  if (app_->remaining_size() == 0) return taken_;
  throw InputError(fmt::format("\"{}\" is not a flag of a trainer", app_->remaining().front()));
}

FlagKind Flags::kind_of(const std::string& name) const {
  const CLI::Option* option = app_->get_option(name);
  if (option->get_items_expected_max() == 0) return FlagKind::toggle;
  return option->get_trigger_on_parse() ? FlagKind::repeated : FlagKind::single;
}

bool Flags::has(const std::string& name) const { return app_->get_option_no_throw(name) != nullptr; }
bool Flags::given(const std::string& name) const { return has(name) && app_->count(name) > 0; }
bool Flags::given_repeatedly(const std::string& name) const { return has(name) && app_->count(name) > 1; }

void Flags::reject(std::initializer_list<const char*> names, const std::string& why) const {
  for (const char* name : names) {
    if (given(name)) throw InputError(fmt::format("{} {}", name, why));
  }
}

Index Flags::parse_integer(const std::string& name, const std::string& text, Index least, Index most) {
  const std::optional<Index> number = parse_number<Index>(text);
  if (number && *number >= least && *number <= most) return *number;
  throw InputError(fmt::format("{} must be a whole number from {} to {}, not \"{}\"", name, least, most, text));
}

double Flags::parse_real(const std::string& name, const std::string& text, Bounds bounds) {
  // The value is also checked as a float, so that 0.999999999 does not pass for "below 1".
  const std::optional<double> number = parse_number<double>(text);
  const auto within = [&](double value) {
    return (bounds.open_below ? value > bounds.least : value >= bounds.least) &&
           (bounds.open_above ? value < bounds.most : value <= bounds.most);
  };
  if (number && within(*number) && within(static_cast<float>(*number))) return *number;
  const bool unlimited = bounds.most >= std::numeric_limits<float>::max();
  throw InputError(fmt::format(
      "{} must be a {}number {} {:g}{}, not \"{}\"", name, unlimited ? "finite " : "",
      bounds.open_below ? "above" : "of at least", bounds.least,
      unlimited ? "" : fmt::format(" and {} {:g}", bounds.open_above ? "below" : "at most", bounds.most), text));
}

}  // namespace lockstep

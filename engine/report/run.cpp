#include "engine/report/run.hpp"

#include <algorithm>

namespace lockstep::report {

std::size_t find_part(std::string_view name) {
  return std::find_if(kParts.begin(), kParts.end() - 1, [&](const PartLook& part) { return name == part.name; }) -
         kParts.begin();
}

const char* colour_of_cause(std::string_view cause) {
  const auto mentions = [&](std::string_view word) { return cause.find(word) != std::string_view::npos; };
  for (const PartLook& part : kParts) {
    if (mentions(part.name) || mentions(part.label)) return part.name;
  }
  if (mentions("link") || mentions("overlap")) return "exchange";
  if (mentions("straggler") || mentions("imbalance")) return "peer_wait";
  return "loss";
}

std::vector<Field> Run::accounts() const {
  std::vector<Field> accounts = summary["account"].items();
  const bool timed = std::ranges::any_of(accounts, [](Field account) { return account["step_ms"].amount() > 0; });
  return timed ? accounts : std::vector<Field>();
}

double Run::mean_step_ms() const {
  const std::vector<Field> all = accounts();
  double total = 0;
  for (const Field account : all) total += account["step_ms"].amount();
  return all.empty() ? kUnknown : total / static_cast<double>(all.size());
}

double Run::mean_part_ms(const PartLook& part) const {
  const std::vector<Field> all = accounts();
  double total = 0;
  for (const Field account : all) total += account["parts"][part.name].amount();
  return all.empty() ? kUnknown : total / static_cast<double>(all.size());
}

double Run::useful_ms() const {
  double ms = 0;
  for (std::size_t part = 0; part < kUsefulParts; ++part) ms += mean_part_ms(kParts.at(part));
  for (const Field finding : summary["findings"].items()) {
    if (finding["cause"].text() == "duplicated-work") ms -= std::min(finding["ms_per_step"].amount(), ms);
  }
  return ms;
}

std::set<int> Run::culprits() const {
  std::set<int> ranks;
  for (const Field finding : summary["findings"].items()) {
    const double rank = finding["rank"].number();
    if (rank >= 0 && rank < 1e9) ranks.insert(static_cast<int>(rank));
  }
  return ranks;
}

std::set<int> Run::ranks_to_show(int ranks, int most) const {
  std::set<int> shown = culprits();
  std::erase_if(shown, [&](int rank) { return rank >= ranks; });
  const int count = std::min(ranks, most);
  for (long i = 0; i < count; ++i) shown.insert(static_cast<int>(i * ranks / count));
  return shown;
}

}  // namespace lockstep::report

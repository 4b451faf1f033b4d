#include "engine/forecast/link_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "engine/data/text/lines.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/record/json_field.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

constexpr int kMostMeasuredRanks = 1 << 20;
constexpr NumberRange kMeasuredRange{1e-6, 1e15};  // of a size or a time

using LineWords = std::vector<std::string>;

LineWords split_at_spaces(std::string_view line) {
  std::istringstream text{std::string(line)};
  return {std::istream_iterator<std::string>(text), {}};
}

// Empty if `word` is not there, or is the last.
std::string word_after(const LineWords& words, std::string_view word) {
  const auto found = std::ranges::find_if(words, [&](const std::string& each) { return each == word; });
  return words.end() - found > 1 ? *(found + 1) : "";
}

// A row of nccl-tests' table, as far as the figures out of place. Those in place follow, but a log may cut in first.
struct PerfRow {
  double bytes = 0;
  bool is_allreduce = true;
  double us = 0;
  double algorithm_gb_per_s = 0;
  double bus_gb_per_s = 0;
};

std::optional<int> bytes_of_type(const std::string& type) {
  const std::map<std::string, int> sizes{{"int8", 1},  {"uint8", 1},    {"f8e4m3", 1}, {"f8e5m2", 1},
                                         {"half", 2},  {"bfloat16", 2}, {"int32", 4},  {"uint32", 4},
                                         {"float", 4}, {"int64", 8},    {"uint64", 8}, {"double", 8}};
  return sizes.contains(type) ? std::optional(sizes.at(type)) : std::nullopt;
}

// The row is found by its type, since mpirun and srun can put a tag before it. Early versions have no column of roots.
std::optional<PerfRow> parse_perf_row(const LineWords& words, bool has_roots) {
  const auto type =
      std::ranges::find_if(words, [](const std::string& word) { return bytes_of_type(word).has_value(); });
  if (type - words.begin() < 2 || words.end() - type < 5) return std::nullopt;
  const std::string& size = type[-2];
  const auto bytes = parse_number<double>(size.substr(size.rfind(':') + 1));
  const auto count = parse_number<double>(type[-1]);
  const bool no_root = type[2] == "-1";
  const auto figures = type + (has_roots || no_root ? 3 : 2);
  if (!bytes || !count || words.end() - figures < 3) return std::nullopt;
  const auto us = parse_number<double>(figures[0]);
  const auto algorithm_rate = parse_number<double>(figures[1]);
  const auto bus_rate = parse_number<double>(figures[2]);
  if (!us || !algorithm_rate || !bus_rate) return std::nullopt;
  // A reduce-scatter counts only a rank's part of the elements.
  const bool whole = *bytes < 2 * *count * *bytes_of_type(*type);
  return PerfRow{*bytes, type[1] != "none" && whole && (no_root || !has_roots), *us, *algorithm_rate, *bus_rate};
}

// Collects the rows of one or more runs of all_reduce_perf, among whatever else the job logged.
class PerfReader {
 public:
  explicit PerfReader(TextLines& lines) : lines_(lines) {}

  void read(std::string_view line) {
    const LineWords words = split_at_spaces(line);
    if (line.find("Using devices") != std::string_view::npos) listed_ranks_ = 0;
    if (line.find("Out of bounds values") != std::string_view::npos && words.back() == "FAILED")
      lines_.fail("the sums were wrong, so this link cannot train; `lockstep doctor` looks for the cause");
    if (!word_after(words, "size").empty() && !word_after(words, "algbw").empty())
      has_roots_ = word_after(words, "root") == "time";
    if (const auto rank = parse_number<int>(word_after(words, "Rank")); rank && !word_after(words, "Pid").empty()) {
      listed_ranks_ = std::max(listed_ranks_, std::min(*rank, kMostMeasuredRanks) + 1);
      hosts_.insert(word_after(words, "on"));
    }
    if (const std::optional<PerfRow> row = parse_perf_row(words, has_roots_); row && row->bytes != 0) add(*row);
  }

  Link link() {
    if (us_by_size_.empty()) {
      reject(other_collective_ ? "has the times of another collective; run all_reduce_perf"
                               : "has no times of an allreduce; it should be the output of all_reduce_perf, or of "
                                 "`lockstep doctor` under mpirun");
    }
    if (largest_.bytes < kMebibyte)
      reject("has only sizes under 1 MiB, which do not show the link's rate; run all_reduce_perf -b 8 -e 256M -f 2");
    LinkCurve curve{.ranks = ranks()};
    for (auto& [bytes, times] : us_by_size_) {
      std::ranges::sort(times);
      curve.points.push_back({bytes, (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2e3});
    }
    Link link = link_through(std::move(curve));
    link.between_nodes = hosts_.size() > 1;
    return link;
  }

 private:
  [[noreturn]] void reject(const std::string& fault) const {
    throw InputError(fmt::format("{} {}", lines_.path().string(), fault));
  }

  void add(const PerfRow& row) {
    constexpr double kLeastPrintedRate = 0.05;
    other_collective_ |= !row.is_allreduce;
    if (!row.is_allreduce) return;
    for (const double figure : {row.bytes, row.us}) {
      if (!(figure >= kMeasuredRange.least && figure <= kMeasuredRange.most))
        lines_.fail(fmt::format("{:g} cannot be the size or the time of an allreduce", figure));
    }
    if (row.algorithm_gb_per_s >= kLeastPrintedRate &&
        std::abs(std::log2(row.bytes / row.us / 1e3 / row.algorithm_gb_per_s)) > 1) {
      lines_.fail(
          fmt::format("{:.0f} bytes in {:g} us are not the {:g} GB/s that the row gives; the time must be in us",
                      row.bytes, row.us, row.algorithm_gb_per_s));
    }
    if (!us_by_size_.empty() && listed_ranks_ != ranks_of_rows_)
      lines_.fail("this run has another number of ranks than the one before it; keep one of them in the file");
    ranks_of_rows_ = listed_ranks_;
    us_by_size_[row.bytes].push_back(row.us);
    if (row.bytes > largest_.bytes) largest_ = row;
  }

  // Without the list of devices, the bus bandwidth tells: it is 2(N - 1) / N times the other.
  int ranks() const {
    constexpr double kRounding = 0.01;  // of the two rates together
    if (ranks_of_rows_ == 1 || (ranks_of_rows_ == 0 && largest_.bus_gb_per_s == 0 && largest_.algorithm_gb_per_s > 0))
      reject("was measured on one rank, so nothing crossed a link; give all_reduce_perf -g 2, or build it with MPI=1");
    if (ranks_of_rows_ > 0) return ranks_of_rows_;
    const auto ranks_at = [&](double bus_gb_per_s) {
      return std::round(2 / (2 - bus_gb_per_s / largest_.algorithm_gb_per_s));
    };
    const double least = ranks_at(largest_.bus_gb_per_s - kRounding);
    if (least >= 2 && least <= kMostMeasuredRanks && least == ranks_at(largest_.bus_gb_per_s + kRounding))
      return static_cast<int>(least);
    reject("does not say how many ranks there were; keep the lines under \"Using devices\"");
  }

  TextLines& lines_;
  int listed_ranks_ = 0;
  int ranks_of_rows_ = 0;
  bool has_roots_ = false;
  bool other_collective_ = false;
  std::set<std::string> hosts_;
  std::map<double, std::vector<double>> us_by_size_;
  PerfRow largest_;
};

Link link_in_doctors_json(const JsonField& json) {
  std::vector<std::string> hosts;
  json.required("ranks", hosts, [](const JsonField& rank, std::string& host) { rank.optional("host", host); });
  if (hosts.size() < 2) json["ranks"].reject("has only one; run the doctor under mpirun");
  const JsonField allreduce = json["allreduce"];
  std::vector<LinkCurve::Point> points;
  allreduce.optional("curve", points, [](const JsonField& item, LinkCurve::Point& point) {
    item.required("bytes", point.bytes, kMeasuredRange);
    item.required("ms", point.ms, kMeasuredRange);
  });
  if (points.empty()) {  // the first version of the doctor kept only the two ends
    points = {{.bytes = 1}, {}};
    allreduce.required("bytes", points[1].bytes, NumberRange{2, kMeasuredRange.most});
    allreduce.required("bytes_ms", points[1].ms, kMeasuredRange);
    allreduce.required("few_bytes_us", points[0].ms, kMeasuredRange);
    points[0].ms /= 1e3;
  }
  if (std::ranges::adjacent_find(points, std::greater_equal{}, &LinkCurve::Point::bytes) != points.end())
    allreduce["curve"].reject("is not by rising size");
  Link link = link_through({static_cast<int>(hosts.size()), points});
  link.between_nodes = std::set(hosts.begin(), hosts.end()).size() > 1;
  return link;
}

// The document begins with `first_line`. mpirun may have printed warnings before it.
Link read_doctors_json(TextLines& lines, std::string_view first_line) {
  std::stringstream text;
  text << first_line << '\n';
  while (const std::optional<std::string_view> line = lines.next()) text << *line << '\n';
  const auto damaged = [&](const std::exception& error) {
    return InputError(fmt::format("{} gives no link, as it is not the doctor's JSON from several ranks: {:.200}",
                                  lines.path().string(), error.what()));
  };
  try {
    Json report = Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      check_nesting(depth);
      return true;
    });
    return link_in_doctors_json({&report, JsonField::Direction::read});
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const DamagedField& error) {
    throw damaged(error);
  }
}

// The doctor's text has only the rate and the latency that it fitted.
std::optional<Link> link_in_doctors_text(std::string_view line) {
  if (line.find("to rehearse it") == std::string_view::npos) return std::nullopt;
  for (const std::string& word : split_at_spaces(line)) {
    if (std::optional<Link> link = find_link(word)) return link;
  }
  return std::nullopt;
}

Link read_link_file(const std::filesystem::path& path) {
  TextLines lines(path);
  PerfReader perf(lines);
  while (const std::optional<std::string_view> line = lines.next()) {
    if (trimmed(*line) == "{" || trimmed(*line).starts_with("{\"")) return read_doctors_json(lines, *line);
    if (std::optional<Link> link = link_in_doctors_text(*line)) return *link;
    perf.read(*line);
  }
  return perf.link();
}

}  // namespace

Link load_link(const std::string& spec) {
  namespace fs = std::filesystem;
  std::error_code absent;
  if (find_link(spec) || !fs::exists(spec, absent)) return parse_link(spec);
  // Each rehearsal of a sweep reads the file again, which a pipe would not allow.
  if (!fs::is_regular_file(spec, absent))
    throw InputError(fmt::format("the link {} is a folder, device, pipe or socket; save the output to a file", spec));
  if (fs::is_empty(spec, absent)) throw InputError(fmt::format("{} is empty, so it gives no link", spec));
  Link link = read_link_file(spec);
  link.name = spec;
  return link;
}

}  // namespace lockstep

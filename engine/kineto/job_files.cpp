#include "engine/kineto/job_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/io/plural.hpp"
#include "engine/kineto/limits.hpp"

namespace lockstep::kineto {
namespace {

namespace fs = std::filesystem;

std::set<double> allreduce_sizes(const RankSteps& rank) {
  std::set<double> sizes;
  for (const Collective& each : rank.collectives) {
    const bool of_all = each.group.size == 0 || each.group.size == rank.job.world_size;
    if (each.is_allreduce && each.bytes > 0 && of_all) sizes.insert(each.bytes);
  }
  return sizes;
}

// The ranks' clocks say nothing of this, as they need not agree. Empty if nothing differs.
std::string difference_between(const RankSteps& one, const RankSteps& other) {
  if (!one.rank || !other.rank) return "one of them is of a single process";
  if (one.job.world_size != other.job.world_size)
    return fmt::format("they have {} and {} ranks", one.job.world_size, other.job.world_size);
  if (one.job.backend != other.job.backend)
    return fmt::format("they use {} and {}", one.job.backend, other.job.backend);
  if (one.on_gpu != other.on_gpu) return "only one of them used a GPU";
  const std::set<double> sizes = allreduce_sizes(one);
  const std::set<double> others = allreduce_sizes(other);
  // Jobs may well have a small one in common, such as the loss.
  if (!sizes.empty() && !others.empty() && !sizes.contains(*others.rbegin()) && !others.contains(*sizes.rbegin()))
    return "their allreduces have different sizes";
  return "";
}

[[noreturn]] void reject_pair(const RankSteps& one, const RankSteps& other, const std::string& why) {
  throw InputError(fmt::format("{} and {} are traces of different jobs: {}. Give each job a folder of its own",
                               one.path.string(), other.path.string(), why));
}

// A schedule that repeats writes a file for each of its cycles.
std::size_t drop_earlier_cycles(std::vector<RankSteps>& ranks) {
  std::vector<RankSteps> latest;
  for (RankSteps& each : ranks) {
    if (!latest.empty() && latest.back().rank == each.rank) {
      const RankSteps& earlier = latest.back();
      if (earlier.process != each.process || earlier.steps.back().number >= each.steps.front().number)
        reject_pair(earlier, each,
                    each.rank ? fmt::format("both are of rank {}", *each.rank) : "each is of a single process");
      latest.pop_back();
    }
    latest.push_back(std::move(each));
  }
  const std::size_t dropped = ranks.size() - latest.size();
  ranks = std::move(latest);
  return dropped;
}

// A folder may also hold a job's settings and results, but must hold a trace.
void read_folder(const fs::path& folder, JobFiles& job) {
  const std::vector<fs::path> files = json_files_in(folder);
  if (files.empty()) throw InputError(fmt::format("{} has no .json or .json.gz file", folder.string()));
  std::size_t foreign = 0;
  for (const fs::path& file : files) {
    try {
      job.ranks.push_back(steps_of(read_trace(file)));
    } catch (const NotATrace&) {
      if (++foreign == files.size()) throw;
    }
  }
  if (foreign > 0)
    job.left_out.push_back(
        fmt::format("Left out: {} in the folder that no profiler wrote.", counted(foreign, "JSON file")));
}

}  // namespace

std::vector<fs::path> json_files_in(const fs::path& folder) try {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && (name.ends_with(".json") || name.ends_with(".json.gz")) && entry.is_regular_file())
      files.push_back(entry.path());
    if (files.size() > kMostFiles)
      throw InputError(fmt::format("{} has over {} JSON files; name some of them", folder.string(), kMostFiles));
  }
  std::ranges::sort(files);
  return files;
} catch (const fs::filesystem_error& error) {
  throw InputError(fmt::format("cannot read {}: {}", folder.string(), error.code().message()));
}

JobFiles read_job_files(const std::vector<fs::path>& paths) {
  if (paths.size() > kMostFiles) throw InputError(fmt::format("over {} traces were given", kMostFiles));
  JobFiles job;
  for (const fs::path& path : paths) {
    std::error_code unreadable;
    fs::is_directory(path, unreadable) ? read_folder(path, job) : job.ranks.push_back(steps_of(read_trace(path)));
  }
  require(!job.ranks.empty(), "a job has a trace");
  std::ranges::stable_sort(job.ranks, {},
                           [](const RankSteps& each) { return std::pair(each.rank, each.steps.front().number); });
  for (const RankSteps& each : job.ranks) {
    const RankSteps& first = job.ranks.front();
    if (!first.rank && !each.rank) continue;
    if (const std::string why = difference_between(first, each); !why.empty()) reject_pair(first, each, why);
  }
  if (const std::size_t cycles = drop_earlier_cycles(job.ranks); cycles > 0)
    job.left_out.push_back(fmt::format("Left out: {} from earlier cycles of the profiler.", counted(cycles, "file")));
  return job;
}

}  // namespace lockstep::kineto

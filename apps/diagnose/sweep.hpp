// One job, run at several rank counts and batch sizes. `lockstep scale` and `lockstep forecast` are built on it.
#pragma once

#include <deque>

#include "apps/cli/flags.hpp"
#include "apps/diagnose/launch.hpp"

namespace lockstep::diagnose {

struct SweepOptions {
  Arguments job;  // a trainer or a run's folder, if the first is no flag, and then the trainer's flags
  std::optional<Index> steps;
  std::optional<std::filesystem::path> out;
  bool json = false;
};

void add_sweep_flags(Flags& flags, SweepOptions& options);
// Takes numbers with commas between them, and sorts them.
void add_list_flag(Flags& flags, const std::string& name, std::vector<int>& target, int least, int most,
                   const std::string& help);

// The run's batch, or all of its data if that is clearly less. An epoch's short last batch does not count as that.
int filled_batch(const StoredRun& run);

class Sweep {
 public:
  // Runs the job on one rank.
  Sweep(const SweepOptions& options, const std::string& command);

  // Without a batch, the job's own. With a link, a rehearsal. No run is done twice.
  const StoredRun& run(int ranks, std::optional<int> batch = {}, const std::optional<std::string>& link = {});

  // How many ranks can each have a GPU, or on the CPU their threads' cores.
  int devices() const;
  // The last value that the job gives to this flag.
  std::optional<std::string> flag(const std::string& name) const;
  // The run whose flags the job took.
  const std::optional<StoredRun>& origin() const { return origin_; }
  const Launch& job() const { return job_; }
  const std::filesystem::path& folder() const { return folder_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void choose_job(const Arguments& words);
  void hold_lengths_fixed();
  void choose_steps();
  StoredRun measure(int ranks, std::optional<int> batch, const std::optional<std::string>& link,
                    const std::string& name) const;

  std::optional<StoredRun> origin_;
  Launch job_;
  std::optional<Index> steps_;
  bool quiet_;
  std::filesystem::path folder_;
  std::deque<StoredRun> runs_;  // the first is on one rank, at the job's own batch
  std::vector<std::string> notes_;
};

}  // namespace lockstep::diagnose

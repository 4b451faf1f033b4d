// One job, run at several rank counts and batch sizes. `lockstep scale` and `lockstep forecast` are built on it.
#pragma once

#include <deque>
#include <map>

#include "apps/cli/flags.hpp"
#include "apps/diagnose/launch.hpp"
#include "engine/forecast/scaling.hpp"
#include "engine/report/page.hpp"

namespace lockstep::diagnose {

inline constexpr int kMostSweptRanks = 65536;

struct SweepOptions {
  Arguments job;  // a trainer or a run's folder, unless the first word is a flag, and then the trainer's flags
  std::optional<Index> steps;
  std::optional<std::filesystem::path> out;
  bool json = false;
};

void add_sweep_flags(Flags& flags, SweepOptions& options);
// Takes numbers with commas between them, and sorts them.
void add_list_flag(Flags& flags, const std::string& name, std::vector<int>& target, int least, int most,
                   const std::string& help);

// Adds the line of ideal scaling.
Chart speedup_chart(const std::string& title, std::vector<ChartSeries> lines);

Launch rehearsal_of(Launch launch, int ranks, const Link& link);
// Writes the page and the JSON to the folder. Prints the text, or without one the JSON.
void publish_in(const std::filesystem::path& folder, const std::string& command, ReportPage page, Json json,
                const std::optional<std::string>& text);

class Sweep final : public ScalableJob {
 public:
  // Runs the job on one rank.
  Sweep(const SweepOptions& options, const std::string& command);

  // No run is done twice.
  const RunRecord& run(int ranks, int batch, const std::optional<Link>& link) override;
  const RunRecord& rehearse_powersgd(int batch) override;
  // The run on one rank, at the job's own batch.
  const RunRecord& alone() const { return runs_.front(); }
  // Writes the page and the JSON to the sweep's folder, and prints the JSON or the text.
  void publish(ReportPage page, Json json, const std::string& text) const;

  // How many ranks can each have a GPU, or on the CPU their threads' cores.
  int devices() const;
  // The last value that the job gives to this flag.
  std::optional<std::string> flag(const std::string& name) const;
  // The run whose flags the job took.
  const std::optional<RunRecord>& origin() const { return origin_; }
  const Launch& job() const { return job_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void choose_job(const Arguments& words);
  void hold_lengths_fixed();
  void choose_steps();
  RunRecord measure(Launch launch, const std::string& name) const;
  const RunRecord& measure_once(Launch launch, int batch, std::string name);

  std::string command_;
  std::optional<RunRecord> origin_;
  Launch job_;
  std::optional<Index> steps_;
  bool quiet_;
  std::filesystem::path folder_;
  std::deque<RunRecord> runs_;
  std::map<std::string, const RunRecord*> by_command_;
  std::vector<std::string> notes_;
};

}  // namespace lockstep::diagnose

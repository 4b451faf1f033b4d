// Which rows of a set make up each sample. Nothing is copied, so a window costs no memory.
#pragma once

#include <memory>

#include "engine/data/read/sequence_set.hpp"

namespace lockstep {

// Some or all of a set's sequences, or parts of them.
struct Selection {
  struct Part {
    const RowRange* whole = nullptr;
    RowRange rows;
  };

  std::shared_ptr<const SequenceSet> set;
  std::vector<Part> parts;
  std::shared_ptr<const std::vector<Index>> gaps;  // sorted rows that do not follow on from the row before; may be null
  std::string side;                                // for messages about a part of the data, as in " before the split"

  std::span<const Index> gaps_in(const RowRange& rows) const;
  static Selection all_of(std::shared_ptr<const SequenceSet> set);
};

// Of these rows of a set's targets, the values that are not missing.
Index count_known_targets(const Rows& targets, Index first, Index rows);

// Which targets a sample must have. One that lacks them is left out.
enum class WindowTargets {
  none,
  last,  // every value of a window's last step
  all,
  // For a loss that skips what is missing.
  some_of_last,
  some,  // of its steps or, if there is one, of its horizon
};

struct LeftOut {
  Index spanning_gaps = 0;
  std::string first_gap;  // names the row after it
  Index without_targets = 0;
};

class SampleList {
 public:
  // A sample is a part or, with a `window`, each run of that many rows in a part that has `horizon` more after it, with
  // no gap among them all. If there is none, it is an InputError.
  SampleList(const Selection& selection, int window, WindowTargets needed, int horizon = 0);

  const SequenceSet& set() const { return *set_; }
  const std::shared_ptr<const SequenceSet>& shared_set() const { return set_; }
  Index size() const { return size_; }
  int window() const { return window_; }
  int horizon() const { return horizon_; }
  int longest() const { return longest_; }
  double mean_length() const;
  const LeftOut& left_out() const { return left_out_; }

  RowRange operator[](Index sample) const;
  // The rows of the set's targets that a sample is trained on.
  RowRange target_rows(const RowRange& sample, bool per_step) const {
    if (horizon_ > 0) return {sample.sequence, sample.last() + 1, horizon_};
    return per_step && set_->targets_by_step ? sample : RowRange{sample.sequence, set_->target_row(sample), 1};
  }
  const RowRange& sequence_of(Index sample) const { return *run_of(sample).part.whole; }
  SampleOrigin origin_of(Index sample) const;

  // Calls visit(rows) for each run of samples: one sample, or the rows in which consecutive windows end.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    const Index before = std::max(window_ - 1, 0);
    for (const Run& run : runs_)
      visit(RowRange{run.part.rows.sequence, run.part.rows.first + before, run.part.rows.length - before});
  }

 private:
  struct Run {
    Selection::Part part;
    Index first_sample = 0;
  };

  void add_whole(const Selection::Part& part, WindowTargets needed);
  void add_windows(const Selection::Part& part, std::span<const Index> gaps, WindowTargets needed);
  void add_with_targets(const RowRange& whole, const RowRange& ends, WindowTargets needed);
  [[noreturn]] void fail_empty(const Selection& selection, Index longest_part) const;
  const Run& run_of(Index sample) const;

  std::shared_ptr<const SequenceSet> set_;
  int window_;
  int horizon_;
  std::vector<Run> runs_;
  Index size_ = 0;
  int longest_ = 0;
  LeftOut left_out_;
};

}  // namespace lockstep

// Which rows of a set make up each sample. Nothing is copied, so a window costs no memory.
#pragma once

#include <memory>

#include "engine/data/read/sequence_set.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {

// Some or all of a set's sequences, or parts of them.
struct Selection {
  struct Part {
    const RowRange* whole = nullptr;
    RowRange rows;
  };

  std::shared_ptr<const SequenceSet> set;
  std::vector<Part> parts;

  static Selection all_of(std::shared_ptr<const SequenceSet> set);
};

// Moves about `fraction` of the sequences out of `selection`, and returns them. They are chosen by a hash of their ids,
// so the order of the file does not matter. A single sequence gives its end instead, or random rows if `window` is 1.
Selection hold_out(Selection& selection, double fraction, int window, RandomKey key);

// Which steps of a window must have a target. A window that lacks one is left out.
enum class WindowTargets { none, last, all };

class SampleList {
 public:
  // A sample is a part or, with a `window`, each run of that many rows in a part. If there is none, it is an
  // InputError.
  SampleList(const Selection& selection, int window, WindowTargets needed);

  const SequenceSet& set() const { return *set_; }
  const std::shared_ptr<const SequenceSet>& shared_set() const { return set_; }
  Index size() const { return size_; }
  int window() const { return window_; }
  int longest() const { return longest_; }
  Index too_short() const { return too_short_; }  // sequences shorter than the window

  RowRange operator[](Index sample) const;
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

  void add(const Selection::Part& part);
  void add_windows_with_targets(const Selection::Part& part, WindowTargets needed);
  const Run& run_of(Index sample) const;

  std::shared_ptr<const SequenceSet> set_;
  int window_;
  std::vector<Run> runs_;
  Index size_ = 0;
  int longest_ = 0;
  Index too_short_ = 0;
};

}  // namespace lockstep

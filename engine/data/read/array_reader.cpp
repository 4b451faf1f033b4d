// Checks and repairs the sequences of .npy arrays. docs/data.md lists the shapes that are read.
#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/read/array_layout.hpp"
#include "engine/data/read/class_names.hpp"

namespace lockstep {
namespace {

class ArrayReader {
 public:
  ArrayReader(ArrayLayout layout, const ReadOptions& options)
      : options_(options), file_{.set = std::move(layout.set), .details = {layout.description}}, set_(file_.set) {
    if (set_.targets.mapped) targets_path_ = set_.targets.mapped->path().string();
  }

  DataFile read() && {
    if (!options_.arrays.lengths) {
      for (RowRange& sequence : set_.sequences) trim_padding(sequence);
    }
    if (set_.task == Task::classify) number_labels();
    for (RowRange& sequence : set_.sequences) check(sequence);
    file_.skipped =
        static_cast<Index>(std::erase_if(set_.sequences, [](const RowRange& each) { return each.length == 0; }));
    if (set_.sequences.empty())
      throw InputError(fmt::format("{}: {} leaves no sequence", set_.path.string(), setting::kMissing));
    if (set_.targets_by_step) file_.target_change = fmt::format("{}: there is a target for each step", targets_path_);
    return std::move(file_);
  }

 private:
  void trim_padding(RowRange& sequence) {
    for (Index piece = 1; sequence.length > 0; piece = std::min<Index>(2 * piece, 64)) {
      const Index rows = std::min(piece, sequence.length);
      const Index kept =
          length_without_padding(set_.inputs.read(sequence.last() + 1 - rows, rows, scratch_), set_.inputs.cols);
      sequence.length -= rows - kept;
      if (kept > 0) return;
    }
  }

  // Only the labels of valid steps are read, because padding is often -1 or -100, which is no class.
  void number_labels() {
    const NpyArray array = *std::exchange(set_.targets.mapped, std::nullopt);
    std::fill_n(set_.targets.held.grow(array.size()), array.size(), kMissing);
    Dictionary labels;
    for (const RowRange& sequence : set_.sequences) {
      const Index first = set_.targets_by_step ? sequence.first : sequence.sequence;
      for (Index at = first; at < first + (set_.targets_by_step ? sequence.length : 1); ++at) {
        const bool is_text = array.kind() == NpyArray::Kind::text;
        if (is_text ? array.text(at).empty() : !std::isfinite(array.number(at))) continue;
        const bool repeats = !is_text && at > first && array.number(at) == array.number(at - 1);
        set_.targets.held[at] =
            repeats ? set_.targets.held[at - 1] : static_cast<float>(labels.number_of(array.text(at)));
        if (labels.texts().size() <= kMostColumns) continue;
        throw InputError(fmt::format("{}: it is over the limit of {} classes; is it the right {}?", targets_path_,
                                     kMostColumns, setting::kTask));
      }
    }
    if (const auto note = number_classes(set_, labels.texts(), options_.exact_labels)) file_.notes.push_back(*note);
  }

  std::optional<Gap> gap_in(const Rows& rows, Index first, Index count) {
    std::optional<Gap> gap;
    rows.for_each_piece(first, count, scratch_, [&](Index row, std::span<const float> values) {
      if (gap) return;
      gap = first_gap(values, rows.cols);
      if (gap) gap->step += row - first;
    });
    return gap;
  }

  void check(RowRange& sequence) {
    const auto reject = [&](const std::string& path, const std::string& problem, const std::string& remedy) {
      if (options_.missing != MissingPolicy::error) return;
      throw InputError(fmt::format("{}: sequence {} (index {}) {}; {}", path, sequence.sequence + 1, sequence.sequence,
                                   problem, remedy));
    };
    if (sequence.length == 0)
      return reject(set_.path.string(), "has no time step", missing_remedy("remove it", "drop"));
    const std::optional<Gap> gap = gap_in(set_.inputs, sequence.first, sequence.length);
    if (gap) {
      reject(set_.path.string(),
             fmt::format("has no finite value in channel {} at step {}", gap->channel + 1, gap->step + 1),
             missing_remedy());
    }
    std::optional<Gap> target_gap;
    if (options_.targets == TargetUse::required) {
      target_gap = set_.targets_by_step ? gap_in(set_.targets, sequence.first, sequence.length)
                                        : gap_in(set_.targets, sequence.sequence, 1);
    }
    if (target_gap) {
      reject(targets_path_,
             set_.targets_by_step ? fmt::format("has no target at step {}", target_gap->step + 1) : "has no target",
             missing_remedy("fill it in", "drop"));
    }
    if (target_gap && !set_.targets_by_step) {
      sequence.length = 0;
    } else if (gap || (target_gap && options_.needs_every_step_target())) {
      repair_a_copy(sequence);
    }
  }

  void repair_a_copy(RowRange& sequence) {
    const auto hold = [&](Rows& rows) {
      const std::span<const float> values = rows.read(sequence.first, sequence.length, scratch_);
      rows.held.append(std::vector(values.begin(), values.end()));  // they may be held rows, which growing moves
    };
    const Index first = set_.inputs.count();
    hold(set_.inputs);
    if (set_.targets_by_step) hold(set_.targets);
    set_.add_places(sequence.length);
    sequence.first = first;
    repair_gaps(set_, sequence, options_.missing, set_.targets_by_step && options_.needs_every_step_target());
    file_.repaired += sequence.length > 0 ? 1 : 0;
  }

  const ReadOptions& options_;
  DataFile file_;
  SequenceSet& set_;
  std::string targets_path_;
  std::vector<float> scratch_;
};

}  // namespace

DataFile read_arrays(const std::filesystem::path& path, const ReadOptions& options) {
  return ArrayReader(lay_out_arrays(path, options), options).read();
}

}  // namespace lockstep

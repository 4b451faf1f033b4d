#include "engine/data/feed/row_runs.hpp"

#include <algorithm>

#include "kernels/runtime/parallel.hpp"

namespace lockstep {
namespace {

// Writes only the rows of `to` from `begin` up to `end`.
void write_part(const TableRows& rows, std::span<const RowRun> runs, Matrix to, Index begin, Index end) {
  Index at = 0;
  for (const RowRun& run : runs) {
    const Index first = std::max(begin, at);
    const Index count = std::min(end, at + run.count) - first;
    if (count > 0) rows.write(run.first + first - at, to.row_range(first, count));
    at += run.count;
  }
}

}  // namespace

NeededRows find_needed_rows(std::span<Index> first_rows, const int* lengths) {
  std::vector<std::pair<Index, std::size_t>> in_order(first_rows.size());
  for (std::size_t sample = 0; sample < first_rows.size(); ++sample) in_order[sample] = {first_rows[sample], sample};
  std::ranges::sort(in_order);

  NeededRows needed;
  for (const auto& [first, sample] : in_order) {
    if (needed.runs.empty() || first > needed.runs.back().first + needed.runs.back().count)
      needed.runs.push_back({first, 0});
    RowRun& run = needed.runs.back();
    const Index before_run = needed.count - run.count;
    first_rows[sample] = before_run + first - run.first;
    run.count = std::max(run.count, first - run.first + (lengths != nullptr ? lengths[sample] : 1));
    needed.count = before_run + run.count;
  }
  return needed;
}

void write_runs(const TableRows& rows, std::span<const RowRun> runs, Matrix to) {
  constexpr Index kValuesAPart = 1 << 20;  // fewer take no longer than starting a thread
  const Index parts = to.size() / kValuesAPart;
  if (parts < 2) return write_part(rows, runs, to, 0, to.rows);
  for_each_in_parallel(
      parts, [&](Index part) { write_part(rows, runs, to, to.rows * part / parts, to.rows * (part + 1) / parts); });
}

}  // namespace lockstep

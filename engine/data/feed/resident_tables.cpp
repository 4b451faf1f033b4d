#include "engine/data/feed/resident_tables.hpp"

#include <algorithm>
#include <array>

#include "engine/data/feed/row_runs.hpp"

namespace lockstep {

std::optional<DeviceTable> ResidentTables::find_or_upload(const SampleSource& source, DType input_type, Index steps,
                                                          StepMemory known) {
  constexpr std::size_t kQuickUpload = 64 * kMebibyte;
  constexpr Index kPartOfAnEpoch = 4;  // a run that reads less than a quarter of a large table streams it
  const SampleTable& table = *source.table();
  const DataShape shape = source.shape();
  held_.remove_if([](const Held& held) { return held.rows.expired(); });

  // An autoencoder's inputs in fp32 are its targets too.
  const bool has_own_targets = table.targets && (table.targets != table.inputs || input_type != shape.target_type());
  const bool lacks_inputs = find(table.inputs, input_type) == nullptr;
  const bool lacks_targets = has_own_targets && find(table.targets, shape.target_type()) == nullptr;
  std::size_t bytes = 0;
  if (lacks_inputs) bytes += table.inputs->count() * shape.inputs * size_of(input_type);
  if (lacks_targets) bytes += table.targets->count() * shape.target_cols() * size_of(shape.target_type());
  if (bytes > kQuickUpload && steps < source.steps_per_epoch() / kPartOfAnEpoch) return std::nullopt;
  if (bytes > 0 && bytes > room(known)) return std::nullopt;

  try {
    std::list<Held> uploaded;
    if (lacks_inputs) uploaded.push_back({table.inputs, upload(*table.inputs, input_type, shape.inputs)});
    if (lacks_targets)
      uploaded.push_back({table.targets, upload(*table.targets, shape.target_type(), shape.target_cols())});
    held_.splice(held_.end(), uploaded);
  } catch (const OutOfMemory&) {
    return std::nullopt;  // more was allowed than there is, or another program was quicker
  }
  return DeviceTable{find(table.inputs, input_type)->values,
                     table.targets ? ConstMatrix(find(table.targets, shape.target_type())->values) : ConstMatrix()};
}

const ResidentTables::Held* ResidentTables::find(const std::shared_ptr<const TableRows>& rows, DType dtype) const {
  const auto found = std::ranges::find_if(
      held_, [&](const Held& held) { return held.rows.lock() == rows && held.values.view().dtype == dtype; });
  return found != held_.end() ? &*found : nullptr;
}

// A table must not take what the steps will need. Until one has run, only a small part is safe. After that, as much
// again as it took is left for longer batches.
std::size_t ResidentTables::room(StepMemory known) const {
  const auto less = [](std::size_t bytes, std::size_t taken) { return bytes - std::min(bytes, taken); };
  std::size_t held_bytes = 0;
  for (const Held& held : held_) held_bytes += held.values.view().bytes();
  if (options_.most_bytes) return less(*options_.most_bytes, held_bytes);
  if (known == StepMemory::unknown) return options_.spare_bytes() / 64;
  return less(options_.spare_bytes(), less(memory_.statistics().reserved_bytes, held_bytes)) / 4 * 3;
}

Tensor ResidentTables::upload(const TableRows& rows, DType dtype, Index cols) const {
  constexpr Index kValuesAtOnce = 1 << 23;
  Tensor values(memory_, stream_, dtype, rows.count(), cols);
  const Index most_rows = std::min(ceil_div(kValuesAtOnce, cols), rows.count());
  std::vector<std::byte> staged(most_rows * cols * size_of(dtype));
  for (Index first = 0; first < rows.count(); first += most_rows) {
    const Matrix piece{staged.data(), dtype, std::min(most_rows, rows.count() - first), cols};
    write_runs(rows, std::array{RowRun{first, piece.rows}}, piece);
    stream_.copy(values.view().row_range(first, piece.rows).data, piece.data, piece.bytes());
    stream_.synchronize();
  }
  return values;
}

}  // namespace lockstep

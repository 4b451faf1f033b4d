#include "kernels/cases/workbench.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/runtime/host_floats.hpp"

namespace lockstep::cases {
namespace {

constexpr std::size_t kGuardBytes = 256;
constexpr std::byte kPoison{
    0xff};  // a NaN in every floating-point type, so a stray read shows as well as a stray write

std::vector<std::byte> encode(const Reals& values, DType dtype) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  const Matrix view{bytes.data(), dtype, 1, values.size()};
  for (Index i = 0; i < values.size(); ++i) {
    const auto value = static_cast<float>(values(i));
    if (dtype == DType::f32) *view.at<float>(0, i) = value;
    if (dtype == DType::bf16) *view.at<BFloat16>(0, i) = BFloat16::from(value);
    if (dtype == DType::f16) *view.at<Float16>(0, i) = Float16::from(value);
    if (dtype == DType::i32) *view.at<int>(0, i) = static_cast<int>(std::floor(value));
  }
  return bytes;
}

Reals decode(ConstMatrix view) {
  Reals values(view.rows, view.cols);
  for (Index i = 0; i < values.size(); ++i) {
    if (view.dtype == DType::f32) values(i) = *view.at<float>(0, i);
    if (view.dtype == DType::bf16) values(i) = view.at<BFloat16>(0, i)->to_float();
    if (view.dtype == DType::f16) values(i) = view.at<Float16>(0, i)->to_float();
    if (view.dtype == DType::i32) values(i) = *view.at<int>(0, i);
  }
  return values;
}

}  // namespace

Workbench::Workbench(const CaseSpec& spec, Device& device, Stream& stream)
    : spec_(spec), device_(device), stream_(stream), packing_(samples_of(spec.sizes)) {
  std::vector<std::byte> index(packing_.bytes());
  packing_.write(index.data());
  layout_ = packing_.layout(constant(index));
}

Matrix Workbench::input(const std::string& name, DType dtype, Index rows, Index cols, double low, double high) {
  return place(inputs_[name] = draw(name, dtype, rows, cols, low, high), dtype);
}

Matrix Workbench::result(const std::string& name, DType dtype, Index rows, Index cols, bool accumulates) {
  return results_[name] = accumulates ? place(offsets_[name] = draw(name, dtype, rows, cols, -0.01, 0.01), dtype)
                                      : Matrix{add_region(rows * cols * size_of(dtype)), dtype, rows, cols};
}

Matrix Workbench::updated(const std::string& name, Index cols, double low, double high) {
  return results_[name] = input(name, DType::f32, 1, cols, low, high);
}

std::span<std::byte> Workbench::scratch(std::size_t bytes) { return {add_region(bytes), bytes}; }

double Workbench::tolerance_of(const std::string& result) const {
  return tolerance + rounding_of(results_.at(result).dtype);
}

void Workbench::reset() {
  for (const Region& region : regions_) {
    std::vector<std::byte> image(region.bytes + 2 * kGuardBytes, kPoison);
    std::ranges::copy(region.start, image.begin() + kGuardBytes);
    stream_.copy(region.memory.get(), image.data(), image.size());
    stream_.synchronize();
  }
}

Values Workbench::download() {
  for (const Region& region : regions_) {
    for (const std::size_t guard : {std::size_t{0}, kGuardBytes + region.bytes}) {
      if (read(region.memory.get() + guard, kGuardBytes) != std::vector(kGuardBytes, kPoison)) {
        throw std::runtime_error("an operation wrote outside its tensors");
      }
    }
  }
  Values values;
  for (const auto& [name, view] : results_) {
    values[name] = decode({read(view.data, view.bytes()).data(), view.dtype, view.rows, view.cols});
    if (offsets_.contains(name)) values[name] -= offsets_.at(name);
  }
  return values;
}

std::byte* Workbench::add_region(std::size_t bytes, std::span<const std::byte> start) {
  OwnedMemory memory(device_.memory().allocate(bytes + 2 * kGuardBytes), {&device_.memory()});
  if (!memory) throw InputError("this case does not fit the device's memory; choose smaller sizes");
  regions_.push_back({std::move(memory), bytes, {start.begin(), start.end()}});
  return regions_.back().memory.get() + kGuardBytes;
}

Reals Workbench::draw(const std::string& name, DType dtype, Index rows, Index cols, double low, double high) const {
  RandomKey key(sizes().seed, RandomUse::data);
  for (const char letter : name) key = key.child(letter);
  Reals values(rows, cols);
  for (Index i = 0; i < values.size(); ++i) values(i) = low + (high - low) * key.uniform(static_cast<std::uint32_t>(i));
  return decode({encode(values, dtype).data(), dtype, rows, cols});
}

Matrix Workbench::place(const Reals& values, DType dtype) {
  const std::vector<std::byte> bytes = encode(values, dtype);
  return {add_region(bytes.size(), bytes), dtype, values.rows(), values.cols()};
}

std::vector<std::byte> Workbench::read(const std::byte* from, std::size_t count) {
  std::vector<std::byte> bytes(count);
  stream_.copy(bytes.data(), from, count);
  stream_.synchronize();
  return bytes;
}

Reals product(const Eigen::Ref<const Reals>& left, const Eigen::Ref<const Reals>& right) {
  constexpr Index kTile = 128;
  [[maybe_unused]] constexpr Index kWorthThreads = 1 << 22;
  Reals result(left.rows(), right.cols());
  const Index across = ceil_div(result.cols(), kTile);
  const Index tiles = ceil_div(result.rows(), kTile) * across;
#pragma omp parallel for schedule(dynamic) if (result.size() * left.cols() > kWorthThreads)
  for (Index tile = 0; tile < tiles; ++tile) {
    const Index row = tile / across * kTile;
    const Index col = tile % across * kTile;
    const Index rows = std::min(kTile, result.rows() - row);
    const Index cols = std::min(kTile, result.cols() - col);
    result.block(row, col, rows, cols).noalias() = left.middleRows(row, rows) * right.middleCols(col, cols);
  }
  return result;
}

}  // namespace lockstep::cases

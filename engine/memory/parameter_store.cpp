#include "engine/memory/parameter_store.hpp"

#include <algorithm>

#include "engine/memory/host_zeros.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/runtime/parallel.hpp"
#include "kernels/runtime/random.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

ConstMatrix Parameter::operand() const {
  return store_->rounded_weights().present() ? ConstMatrix(store_->slice(store_->rounded_, index_)) : master();
}
ConstMatrix Parameter::master() const {
  const ParameterSpec& spec = store_->entries_.at(index_).spec;
  if (store_->sharded_ && store_->rounded_weights().present() && spec.shape.size() > 1) {
    throw InputError(
        fmt::format("a layer reads the matrix {} in fp32, which a sharded exchange keeps on one rank only; "
                    "use {} allreduce, or {} fp32",
                    spec.names.front(), setting::kExchange, setting::kPrecision));
  }
  return store_->slice(store_->weights_, index_);
}
Matrix Parameter::gradient() const { return store_->slice(store_->gradients_, index_); }

Parameter ParameterStore::declare(ParameterSpec spec) {
  require(layers_ > 0 && layer_ranges_.empty(), "parameters are declared within a layer, before allocate()");
  require(!spec.shape.empty() && std::ranges::min(spec.shape) > 0, "a parameter has a shape, with positive sizes");
  entries_.push_back({.spec = std::move(spec), .layer = layers_ - 1});
  return {*this, entries_.size() - 1};
}

void ParameterStore::allocate(CachingAllocator& allocator, Stream& stream) {
  constexpr Index kAlignment = 128;  // 256 bytes in bf16
  Index size = 0;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (entry == entries_.rbegin() || entry->layer != std::prev(entry)->layer) layer_ranges_.push_back({size, size});
    entry->offset = size;
    size += round_up(entry->size(), kAlignment);
    layer_ranges_.back().end = size;
  }
  require(std::ssize(layer_ranges_) == layers_, "every layer has a parameter");

  weights_ = Tensor(allocator, stream, DType::f32, 1, size);
  gradients_ = Tensor(allocator, stream, DType::f32, 1, size);
  if (const DType operand = operand_type(precision_); operand != DType::f32) {
    rounded_ = Tensor(allocator, stream, operand, 1, size);
  }
  stream.zero(gradients().data, gradients().bytes());
}

std::vector<NamedParameter> ParameterStore::named() const {
  std::vector<NamedParameter> named;
  for (const Entry& entry : entries_) {
    Index begin = entry.offset;
    for (const std::string& name : entry.spec.names) {
      named.push_back({name, entry.spec.shape, {begin, begin + entry.tensor_size()}});
      begin += entry.tensor_size();
    }
  }
  return named;
}

Index ParameterStore::count() const {
  Index count = 0;
  for (const Entry& entry : entries_) count += entry.size();
  return count;
}

std::vector<float> ParameterStore::initial_values(std::uint64_t seed) const {
  std::vector<float> flat = host_zeros(weights().cols);
  for_each_in_parallel(std::ssize(entries_), [&](Index index) {
    const Entry& entry = entries_[index];
    const RandomKey key = RandomKey(seed, RandomUse::weights).child(index);
    const float bound = entry.spec.initial_bound;
    float* const values = flat.data() + entry.offset;
    for (Index i = 0, size = entry.size(); i < size; ++i)
      values[i] = bound * key.symmetric(static_cast<std::uint32_t>(i));
  });
  return flat;
}

void ParameterStore::upload(std::span<const float> flat, Stream& stream) {
  require(std::ssize(flat) == weights().cols, "the values fill the flat buffer");
  stream.copy(weights().data, flat.data(), flat.size_bytes());
  if (rounded_weights().present()) launch(Convert{.from = weights(), .to = rounded_weights()}, stream);
  stream.synchronize();
}

Matrix ParameterStore::slice(const Tensor& flat, std::size_t index) const {
  const Entry& entry = entries_.at(index);
  const Index cols = entry.spec.shape.size() == 1 ? entry.size() : entry.tensor_size() / entry.spec.shape[0];
  return flat.view().col_range(entry.offset, entry.size()).reshaped(entry.size() / cols, cols);
}

}  // namespace lockstep

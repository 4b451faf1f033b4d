// A solution of the lab on compression with error feedback.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <lockstep_labs.hpp>
#include <numeric>
#include <span>
#include <vector>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

class MyCompressor final : public Compressor {
 public:
  explicit MyCompressor(Index size) : unsent_(size), order_(size) { std::iota(order_.begin(), order_.end(), 0); }

  void compress(std::span<const float> gradients, std::span<SparseValue> message) override {
    for (std::size_t i = 0; i < unsent_.size(); ++i) unsent_[i] += gradients[i];

    const auto is_larger = [&](std::int32_t a, std::int32_t b) { return std::abs(unsent_[a]) > std::abs(unsent_[b]); };
    std::nth_element(order_.begin(), order_.begin() + std::ssize(message), order_.end(), is_larger);

    for (std::size_t i = 0; i < message.size(); ++i) {
      const std::int32_t index = order_[i];
      message[i] = {.index = index, .value = unsent_[index]};
      unsent_[index] = 0;
    }
  }

 private:
  std::vector<float> unsent_;
  std::vector<std::int32_t> order_;
};

}  // namespace

LOCKSTEP_LAB(compression, MyCompressor);

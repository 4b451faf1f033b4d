// Compression with error feedback. The lab's page is docs/course/labs/compression.md.
// Check this file with `lockstep lab check FILE`.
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

// One object serves one layer of one rank, for the whole run. As it stands it always sends the first few gradients, so
// the other weights never change.
class MyCompressor final : public Compressor {
 public:
  // The layer has `size` gradients. Index is a 64-bit integer.
  explicit MyCompressor([[maybe_unused]] Index size) {}

  // Fill every entry of the message, in any order, each with another index. There is at least one entry, and at most
  // one for each gradient. A gradient that is in no entry counts as zero in this step.
  void compress(std::span<const float> gradients, std::span<SparseValue> message) override {
    // TODO 1: send the values of the largest magnitude.
    // TODO 2: keep what you do not send, and add it to the next step's gradients before you choose.
    for (std::size_t i = 0; i < message.size(); ++i) {
      message[i] = {.index = static_cast<std::int32_t>(i), .value = gradients[i]};
    }
  }
};

}  // namespace

LOCKSTEP_LAB(compression, MyCompressor);

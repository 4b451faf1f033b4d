// The product of a turn. Each worker is four warps, and has two more that only copy: one the panels of its tile's
// operand, as soon as all blocks have written it, and one the panels of weights that are not resident. Each kind of
// panel passes through a ring of stages in shared memory. The grid is (block of the group, group, direction).
#pragma once

#include "kernels/lstm/fused/columns.cuh"
#include "kernels/lstm/fused/formats.cuh"
#include "kernels/lstm/fused/tiled/launcher.hpp"
#include "kernels/lstm/fused/tiled/wgmma.cuh"

namespace lockstep::fused::tiled {

struct RingBarriers {
  std::uint64_t full[kMostStages];
  std::uint64_t empty[kMostStages];
};

// This follows the panels: first the resident ones, then each worker's two rings.
struct Shared {
  float bias[kSums][kBlockUnits];
  RingBarriers operands[kMaxWorkers];
  RingBarriers weights[kMaxWorkers];
  std::uint64_t resident_loaded;
};
static_assert(sizeof(Shared) <= kOtherSharedBytes);

// A panel that is ready in shared memory.
struct Panel {
  unsigned operand = 0;
  unsigned empty = 0;  // the barrier of its stage, unless it is resident

  __device__ void release() const { arrive(empty, empty != 0 && lane_id() == 0); }
};

// One side's place in a ring.
template <int StageBytes>
class Ring {
 public:
  __device__ Ring(const RingBarriers& barriers, unsigned first, int stages)
      : full_(shared_address(barriers.full)), first_(first), stages_(stages) {}

  __device__ void fill(const std::byte* from, int bytes) {
    const unsigned full = full_ + stage_ * sizeof(std::uint64_t);
    wait_for_phase(full + offsetof(RingBarriers, empty), phase_ - 1);
    arrive_and_expect(full, bytes);
    copy_to_shared(first_ + stage_ * StageBytes, from, bytes, full);
    advance();
  }

  __device__ void wait() const { wait_for_phase(full_ + stage_ * sizeof(std::uint64_t), phase_); }

  __device__ Panel take() {
    const unsigned full = full_ + stage_ * sizeof(std::uint64_t);
    const Panel panel{first_ / kAddressUnit + stage_ * (StageBytes / kAddressUnit),
                      full + static_cast<unsigned>(offsetof(RingBarriers, empty))};
    wait();
    advance();
    return panel;
  }

 private:
  __device__ void advance() {
    const bool wraps = ++stage_ == stages_;
    stage_ = wraps ? 0 : stage_;
    phase_ += wraps ? 1 : 0;
  }

  unsigned full_;
  unsigned first_;
  int stages_;
  int stage_ = 0;
  int phase_ = 0;
};

struct Turn {
  int tile;
  int step;        // in backward, -1 is a last turn for the initial h's gradient
  int message;     // that its product reads, or -1 if it has none; a tile's messages are numbered from 0
  bool sends;      // the next message
  bool ends_step;  // the worker's next turn is its first tile's
  int round;
  bool follows_itself;   // the worker's last turn was this tile's too
  bool precedes_itself;  // and so is its next, if it has one
};

// What the warps of one worker and its two copying warps share.
template <class F, Pass ThePass>
class Worker {
 public:
  __device__ Worker(const Arguments& arguments, std::byte* memory, int number)
      : arguments_(arguments),
        shared_(*reinterpret_cast<Shared*>(memory + arguments.plan.panel_bytes())),
        number_(number),
        resident_(shared_address(memory)),
        operands_(shared_.operands[number], first_ring(), arguments.plan.operand_stages),
        weights_(shared_.weights[number], first_ring() + arguments.plan.operand_stages * kOperandPanelBytes,
                 arguments.plan.weight_stages) {}

  __device__ int number() const { return number_; }
  __device__ const Shared& shared() const { return shared_; }
  __device__ int direction() const { return arguments_.first_direction + blockIdx.z; }

  // All blocks of a group take their turns in the same order, so none waits for one that waits for it.
  template <class Body>
  __device__ __forceinline__ void for_each_turn(const Body& body) const {
    const auto steps_of = [&](int round) {
      return length_of(arguments_, arguments_.plan.tile(blockIdx.y, number_, round) * kTileSequences);
    };
    const int longest = steps_of(0);
    const int first = first_step_with_product<ThePass>(arguments_);
    int last_tile = -1;
    for (int count = 0; count < (ThePass == Pass::forward ? longest : longest + 1 - first); ++count) {
      const int step = ThePass == Pass::forward ? count : longest - 1 - count;
      for (int round = 0, steps = longest; steps > max(step, 0);) {
        const int tile = arguments_.plan.tile(blockIdx.y, number_, round);
        const int next_steps = steps_of(round + 1);
        const bool last = next_steps <= max(step, 0);
        const bool alone = round == 0 && (ThePass == Pass::forward ? last : next_steps <= max(step - 1, 0));
        body(ThePass == Pass::forward
                 ? Turn{tile, step, step - first, step + 1 < steps, last, round, tile == last_tile, alone}
                 : Turn{tile, step, steps - 2 - step, step >= first, last, round, tile == last_tile, alone});
        last_tile = tile;
        steps = next_steps;
        ++round;
      }
    }
  }

  __device__ void copy_operands() {
    for_each_turn([&](Turn turn) {
      if (turn.message < 0) return;
      const int running = arguments_.index.width(ThePass == Pass::forward ? turn.step : turn.step + 1);
      const int bytes = min(running - turn.tile * kTileSequences, kTileSequences) * kPanelRowBytes;
      const std::byte* panel = message(turn.tile, turn.message);
      if (ThePass == Pass::backward) panel += blockIdx.x % kParts * arguments_.plan.panels * kOperandPanelBytes;
      wait_for_message(turn);
      for (int i = 0; i < arguments_.plan.panels; ++i) operands_.fill(panel + i * kOperandPanelBytes, bytes);
    });
  }

  __device__ void copy_weights() {
    const Plan& plan = arguments_.plan;
    const std::byte* const own =
        arguments_.weights + Index{direction() * gridDim.x + blockIdx.x} * plan.panels * kWeightPanelBytes;
    Residency residency(plan);
    if (number_ == 0) {
      arrive_and_expect(shared_address(&shared_.resident_loaded), plan.resident * kWeightPanelBytes);
      for (int i = 0, held = 0; i < plan.panels; ++i) {
        if (!residency.next()) continue;
        copy_to_shared(resident_ + held++ * kWeightPanelBytes, own + i * kWeightPanelBytes, kWeightPanelBytes,
                       shared_address(&shared_.resident_loaded));
      }
    }
    if (!plan.streams_weights()) return;
    for_each_turn([&](Turn turn) {
      for (int i = 0; turn.message >= 0 && i < plan.panels; ++i) {
        if (!residency.next()) weights_.fill(own + i * kWeightPanelBytes, kWeightPanelBytes);
      }
    });
  }

  // A block reads only 32 units of each row, and device memory serves whole rows much faster. So the blocks share out
  // the rows of the worker's next turn, and call prefetch(row) to bring each into L2. Weights that stream need that
  // room.
  template <class Prefetch>
  __device__ void prefetch_turn_after(Turn turn, const Prefetch& prefetch) const {
    const int member = blockIdx.x + lane_id() * gridDim.x;
    if (arguments_.plan.streams_weights() || warp_id() % kWorkerWarps != kWorkerWarps - 1 || member >= kTileSequences)
      return;
    const int slot =
        arguments_.plan.tile(blockIdx.y, number_, turn.ends_step ? 0 : turn.round + 1) * kTileSequences + member;
    const int step = turn.step + (!turn.ends_step ? 0 : ThePass == Pass::forward ? 1 : -1);
    const int row = first_row_of(arguments_, direction(), length_of(arguments_, slot), step) + slot;
    if (row >= 0) prefetch(row);
  }

  __device__ void wait_for_first_panel() const { operands_.wait(); }
  __device__ void wait_for_resident_weights() const { wait_for_phase(shared_address(&shared_.resident_loaded), 0); }

  // Rows of sequences that are not running get any values.
  __device__ __forceinline__ void multiply(Turn turn, int member, Accumulator& sums) {
    Residency residency(arguments_.plan);
    unsigned resident = resident_ / kAddressUnit;
    if constexpr (F::kPlanes == 1 && (F::kNarrow || ThePass == Pass::forward)) {
      multiply_panels(arguments_.plan.panels, residency, resident, sums);
    } else {
      // In backward each block has scaled its four segments apart. And the tensor cores round their sums towards zero,
      // which over a long product would cost fp32 several bits. So every four segments are added here.
      const int count = gridDim.x / kSums;
      const float* inverses = inverse_scales(turn.tile, turn.message, blockIdx.x % kParts * count) + member;
      sums = {};
      for (int i = 0; i < count; ++i, inverses += kTileSequences) {
        Accumulator part;
        float factors[2]{1 / F::kScale, 1 / F::kScale};
        multiply_panels(2 * F::kPlanes, residency, resident, part, [&] {
          if (ThePass == Pass::backward) factors[0] = __ldcg(inverses), factors[1] = __ldcg(inverses + 8);
        });
#pragma unroll
        for (int j = 0; j < 64; ++j) sums.values[j] += part.values[j] * (factors[j / 2 % 2] / F::kScale);
      }
    }
  }

  // Writes this thread's 8 values of one sequence into a segment of the tile's next message.
  template <class Values>
  __device__ void write(Turn turn, int member, int segment, const Values& values, float scale) const {
    const int panel = F::kPlanes == 1 ? segment / 2 : segment;
    auto* const row = reinterpret_cast<uint4*>(message(turn.tile, turn.message + 1) + panel * kOperandPanelBytes +
                                               member * kPanelRowBytes);
#pragma unroll
    for (int plane = 0; plane < F::kPlanes; ++plane) {
      const auto word = [&](int i) { return F::operand({values[2 * i], values[2 * i + 1]}, scale, plane); };
      const int half = F::kPlanes == 1 ? segment % 2 : plane;
      row[swizzled(member, half * 4 + lane_id() % 4)] = {word(0), word(1), word(2), word(3)};
    }
  }

  __device__ float* inverse_scales(int tile, int number, int block) const {
    return arguments_.inverse_scales + (buffer(tile, number) * gridDim.x + block) * kTileSequences;
  }

  // Tells the group that this warp has written its part. That waits for all its earlier stores, so other results are
  // stored afterwards. One warp counts for all four, except beside streaming weights, where that measured slower.
  __device__ void send(Turn turn) const {
    const int warps = arguments_.plan.streams_weights() ? 1 : kWorkerWarps;
    if (warps == 1) {
      __syncwarp();
    } else {
      asm volatile("bar.sync %0, %1;" ::"r"(1 + number_), "n"(kWorkerThreads) : "memory");
    }
    if ((threadIdx.x & (warps * kWarpThreads - 1)) != 0) return;
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter(turn.tile)), "r"(warps) : "memory");
  }

 private:
  __device__ unsigned first_ring() const {
    return resident_ + arguments_.plan.resident * kWeightPanelBytes + number_ * arguments_.plan.ring_bytes();
  }
  __device__ Index buffer(int tile, int number) const {
    return (Index{blockIdx.z} * arguments_.plan.tiles + tile) * 2 + (number & 1);
  }
  __device__ std::byte* message(int tile, int number) const {
    const int panels = arguments_.plan.panels * (ThePass == Pass::forward ? 1 : kSums);
    return arguments_.messages + buffer(tile, number) * panels * kOperandPanelBytes;
  }
  __device__ unsigned* counter(int tile) const {
    return arguments_.counters + (blockIdx.z * arguments_.plan.tiles + tile) * kCounterStride;
  }

  // No warp can count for the next message before this one is whole, nor overwrite this one before all have read it.
  __device__ void wait_for_message(Turn turn) const {
    const unsigned wanted = (turn.message + 1) * gridDim.x * kWorkerWarps;
    spin_until([&] {
      unsigned count = 0;
      asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter(turn.tile)) : "memory");
      return static_cast<int>(count - wanted) >= 0;
    });
    // A message is only ever read from L2, so this does without an acquire, which would empty the L1 cache.
    asm volatile("fence.proxy.async.global;" ::: "memory");
  }

  struct Nothing {
    __device__ void operator()() const {}
  };

  // A stage is released when the product after it has started, so that the tensor cores always have one to work on.
  template <class Meanwhile = Nothing>
  __device__ __forceinline__ void multiply_panels(int count, Residency& residency, unsigned& resident,
                                                  Accumulator& sums, const Meanwhile& meanwhile = {}) {
    using Narrow = typename F::Narrow;
    constexpr int kStep = 32 / kAddressUnit;  // 16 values
    Panel last_sequences;
    Panel last_weights;
    sums.pin();
#pragma unroll 1
    for (int panel = 0; panel < count; ++panel) {
      Panel weights{resident};
      if (residency.next()) {
        resident += kWeightPanelBytes / kAddressUnit;
      } else {
        weights = weights_.take();
      }
      const Panel sequences = operands_.take();
      const auto start = [&](int a, int b, bool add) {
        start_product<Narrow>(sequences.operand + a * kStep, weights.operand + b * kStep, sums, add);
      };
      begin_products();
#pragma unroll
      for (int i = 0; i < 4 / F::kPlanes; ++i) {
        start(i, i, panel > 0 || i > 0);
        if constexpr (F::kPlanes == 2) start(i, 2 + i, true), start(2 + i, i, true);
      }
      end_products();
      if (panel == 0) meanwhile();
      wait_for_products<1>();
      last_sequences.release();
      last_weights.release();
      last_sequences = sequences;
      last_weights = weights;
    }
    wait_for_products<0>();
    sums.pin();
    last_sequences.release();
    last_weights.release();
  }

  const Arguments& arguments_;
  Shared& shared_;
  int number_;
  unsigned resident_;
  Ring<kOperandPanelBytes> operands_;
  Ring<kWeightPanelBytes> weights_;
};

// Runs one block. The warps of each worker call cells(worker).
template <class F, Pass ThePass, class Cells>
__device__ __forceinline__ void run_block(const Arguments& arguments, const Cells& cells) {
  extern __shared__ __align__(1024) std::byte all_shared[];
  auto* const panels =
      static_cast<std::byte*>(__cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(all_shared), 0)));
  auto& shared = *reinterpret_cast<Shared*>(panels + arguments.plan.panel_bytes());
  if (threadIdx.x < kMaxWorkers * kMostStages) {
    const int worker = threadIdx.x / kMostStages;
    const int stage = threadIdx.x % kMostStages;
    for (RingBarriers* ring : {&shared.operands[worker], &shared.weights[worker]}) {
      init_barrier(ring->full[stage], 1);
      init_barrier(ring->empty[stage], kWorkerWarps);
    }
    if (threadIdx.x == 0) init_barrier(shared.resident_loaded, 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  if (ThePass == Pass::forward && threadIdx.x < kSums * kBlockUnits) {
    const OwnUnits own{arguments, static_cast<int>(arguments.first_direction + blockIdx.z),
                       static_cast<int>(blockIdx.x) * kBlockUnits};
    shared.bias[warp_id()][lane_id()] = own.bias(warp_id(), lane_id());
  }
  __syncthreads();

  const int warp = uniform_warp_id();
  if (warp >= kMaxWorkers * kWorkerWarps) {
    lower_registers<40>();
    if (lane_id() > 0 || warp % 2 >= arguments.plan.workers) return;
    Worker<F, ThePass> worker(arguments, panels, warp % 2);
    if (warp % kWorkerWarps < 2) {
      worker.copy_operands();
    } else {
      worker.copy_weights();
    }
  } else {
    raise_registers<232>();
    if (warp / kWorkerWarps >= arguments.plan.workers) return;
    Worker<F, ThePass> worker(arguments, panels, warp / kWorkerWarps);
    worker.wait_for_resident_weights();
    cells(worker);
  }
}

}  // namespace lockstep::fused::tiled

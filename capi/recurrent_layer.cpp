#include "capi/recurrent_layer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "capi/batch_index.hpp"
#include "kernels/lstm/implementations.hpp"

namespace lockstep::capi {
namespace {

template <class Choice, std::size_t Count>
Choice option_among(const std::array<Choice, Count>& choices, int number, const char* name) {
  if (number < 0 || number >= std::ssize(choices)) throw InputError(fmt::format("{} cannot be {}", name, number));
  return choices.at(number);
}

std::unique_ptr<BorrowedDevice> device_for(const LockstepLayerOptions& options) {
  if (options.gpu < 0) return borrow_cpu(std::max(options.threads, 1));
  if constexpr (kCudaBuilt) return borrow_gpu(options.gpu);
  throw Unsupported("this build of Lockstep has no CUDA; install it again where there are a GPU and a CUDA toolkit");
}

LayerForm form_for(const LockstepLayerOptions& options, const DeviceInfo& device) {
  if (options.inputs < 1 || options.hidden < 1 || options.directions < 1 || options.directions > 2) {
    throw InputError("a layer has at least one input and one hidden unit, and one direction or two");
  }
  Precision precision =
      option_among(std::array{Precision::fp32, Precision::bf16, Precision::fp16}, options.value_type, "value_type");
  if (!device.supports(precision)) throw Unsupported(fmt::format("{} has no {}", device.name, name_of(precision)));
  if (precision == Precision::fp32 && options.allows_tf32 != 0 && device.supports(Precision::tf32)) {
    precision = Precision::tf32;
  }
  return {
      .shape = {.inputs = options.inputs,
                .hidden = options.hidden,
                .directions = options.directions,
                .precision = precision,
                .cell = option_among(std::array{CellKind::lstm, CellKind::gru}, options.cell, "cell"),
                .starts_from_zero = options.has_initial_state == 0},
      .weight_type = option_among(std::array{DType::f32, DType::bf16, DType::f16}, options.weight_type, "weight_type"),
      .has_biases = options.has_biases != 0};
}

template <class Byte, class Void>
Byte* aligned(Void* pointer, const char* name) {
  if (pointer == nullptr || reinterpret_cast<std::uintptr_t>(pointer) % 16 != 0) {
    throw InputError(fmt::format("{} has no memory, or is not aligned to 16 bytes", name));
  }
  return static_cast<Byte*>(pointer);
}

std::span<std::byte> memory_of(void* pointer, std::size_t bytes, std::size_t needed, const char* name) {
  if (bytes < needed) throw InputError(fmt::format("{} has {} bytes, and needs {}", name, bytes, needed));
  return {aligned<std::byte>(pointer, name), bytes};
}

}  // namespace

// The start of a pass's scratch. The rest is the kernel's.
struct Staging {
  std::span<std::byte> workspace;
  std::byte* index;
  StagedWeights weights;
  StagedState initial;
  StagedState last;  // or in backward its gradient
  std::optional<StagedState> d_initial;
  std::optional<StagedWeights> d_weights;
  std::size_t bytes;

  Staging(Carver& memory, const BorrowedDevice& device, const LayerForm& form, const PackedIndex& counts, LstmPass pass)
      : workspace(memory.bytes(device.workspace_bytes()), device.workspace_bytes()),
        index(memory.bytes(BatchIndex::bytes(counts))),
        weights(memory, form, form.value_type()),
        initial(memory, form, form.shape.starts_from_zero ? 0 : counts.sequences),
        last(memory, form, counts.sequences) {
    if (pass == LstmPass::backward) {
      d_initial.emplace(memory, form, form.shape.starts_from_zero ? 0 : counts.sequences);
      d_weights.emplace(memory, form, DType::f32);
    }
    bytes = memory.used();
  }
};

// What forward and backward have in common. It checks the pass before it queues anything.
class RecurrentLayer::Call : public Immovable {
 public:
  Call(const RecurrentLayer& layer, const LockstepPass& pass, LstmPass which)
      : Call(layer, pass, which, layer.plan_for(pass.batch)) {}

  // Queues the kernel's pass between the conversions.
  template <class Pass>
  void run(const Pass& kernel_pass) {
    op.layout = index_.upload(staging.index, *stream_);
    launch(before, *stream_);
    kernel_pass(*kernel_);
    launch(after, *stream_);
  }

  const Staging staging;
  ConvertSeveral before;
  ConvertSeveral after;
  LstmForward op;

 private:
  Call(const RecurrentLayer& layer, const LockstepPass& pass, LstmPass which, const Plan& plan)
      : staging(carve<Staging>(
            memory_of(pass.scratch, pass.scratch_bytes,
                      which == LstmPass::forward ? plan.memory.forward_scratch : plan.memory.backward_scratch,
                      "the scratch"),
            *layer.device_, layer.form_, counts_of(pass.batch).host, which)),
        index_(pass.batch),
        stream_(layer.device_->borrow_stream(pass.stream, staging.workspace)),
        kernel_(layer.make_kernel(plan.variant, *stream_)) {
    const LstmShape& shape = layer.form_.shape;
    const DType type = layer.form_.value_type();
    if (pass.x == nullptr) throw InputError("x has no memory");
    if (shape.starts_from_zero != (pass.initial[0] == nullptr && pass.initial[1] == nullptr)) {
      throw InputError("a pass has an initial state exactly if its layer was made for one");
    }
    op = {.weights = staging.weights.read(pass.weights, before),
          .x = {static_cast<const std::byte*>(pass.x), type, pass.batch.tokens, shape.inputs},
          .y = {aligned<std::byte>(pass.y, "y"), type, pass.batch.tokens, shape.outputs()},
          .saved = memory_of(pass.saved, pass.saved_bytes, plan.memory.saved, "the saved memory"),
          .scratch = std::span(static_cast<std::byte*>(pass.scratch), pass.scratch_bytes).subspan(staging.bytes),
          .initial = staging.initial.read(pass.initial, before)};
  }

  BatchIndex index_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<LstmKernel> kernel_;
};

RecurrentLayer::RecurrentLayer(const LockstepLayerOptions& options)
    : device_(device_for(options)), form_(form_for(options, device_->info())) {
  const LockstepKernels kernels = option_among(
      std::array{LOCKSTEP_ANY_KERNEL, LOCKSTEP_FUSED_KERNELS, LOCKSTEP_STEPWISE_KERNEL}, options.kernels, "kernels");
  if (device_->info().kind == DeviceKind::cpu || kernels == LOCKSTEP_STEPWISE_KERNEL) return;
  fused_.emplace(form_.shape, device_->info());
  may_be_stepwise_ = kernels == LOCKSTEP_ANY_KERNEL;
  // The stepwise kernel alone would be no faster than what the caller has.
  if (fused_->usable().empty()) throw Unsupported("no fused kernel fits this layer: " + fused_->obstacles());
}

LockstepMemory RecurrentLayer::memory(const LockstepBatch& batch) const { return plan_for(batch).memory; }

RecurrentLayer::Plan RecurrentLayer::plan_for(const LockstepBatch& batch) const {
  const PackedLayout counts = counts_of(batch);
  const FusedVariant* const variant = choose(counts.host);
  const LstmWorkspace kernel = workspace(variant, counts);
  const auto staged = [&](LstmPass pass) { return carved_bytes<Staging>(*device_, form_, counts.host, pass); };
  return {variant,
          {.saved = kernel.saved,
           .forward_scratch = staged(LstmPass::forward) + kernel.forward_scratch,
           .backward_scratch = staged(LstmPass::backward) + kernel.backward_scratch}};
}

// A kernel saves a few matrices with a row for each token, and a few of a fixed size. So two batches tell its needs,
// if their tokens are multiples of the alignment. Other batches lose less than that to each matrix.
LockstepSavedBound RecurrentLayer::saved_bound(bool equal_lengths) const {
  constexpr int kTokens = 256;
  constexpr std::size_t kLostToAlignment = 8 * 256;
  LockstepSavedBound bound{};
  const auto allow_for = [&](const FusedVariant* variant) {
    const auto saved = [&](int tokens) {
      return workspace(variant, {.host = {.sequences = equal_lengths ? 1 : 2, .steps = tokens, .tokens = tokens}})
          .saved;
    };
    const std::size_t growth = saved(2 * kTokens) - saved(kTokens);
    bound = {std::max(bound.per_token, growth / kTokens),
             std::max(bound.fixed, saved(kTokens) - growth + kLostToAlignment)};
  };
  if (may_be_stepwise_) allow_for(nullptr);
  if (fused_) {
    for (const FusedVariant& variant : fused_->usable()) allow_for(&variant);
  }
  return bound;
}

void RecurrentLayer::forward(const LockstepPass& pass) const {
  Call call(*this, pass, LstmPass::forward);
  call.op.last = call.staging.last.write(pass.last, call.after);
  call.run([&](LstmKernel& kernel) { kernel.forward(call.op); });
}

void RecurrentLayer::backward(const LockstepPass& pass, const LockstepGradients& gradients) const {
  Call call(*this, pass, LstmPass::backward);
  const ConstMatrix x = call.op.x;
  const Matrix y = call.op.y;
  LstmBackward op{.dy = {aligned<const std::byte>(gradients.y, "y's gradient"), y.dtype, y.rows, y.cols},
                  .dx = {static_cast<std::byte*>(gradients.x), x.dtype, x.rows, x.cols},
                  .gradients = call.staging.d_weights->write(gradients.weights, call.after),
                  .d_last = call.staging.last.read(gradients.last, call.before)};
  if (!form_.shape.starts_from_zero) op.d_initial = call.staging.d_initial->write(gradients.initial, call.after);
  call.run([&](LstmKernel& kernel) {
    op.pass = call.op;
    kernel.backward(op);
  });
}

const FusedVariant* RecurrentLayer::choose(const PackedIndex& counts) const {
  if (!fused_) return nullptr;
  const fused::TypicalBatch batch{counts.sequences, 1.0 * counts.tokens / counts.sequences / counts.steps};
  const FusedVariants::Fastest fastest = fused_->fastest(batch);
  return !may_be_stepwise_ || fastest.beats_stepwise ? &fastest.choice : nullptr;
}

std::unique_ptr<LstmKernel> RecurrentLayer::make_kernel([[maybe_unused]] const FusedVariant* variant,
                                                        Stream& stream) const {
  if constexpr (kCudaBuilt) {
    if (variant != nullptr) return fused::make_layer(form_.shape, variant->recurrence, as_cuda(stream));
  }
  return make_stepwise_lstm(form_.shape, stream);
}

LstmWorkspace RecurrentLayer::workspace(const FusedVariant* variant, const PackedLayout& counts) const {
  const std::unique_ptr<Stream> unused = device_->borrow_stream(nullptr, {});
  return make_kernel(variant, *unused)->workspace(counts);
}

}  // namespace lockstep::capi

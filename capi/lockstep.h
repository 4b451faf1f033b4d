// One LSTM or GRU layer for a caller that has its own tensors, streams and allocator. The Python package is built on
// this. Tensors have PyTorch's shapes and are contiguous.
//
// On a GPU a pass only queues work on the caller's stream. It takes no device memory, never waits, and can be captured
// in a graph. Any function may make the layer's GPU the calling thread's. Several threads may use one layer at a time.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum LockstepStatus { LOCKSTEP_OK, LOCKSTEP_FAILED, LOCKSTEP_BAD_INPUT, LOCKSTEP_UNSUPPORTED };
enum LockstepCell { LOCKSTEP_LSTM, LOCKSTEP_GRU };
enum LockstepType { LOCKSTEP_FP32, LOCKSTEP_BF16, LOCKSTEP_FP16 };
// The kernels that a pass chooses from. A CPU has only the stepwise one, whatever is asked for.
enum LockstepKernels { LOCKSTEP_ANY_KERNEL, LOCKSTEP_FUSED_KERNELS, LOCKSTEP_STEPWISE_KERNEL };

// A function that does not return LOCKSTEP_OK says why in here.
struct LockstepError {
  char message[1024];
};

struct LockstepLayerOptions {
  int32_t cell;
  int32_t inputs;
  int32_t hidden;
  int32_t directions;
  int32_t has_biases;
  int32_t has_initial_state;
  int32_t weight_type;  // of the weights, the biases and their gradients
  int32_t value_type;   // of all other tensors, and of the products' operands. A CPU takes only fp32
  int32_t allows_tf32;
  int32_t kernels;
  int32_t gpu;      // or -1 for the CPU
  int32_t threads;  // of the CPU
};

// The rows of x and y hold step 0 of every sequence, then step 1 of those that have one, and so on.
struct LockstepBatch {
  int64_t sequences;
  int64_t steps;
  int64_t tokens;
  const int64_t* batch_sizes;  // on the host: the sequences at each step. Null if all sequences have all steps
};

// In bytes.
struct LockstepMemory {
  size_t saved;
  size_t forward_scratch;
  size_t backward_scratch;
};

// A batch of any size needs at most `per_token * tokens + fixed` bytes of saved memory.
struct LockstepSavedBound {
  size_t per_token;
  size_t fixed;
};

// y, dy, `saved` and `scratch` are aligned to 16 bytes. A state is h and c, each [directions, sequences, hidden]; a GRU
// has only h.
struct LockstepPass {
  struct LockstepBatch batch;
  void* stream;  // a cudaStream_t
  void* saved;   // forward fills it, and backward destroys it
  size_t saved_bytes;
  void* scratch;  // free again after the call, in stream order
  size_t scratch_bytes;
  const void* x;  // [tokens, inputs]
  void* y;        // [tokens, directions * hidden]
  // For each direction in turn: W_ih and W_hh, and then b_ih and b_hh if the layer has biases.
  const void* weights[8];
  const void* initial[2];
  void* last[2];  // each is optional
};

// All but `y` and `weights` are optional. One that would be read counts as zeros if it is absent.
struct LockstepGradients {
  void* x;
  const void* y;
  void* weights[8];
  void* initial[2];
  const void* last[2];
};

struct LockstepLayer;

// Returns LOCKSTEP_UNSUPPORTED if this build or this device cannot run the layer with these kernels.
int lockstep_create_layer(const struct LockstepLayerOptions* options, struct LockstepLayer** layer,
                          struct LockstepError* error);
void lockstep_destroy_layer(struct LockstepLayer* layer);

int lockstep_memory(const struct LockstepLayer* layer, const struct LockstepBatch* batch, struct LockstepMemory* memory,
                    struct LockstepError* error);
// For a compiler, which plans memory before it knows the batch. `equal_lengths` promises batches without
// `batch_sizes`, of more than one step.
int lockstep_saved_bound(const struct LockstepLayer* layer, int equal_lengths, struct LockstepSavedBound* bound,
                         struct LockstepError* error);

int lockstep_forward(const struct LockstepLayer* layer, const struct LockstepPass* pass, struct LockstepError* error);
// `pass` has the values that forward was given and wrote, but a scratch of backward's size. It needs no `last`.
int lockstep_backward(const struct LockstepLayer* layer, const struct LockstepPass* pass,
                      const struct LockstepGradients* gradients, struct LockstepError* error);

#ifdef __cplusplus
}
#endif

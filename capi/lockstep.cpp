#include "capi/lockstep.h"

#include <cstdio>

#include "capi/recurrent_layer.hpp"

struct LockstepLayer {
  lockstep::capi::RecurrentLayer layer;
};

namespace {

// No exception may reach a caller in C.
template <class Work>
int status_of(LockstepError* error, const Work& work) noexcept {
  const auto report = [&](const std::exception& failure, LockstepStatus status) {
    std::snprintf(error->message, sizeof error->message, "%s", failure.what());
    return status;
  };
  try {
    work();
    return LOCKSTEP_OK;
  } catch (const lockstep::capi::Unsupported& failure) {
    return report(failure, LOCKSTEP_UNSUPPORTED);
  } catch (const lockstep::InputError& failure) {
    return report(failure, LOCKSTEP_BAD_INPUT);
  } catch (const std::exception& failure) {
    return report(failure, LOCKSTEP_FAILED);
  }
}

}  // namespace

int lockstep_create_layer(const LockstepLayerOptions* options, LockstepLayer** layer, LockstepError* error) {
  return status_of(error, [&] { *layer = new LockstepLayer{lockstep::capi::RecurrentLayer(*options)}; });
}

void lockstep_destroy_layer(LockstepLayer* layer) { delete layer; }

int lockstep_memory(const LockstepLayer* layer, const LockstepBatch* batch, LockstepMemory* memory,
                    LockstepError* error) {
  return status_of(error, [&] { *memory = layer->layer.memory(*batch); });
}

int lockstep_saved_bound(const LockstepLayer* layer, int equal_lengths, LockstepSavedBound* bound,
                         LockstepError* error) {
  return status_of(error, [&] { *bound = layer->layer.saved_bound(equal_lengths != 0); });
}

int lockstep_forward(const LockstepLayer* layer, const LockstepPass* pass, LockstepError* error) {
  return status_of(error, [&] { layer->layer.forward(*pass); });
}

int lockstep_backward(const LockstepLayer* layer, const LockstepPass* pass, const LockstepGradients* gradients,
                      LockstepError* error) {
  return status_of(error, [&] { layer->layer.backward(*pass, *gradients); });
}

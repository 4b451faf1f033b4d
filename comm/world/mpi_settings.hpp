#pragma once

#include <vector>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Sets the environment in which MPI starts, wherever the user has not. It is put back when this is destroyed, so that
// it does not reach a job that this program goes on to launch.
class MpiSettings : public Immovable {
 public:
  MpiSettings();
  ~MpiSettings() override;

 private:
  void set_by_default(const char* name, const char* value);

  std::vector<const char*> added_;
};

}  // namespace lockstep

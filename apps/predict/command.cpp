#include "apps/predict/command.hpp"

namespace lockstep::predict {

void run_command(const World& /*world*/, const Arguments& /*arguments*/) {
  throw SharedFailure("this command is not built yet", kExitFailure);
}

}  // namespace lockstep::predict

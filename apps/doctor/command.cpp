#include "apps/doctor/command.hpp"

namespace lockstep::doctor {

void run_command(const World& /*world*/, const Arguments& /*arguments*/) {
  throw SharedFailure("this command is not built yet", kExitFailure);
}

}  // namespace lockstep::doctor

#include "kernels/cases/builders.hpp"

namespace lockstep::cases {

std::vector<Operation> conv_operations() { return {}; }

}  // namespace lockstep::cases

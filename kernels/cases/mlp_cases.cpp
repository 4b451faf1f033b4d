#include "kernels/cases/builders.hpp"

namespace lockstep::cases {

std::vector<Operation> mlp_operations() { return {}; }

}  // namespace lockstep::cases

#include "kernels/cases/builders.hpp"

namespace lockstep::cases {

std::vector<Operation> attention_operations() { return {}; }

}  // namespace lockstep::cases

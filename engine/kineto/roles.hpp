// What an event is, by its category and its name, in the spellings of PyTorch 1.9 and later.
#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::kineto {

enum class Category : std::uint8_t { unused, operation, annotation, python, call, kernel, memory, overhead };

enum class Role : std::uint8_t {
  unused,
  // Operators.
  operation,
  backward,
  // Scopes on the host.
  step,
  loader,
  update,
  zero_grad,
  distributed_model,
  data_parallel,
  gradient,           // a parameter's gradient is complete
  collective,         // that a thread of the host carries out
  collective_launch,  // of one that the GPU carries out
  script,             // a function of the user's
  // Calls to the driver.
  launch,
  wait,
  allocation,
  // Work on the GPU.
  kernel,
  collective_kernel,
  local_copy,  // or a memset
  peer_copy,
  pinned_upload,
  pageable_upload,
  pinned_download,
  pageable_download,
};

Category category_of(std::string_view spelling);
Role role_of(Category category, std::string_view name);

constexpr bool is_upload(Role role) { return role == Role::pinned_upload || role == Role::pageable_upload; }
constexpr bool is_download(Role role) { return role == Role::pinned_download || role == Role::pageable_download; }
constexpr bool is_compute(Role role) { return role == Role::kernel || role == Role::local_copy; }

// Whether a collective of this name is an allreduce.
bool sums(std::string_view name);
// Of a type as operators or collectives name it; 4 for one that is not known.
int bytes_of_type(std::string_view type);

}  // namespace lockstep::kineto

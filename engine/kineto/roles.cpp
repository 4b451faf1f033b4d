#include "engine/kineto/roles.hpp"

#include <algorithm>
#include <string>

namespace lockstep::kineto {
namespace {

bool has_any(std::string_view text, std::initializer_list<std::string_view> pieces) {
  return std::ranges::any_of(pieces,
                             [&](std::string_view piece) { return text.find(piece) != std::string_view::npos; });
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

// Before 1.12 annotations had the category of operators, so the name decides.
Role host_role(Category category, std::string_view name) {
  if (name.starts_with("ProfilerStep#")) return Role::step;
  if (name.starts_with("Optimizer.step#")) return Role::update;
  if (name.starts_with("Optimizer.zero_grad#")) return Role::zero_grad;
  if (name == "DistributedDataParallel.forward") return Role::distributed_model;
  if (name == "DataParallel.forward") return Role::data_parallel;
  if (name == "torch::autograd::AccumulateGrad") return Role::gradient;
  if (name.starts_with("nccl:")) return Role::collective_launch;
  if (starts_with_any(name, {"gloo:", "mpi:", "ucc:"})) return Role::collective;
  if (category == Category::operation) {
    if (has_any(name, {"autograd::", "Backward", "reducer::"})) return Role::backward;
    if (has_any(name, {"::"}) || starts_with_any(name, {"Compiled", "Torch-Compiled", "triton_"}))
      return Role::operation;
  }
  const std::string lower = lowered(name);
  const bool loads = has_any(lower, {"loader", "data_load", "load_data", "get_batch", "next_batch", "load_batch"});
  return loads || lower == "data" || lower == "input" ? Role::loader : Role::unused;
}

// The profiler names a function "file(line): name", with the file relative to Python's path.
Role python_role(std::string_view name) {
  const bool of_library = starts_with_any(name, {"torch/", "<"}) || has_any(name, {"/torch/", "-packages/"});
  return !of_library && has_any(name, {".py("}) ? Role::script : Role::unused;
}

Role call_role(std::string_view name) {
  if (has_any(name, {"Synchronize"})) return Role::wait;
  if (has_any(name, {"Malloc", "Free", "Alloc", "MemCreate", "MemMap", "MemUnmap", "MemRelease", "MemSetAccess"}))
    return Role::allocation;
  // A profiler that is older than the driver has no name for its new ways to launch.
  return has_any(name, {"Launch", "Memcpy", "Memset", "INVALID"}) ? Role::launch : Role::unused;
}

Role memory_role(std::string_view name) {
  const bool pageable = has_any(name, {"Pageable"});
  if (has_any(name, {"HtoD"})) return pageable ? Role::pageable_upload : Role::pinned_upload;
  if (has_any(name, {"DtoH"})) return pageable ? Role::pageable_download : Role::pinned_download;
  return has_any(name, {"PtoP"}) ? Role::peer_copy : Role::local_copy;
}

}  // namespace

Category category_of(std::string_view spelling) {
  if (spelling == "cpu_op" || spelling == "Operator") return Category::operation;
  if (spelling == "cuda_runtime" || spelling == "cuda_driver" || spelling == "Runtime") return Category::call;
  if (spelling == "kernel" || spelling == "Kernel") return Category::kernel;
  if (spelling == "user_annotation") return Category::annotation;
  if (spelling == "python_function") return Category::python;
  if (spelling == "gpu_memcpy" || spelling == "gpu_memset" || spelling == "Memcpy" || spelling == "Memset")
    return Category::memory;
  return spelling == "overhead" ? Category::overhead : Category::unused;
}

Role role_of(Category category, std::string_view name) {
  switch (category) {
    case Category::operation:
    case Category::annotation: return host_role(category, name);
    case Category::python: return python_role(name);
    case Category::call: return call_role(name);
    case Category::kernel:
      return name.starts_with("nccl") || has_any(name, {"ncclKernel", "ncclDevKernel"}) ? Role::collective_kernel
                                                                                        : Role::kernel;
    case Category::memory: return memory_role(name);
    case Category::overhead:
    case Category::unused: break;
  }
  return Role::unused;
}

bool sums(std::string_view name) { return has_any(lowered(name), {"allreduce", "all_reduce"}); }

int bytes_of_type(std::string_view type) {
  const std::string lower = lowered(type);
  if (has_any(lower, {"half", "float16", "short"})) return 2;
  if (has_any(lower, {"double", "long"})) return 8;
  return has_any(lower, {"char", "byte", "bool", "float8"}) ? 1 : 4;
}

}  // namespace lockstep::kineto

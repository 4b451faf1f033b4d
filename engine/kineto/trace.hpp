// The events of one rank's trace that an account needs, and their reader.
#pragma once

#include <deque>
#include <filesystem>
#include <string>

#include "engine/kineto/intervals.hpp"
#include "engine/kineto/roles.hpp"
#include "engine/record/trace_profile.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::kineto {

// The file is JSON, but of another kind.
class NotATrace : public InputError {
 public:
  using InputError::InputError;
};

struct Event : Interval {
  std::uint32_t name = 0;
  std::uint32_t place = 0;  // a thread of the host, or a GPU
  // An operator's place in autograd's sequence, a step's number, or what ties a GPU's work to its launch; else -1.
  std::int64_t number = -1;
  float elements = 0;  // of its tensor, or a copy's bytes; 0 if the trace does not say
  Role role = Role::unused;
  std::uint8_t element_bytes = 1;

  double bytes() const { return 1.0 * elements * element_bytes; }
};

struct ProcessGroup {
  std::string name;
  int size = 0;  // 0 if the trace does not say
};

// Times count from the first event in the file. Each list is in the order of its events' beginnings.
struct Trace {
  std::filesystem::path path;
  std::optional<int> rank;  // a single process has none
  int world_size = 1;
  std::string backend;
  std::int64_t process = 0;
  std::map<std::uint32_t, std::string> gpu_names;
  RecorderFacts recorder;

  std::vector<Event> operators;  // none that is within another
  std::vector<Event> scopes;
  std::vector<Event> calls;
  std::vector<Event> gpu_work;
  std::map<std::int64_t, ProcessGroup> groups;  // of the collective kernels, by their number
  std::deque<std::string> names;                // without control characters

  // What the profiler had to record, kept or not.
  std::size_t operator_count = 0;
  std::size_t call_count = 0;
  std::size_t python_count = 0;
  Intervals profiler_time;  // for which it says that it held the job up

  const std::string& name_of(const Event& event) const { return names[event.name]; }
};

// Any fault of the file is an InputError.
Trace read_trace(const std::filesystem::path& path);

}  // namespace lockstep::kineto

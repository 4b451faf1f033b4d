// Reads a file in Chrome's trace format, plain or gzipped, in constant memory.
#pragma once

#include <simdjson.h>

#include <filesystem>
#include <functional>

namespace lockstep::kineto {

// Calls `take_events` with each run of the list `traceEvents`, in order, and then `take_fields` with the rest of the
// document. Throws NotATrace for JSON that has no such list, and an InputError for any other fault.
void stream_events(const std::filesystem::path& path, const std::function<void(simdjson::dom::array)>& take_events,
                   const std::function<void(simdjson::dom::element)>& take_fields);

}  // namespace lockstep::kineto

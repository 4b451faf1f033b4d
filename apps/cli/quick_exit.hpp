#pragma once

namespace lockstep {

// Ends the process without waiting for the kernel to release its memory and its devices, which takes the GPU's driver
// about a tenth of a second even once the context is closed. A child that shares them ends just after, and waits for
// that instead. It runs no destructor and no exit handler, so every file that matters must be closed.
[[noreturn]] void exit_before_cleanup(int status);

}  // namespace lockstep

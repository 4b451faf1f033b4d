#pragma once

#include "engine/run/folder_writer.hpp"
#include "engine/run/front_end.hpp"
#include "engine/run/run_clock.hpp"

namespace lockstep {

// What is left of a run after its last use of the model, the device and the other ranks. The program closes those while
// the files are still being written, and only then finishes this. So the summary can tell how long closing took, and
// nothing follows it but the exit. Only rank 0 has one.
class RunEnding : public Immovable {
 public:
  // `replaces` is false for a stopped run that leaves a finished one's files in place.
  RunEnding(std::unique_ptr<FolderWriter> writer, RunRecord record, bool replaces, const RunClock& clock,
            FrontEnd& front_end);

  bool on_gpu() const { return record_.on_gpu(); }
  // Waits for the files, diagnoses the run, writes its report and its summary, and shows them.
  void finish(const ProcessStart& start);

 private:
  void read_clock(const ProcessStart& start);

  RunRecord record_;
  bool replaces_;
  RunClock clock_;
  const Spelling& spelling_;
  FrontEnd::ShowEnd show_end_;
  std::unique_ptr<FolderWriter> writer_;  // last, as its work refers to the record
};

}  // namespace lockstep

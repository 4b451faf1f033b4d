#include "engine/run/run_ending.hpp"

#include <nlohmann/json.hpp>

#include "engine/diagnosis/findings.hpp"
#include "engine/record/summary.hpp"
#include "engine/report/page.hpp"

namespace lockstep {

RunEnding::RunEnding(std::unique_ptr<FolderWriter> writer, RunRecord record, bool replaces, const RunClock& clock,
                     FrontEnd& front_end)
    : record_(std::move(record)),
      replaces_(replaces),
      clock_(clock),
      spelling_(front_end.spelling()),
      show_end_(front_end.prepare_end()),
      writer_(std::move(writer)) {
  if (!replaces_) return;
  writer_->save([this](const RunFolder& folder) {
    const auto ranks = static_cast<int>(record_.profile.ranks.size());
    write_file_atomically(folder.path() / "trace.json", trace_json(record_.timeline, ranks, record_.rehearsed()));
    if (const std::optional<Validation>& validation = record_.result.validation;
        validation && !validation->examples.empty()) {
      write_file_atomically(folder.path() / kExamplesName, examples_text(validation->examples));
    } else {
      std::filesystem::remove(folder.path() / kExamplesName);
    }
    record_.curves = read_curves(folder.path() / "metrics.jsonl", record_.result.warmup_steps);
  });
}

void RunEnding::finish(const ProcessStart& start) {
  clock_.lap(RunPart::closing);
  writer_->wait();
  record_.profile.background_writing_ms = writer_->busy_ms();
  read_clock(start);
  const std::vector<std::string> notes = std::exchange(record_.diagnosis, diagnose_run(record_.profile)).notes;
  record_.diagnosis.notes.insert(record_.diagnosis.notes.begin(), notes.begin(), notes.end());
  if (replaces_) {
    writer_->save([&](const RunFolder& folder) {
      record_.folder = folder.path();
      record_.name = std::filesystem::weakly_canonical(record_.folder).filename().string();
      write_file_atomically(folder.path() / "report.html",
                            render_report({.title = record_.name, .runs = {record_}}, spelling_));
      read_clock(start);
      folder.write_summary(json_text(summary_json(record_, spelling_)));
    });
    writer_->wait();
  }
  show_end_(record_, writer_->folder());
}

void RunEnding::read_clock(const ProcessStart& start) {
  clock_.lap(RunPart::saving);
  clock_.store_in(record_.profile, start);
}

}  // namespace lockstep

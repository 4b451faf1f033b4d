#pragma once

#include "apps/cli/flags.hpp"
#include "apps/cli/progress.hpp"
#include "engine/run/training_run.hpp"

namespace lockstep {

// What a trainer prints, from its opening lines to its closing account.
class Console final : public FrontEnd {
 public:
  Console(const Flags& flags, const TrainingOptions& options, const Platform& platform, const Model& model,
          const SequenceData& data)
      : flags_(flags), options_(options), device_(platform.device().info()), model_(model), data_(data) {}

  const Spelling& spelling() const override;
  Arguments arguments() const override { return flags_.arguments(); }
  std::string config(const RunSetup& setup, Index first_step, Index steps) const override;
  Settings settings() const override;
  std::string changes_since(const Settings& stored) const override;
  bool output_failed() const override { return static_cast<bool>(error_); }

  void show_start(const RunRecord& run, Index first_step, Index steps) override;
  void show_step(const StepReport& report) override { say(progress_->on_step(report)); }
  void show_epoch(const EpochResult& epoch) override { say(progress_->on_epoch(epoch)); }
  void end_progress() override { say(progress_ ? progress_->close() : ""); }
  ShowEnd prepare_end() const override;
  void show_already_finished(const RunFolder& folder, const std::vector<std::string>& notes) override;

 private:
  void say(const std::string& text);
  const char* sample_noun() const;

  const Flags& flags_;
  const TrainingOptions& options_;
  const DeviceInfo& device_;
  const Model& model_;
  const SequenceData& data_;
  std::optional<Progress> progress_;
  std::size_t notes_shown_ = 0;
  std::error_code error_;
};

}  // namespace lockstep

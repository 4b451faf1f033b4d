#include "engine/run/folder_writer.hpp"

#include <fmt/format.h>

#include "kernels/runtime/clock.hpp"

namespace lockstep {

Index FolderWriter::begin(Index step, Index steps_per_epoch, TensorFile model) {
  saved_step_ = step;
  model_ = std::move(model);
  return folder_.begin(step, steps_per_epoch);
}

void FolderWriter::save_checkpoint(Checkpoint checkpoint) {
  queue([this, snapshot = std::move(checkpoint)]() mutable {
    const Index step = snapshot.position.step;
    const auto explained = [&](const std::function<void()>& work) {
      try {
        work();
      } catch (const std::runtime_error& error) {
        throw std::runtime_error(
            fmt::format("no checkpoint of step {}: {}{}", step, error.what(), last_checkpoint_note()));
      }
    };
    TensorFile file;
    explained([&] { file = checkpoint_file(std::move(snapshot)); });
    use_folder([&] { explained([&] { write_checkpoint(folder_.prepare_checkpoint(), file); }); }, &file);
    saved_step_ = step;
  });
}

void FolderWriter::save_model(Tensors weights) {
  queue([this, snapshot = std::move(weights)]() mutable {
    has_weights_ = !snapshot.empty();
    model_.tensors.merge(snapshot);
    use_folder([&] {
      folder_.take_over();
      if (has_weights_) return write_safetensors(folder_.path() / kModelName, model_);
      std::filesystem::remove(folder_.path() / kModelName);
    });
  });
}

void FolderWriter::save(std::function<void(const RunFolder&)> write) {
  queue([this, work = std::move(write)] { use_folder([&] { work(folder_); }); });
}

void FolderWriter::wait_quietly() {
  thread_.submit([] {}).wait();
}

void FolderWriter::wait() {
  wait_quietly();
  failure_.rethrow();
}

std::string FolderWriter::last_checkpoint_note() const {
  const auto path = saved_step_ > 0 ? folder_.latest_checkpoint() : std::nullopt;
  if (!path) return "";
  return fmt::format(". The checkpoint of step {} stands, in {}", saved_step_,
                     (folder_.name() / path->filename()).string());
}

void FolderWriter::queue(std::function<void()> task) {
  thread_.submit([this, work = std::move(task)] {
    const Clock::time_point start = Clock::now();
    bool succeeded = false;
    failure_.run([&] {
      work();
      succeeded = true;
    });
    failed_ = !succeeded;
    busy_ms_ += ms_between(start, Clock::now());
  });
}

void FolderWriter::use_folder(const std::function<void()>& write, TensorFile* checkpoint) {
  try {
    folder_.use(write);
  } catch (const std::runtime_error&) {
    if (!folder_.was_removed()) throw;
    const std::string rescued = checkpoint != nullptr || has_weights_ ? rescue(checkpoint) : "";
    throw std::runtime_error(
        fmt::format("the folder {} was removed during the run{}", folder_.name().string(), rescued));
  }
}

// Returns the end of a message.
std::string FolderWriter::rescue(TensorFile* checkpoint) try {
  const std::filesystem::path other = create_new_folder("rescued-");
  if (checkpoint != nullptr) {
    write_checkpoint(other / kCheckpointName, *checkpoint);
    model_.tensors.merge(checkpoint_in(std::move(*checkpoint), kCheckpointName).weights);
  }
  write_safetensors(other / kModelName, model_);
  return fmt::format("; the weights were saved in {} instead", other.string());
} catch (const std::runtime_error& error) {
  return fmt::format(", and the weights could not be saved under runs/ either: {}", error.what());
}

}  // namespace lockstep

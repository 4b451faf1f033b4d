#include "engine/train/reconstruction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "engine/io/csv_cell.hpp"
#include "engine/train/inference.hpp"

namespace lockstep {
namespace {

struct Score {
  Index position = 0;
  Index id = 0;
  int steps = 0;
  float error = 0;
};

// Each sample is scored on one rank, in whatever order the source gives.
std::vector<Score> score_all(Platform& platform, const Model& model, SampleSource& source, int micro_batches) {
  std::vector<Score> own;
  infer(platform, model, source, micro_batches, [&](const Batch& batch, ConstMatrix outputs) {
    const PackedIndex& index = batch.layout.host;
    const std::vector<float> errors = sample_errors(batch, outputs, platform.compute());
    for (int slot = 0; slot < index.sequences; ++slot) {
      own.push_back({source.origin_of(index.ids[slot]).position, index.ids[slot], index.lengths[slot], errors[slot]});
    }
  });

  std::vector<Score> all;
  const std::string own_bytes(reinterpret_cast<const char*>(own.data()), own.size() * sizeof(Score));
  for (const std::string& bytes : platform.world().gather(own_bytes)) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Score)) {
      std::memcpy(&all.emplace_back(), bytes.data() + at, sizeof(Score));
    }
  }
  std::ranges::sort(all, {}, [](const Score& score) { return std::pair{score.position, score.id}; });
  return all;
}

}  // namespace

std::vector<float> sample_errors(const Batch& batch, ConstMatrix outputs, Stream& stream) {
  const std::vector<float> given = download<float>(outputs, stream);
  const std::vector<float> wanted = download<float>(batch.targets, stream);
  const PackedIndex& index = batch.layout.host;
  std::vector<float> errors(index.sequences);
  for (int slot = 0; slot < index.sequences; ++slot) {
    double sum = 0;
    for (int step = 0; step < index.lengths[slot]; ++step) {
      const Index first = index.row(slot, step) * outputs.cols;
      for (Index at = first; at < first + outputs.cols; ++at) {
        const double difference = static_cast<double>(given[at]) - wanted[at];
        sum += difference * difference;
      }
    }
    errors[slot] = static_cast<float>(sum / static_cast<double>(index.lengths[slot] * outputs.cols));
  }
  return errors;
}

std::string reconstruction_errors(Platform& platform, const Model& model, SequenceData& data, int micro_batches) {
  std::string text = "id,error,steps,set,place\n";
  for (const auto& [set, source] : {std::pair{"train", data.train.get()}, {"valid", data.valid.get()}}) {
    if (source == nullptr) continue;
    const std::vector<Score> scores = score_all(platform, model, *source, micro_batches);
    if (!platform.world().is_root()) continue;
    for (const Score& score : scores) {
      const SampleOrigin origin = source->origin_of(score.id);
      text +=
          fmt::format("{},{},{},{},{}\n", csv_cell(origin.id), score.error, score.steps, set, csv_cell(origin.name));
    }
  }
  return platform.world().is_root() ? text : "";
}

}  // namespace lockstep

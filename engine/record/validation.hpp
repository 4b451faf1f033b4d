// How validation is stored: in summary.json, by epoch in epochs.jsonl, and its examples in a file of their own.
#pragma once

#include <filesystem>

#include "engine/record/result.hpp"

namespace lockstep {

class JsonField;

constexpr const char* kEpochsName = "epochs.jsonl";
constexpr const char* kExamplesName = "validation-examples.json";

struct EpochResult {
  Index epoch = 0;        // from 1
  Index step = 0;         // its last
  double train_loss = 0;  // the mean of its steps' losses
  Validation validation;  // only the overall scores are stored
};

// This leaves out the examples.
void bind_validation(const JsonField& json, Validation& validation);
void bind_epoch(const JsonField& json, EpochResult& epoch);

std::string epoch_line(EpochResult epoch);
// Lines that cannot be read are left out. A missing file has none.
std::vector<EpochResult> read_epochs(const std::filesystem::path& file);

std::string examples_text(std::vector<ExampleSeries> examples);
// Returns what is wrong with the file, if anything is. A missing file has no examples.
std::string read_examples(const std::filesystem::path& file, std::vector<ExampleSeries>& examples);

}  // namespace lockstep

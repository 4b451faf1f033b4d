#pragma once

#include "engine/run/model_file.hpp"
#include "engine/train/platform.hpp"
#include "models/registry.hpp"

namespace lockstep {

// A built-in model that was trained on a file, as model.safetensors holds it.
class SavedModel {
 public:
  // The path is a run's folder, or the file itself. Any other model is an InputError that says what to do.
  explicit SavedModel(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const ModelKind& kind() const { return *kind_; }
  const DataRecipe& recipe() const { return recipe_; }
  // For images, its inputs and outputs are the channels of one pixel.
  const DataShape& shape() const { return shape_; }
  bool takes_single_rows() const { return kind_->samples == SampleKind::row; }

  // Returns the model with its weights, for samples of up to `longest` steps or images of this size. Call it once.
  std::unique_ptr<Model> build(int longest, Platform& platform, ImageSize size = {1, 1});

 private:
  void require_tensors(const std::vector<NamedParameter>& parameters) const;

  std::filesystem::path path_;
  TensorFile file_;
  const ModelKind* kind_;
  DataRecipe recipe_;
  DataShape shape_;
};

}  // namespace lockstep

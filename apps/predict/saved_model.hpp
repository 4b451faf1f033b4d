// A trained model as model.safetensors holds it. To serve another kind of model, add a line to kKinds.
#pragma once

#include "engine/run/model_file.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::predict {

class SavedModel {
 public:
  // Of a run's folder, or of the file itself. A model that cannot be served is an InputError that says what can.
  explicit SavedModel(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const DataRecipe& recipe() const { return recipe_; }
  const DataShape& shape() const { return shape_; }
  bool takes_single_rows() const;

  // With its weights, for samples of up to `longest` steps. Call it once.
  std::unique_ptr<Model> build(int longest, Platform& platform);

 private:
  std::filesystem::path path_;
  TensorFile file_;
  DataRecipe recipe_;
  DataShape shape_;
};

}  // namespace lockstep::predict

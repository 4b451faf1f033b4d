#include "apps/predict/saved_model.hpp"

#include <fmt/format.h>

#include <array>

#include "engine/data/text/words.hpp"
#include "engine/io/parse_number.hpp"
#include "models/lstm.hpp"
#include "models/mlp.hpp"

namespace lockstep::predict {
namespace {

std::string entry(const TensorFile& file, const std::string& key) {
  return file.metadata.contains(key) ? file.metadata.at(key) : "";
}

// A model is built only at sizes that its file has the weights for, so a damaged number cannot ask for terabytes.
void expect_tensor(const TensorFile& file, const std::string& name, const std::vector<Index>& shape) {
  const auto found = file.tensors.find(name);
  if (found != file.tensors.end() && found->second.shape == shape) return;
  throw InputError(fmt::format("it is damaged: its tensor {} is missing, or not of the size that it states", name));
}

Index size_entry(const TensorFile& file, const std::string& key, Index most) {
  const Index size = parse_number<Index>(entry(file, key)).value_or(0);
  if (size < 1 || size > most)
    throw InputError(fmt::format("it is damaged: its {} is {}", key, excerpt(entry(file, key))));
  return size;
}

std::unique_ptr<Model> build_lstm(const TensorFile& file, const DataShape& shape, Platform& platform) {
  constexpr std::array kPoolings{Pooling::mean, Pooling::last, Pooling::none};
  const auto* pooling = std::ranges::find(kPoolings, entry(file, "pool"), [](Pooling each) { return name_of(each); });
  if (pooling == kPoolings.end())
    throw InputError(fmt::format("it is damaged: its pool is {}", excerpt(entry(file, "pool"))));
  const LstmOptions options{.hidden = size_entry(file, "hidden", INT32_MAX),
                            .layers = static_cast<int>(size_entry(file, "layers", INT32_MAX)),
                            .directions = static_cast<int>(size_entry(file, "directions", 2)),
                            .pooling = *pooling};
  const Index gates = 4 * options.hidden;
  expect_tensor(file, "lstm.weight_ih_l0", {gates, shape.inputs});
  for (int depth = 0; depth < options.layers; ++depth) {
    expect_tensor(file, fmt::format("lstm.weight_hh_l{}", depth), {gates, options.hidden});
  }
  expect_tensor(file, "head.weight", {shape.outputs, options.directions * options.hidden});
  return std::make_unique<LstmModel>(options, shape, platform);
}

std::unique_ptr<Model> build_mlp(const TensorFile& file, const DataShape& shape, Platform& platform) {
  const MlpOptions options = MlpOptions::from(file.metadata);
  const std::vector<Index>& widths = options.widths;
  if (widths.size() < 2 || widths.front() != shape.inputs || widths.back() != shape.outputs) {
    throw InputError("it is damaged: its widths do not go with its normalisation");
  }
  for (std::size_t depth = 0; depth + 1 < widths.size(); ++depth) {
    expect_tensor(file, fmt::format("layers.{}.weight", depth), {widths[depth + 1], widths[depth]});
  }
  return std::make_unique<MlpModel>(options, platform);
}

struct Kind {
  std::string_view name;  // the file's "model"
  std::unique_ptr<Model> (*build)(const TensorFile&, const DataShape&, Platform&) = nullptr;
  bool single_rows = false;
  const char* instead = nullptr;  // without `build`
};

constexpr std::array kKinds{
    Kind{"lstm", build_lstm},
    Kind{"mlp", build_mlp, true},
    Kind{.name = "conv",
         .instead = "this one is from train_conv and makes images; its tensors load into nn.Conv2d in PyTorch"},
    Kind{.name = "attention",
         .instead =
             "this one is an autoencoder; run train_attention --train DATA --init MODEL --steps 0 --errors FILE.csv"},
};

const Kind& kind_in(const TensorFile& file) {
  const std::string name = entry(file, "model");
  const auto* kind = std::ranges::find(kKinds, name, &Kind::name);
  if (name.empty()) {
    throw InputError(
        "it has weights but no record of its model or data; make a run of it with train_lstm --train DATA --init FILE "
        "--steps 0");
  }
  if (kind == kKinds.end())
    throw InputError(fmt::format("its model is {}, and predict serves lstm and mlp", excerpt(name)));
  if (kind->build == nullptr) throw InputError(fmt::format("predict serves lstm and mlp, and {}", kind->instead));
  return *kind;
}

template <class Work>
auto naming(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

std::filesystem::path model_file_of(const std::filesystem::path& path) {
  std::error_code absent;
  if (!std::filesystem::is_directory(path, absent)) return path;
  std::filesystem::path file = path / "model.safetensors";
  if (std::filesystem::exists(file, absent)) return file;
  throw InputError(fmt::format("{} has no model.safetensors; give the folder of a finished run", path.string()));
}

}  // namespace

SavedModel::SavedModel(const std::filesystem::path& path) : path_(model_file_of(path)), file_(read_safetensors(path_)) {
  naming(path_, [&] { kind_in(file_); });
  std::optional<DataRecipe> recipe = data_recipe_in(file_, path_);
  if (!recipe) {
    throw InputError(fmt::format("{}: it was trained on the built-in workload, not on a file; train one with --train",
                                 path_.string()));
  }
  recipe_ = std::move(*recipe);
  const bool classify = !recipe_.classes.empty();
  shape_ = {classify ? Task::classify : Task::regress, std::ssize(recipe_.normalization.inputs.mean),
            classify ? std::ssize(recipe_.classes) : std::ssize(recipe_.normalization.targets.mean),
            entry(file_, "pool") == "none"};
  const std::optional<TableColumns>& columns = recipe_.rules.columns;
  if (shape_.inputs == 0 || shape_.outputs == 0 ||
      (columns && std::ssize(columns->targets) != (classify ? 1 : shape_.outputs))) {
    throw InputError(
        fmt::format("{}: it is damaged: its classes, columns and normalisation do not go together", path_.string()));
  }
}

bool SavedModel::takes_single_rows() const { return kind_in(file_).single_rows; }

std::unique_ptr<Model> SavedModel::build(int longest, Platform& platform) {
  shape_.longest = longest;
  std::unique_ptr<Model> model = naming(path_, [&] { return kind_in(file_).build(file_, shape_, platform); });
  model->parameters().upload(take_weights(file_, *model, path_), platform.compute());
  return model;
}

}  // namespace lockstep::predict

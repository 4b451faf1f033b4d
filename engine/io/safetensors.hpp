// The safetensors format: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

struct StoredTensor {
  std::vector<Index> shape;
  std::vector<float> values;
};

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Reads F32, F64, F16 and BF16 tensors as fp32. Anything wrong with the file is an InputError.
TensorFile read_safetensors(const std::filesystem::path& path);

// Writes F32 tensors, atomically.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace lockstep

// The safetensors format: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

struct StoredTensor {
  std::vector<Index> shape;
  std::vector<float> values;
};

using TensorMetadata = std::map<std::string, std::string>;

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  TensorMetadata metadata;
};

// Reads F32, F64, F16 and BF16 tensors as fp32. Anything wrong with the file is an InputError.
TensorFile read_safetensors(const std::filesystem::path& path);
// Reads no more of the file than its header.
TensorMetadata read_safetensors_metadata(const std::filesystem::path& path);

// Writes F32 tensors, atomically. If there is `final_metadata`, it is called once they are written, and its result
// takes the place of the file's metadata, which must be as long.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file,
                       const std::function<TensorMetadata()>& final_metadata = {});

}  // namespace lockstep

#include "engine/io/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "engine/io/files.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/host_floats.hpp"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");
constexpr const char* kMetadataKey = "__metadata__";
constexpr std::uint64_t kLargestHeader = 100'000'000;  // the format's own limit

template <class Stored, class Widen>
std::vector<float> decode_as(std::string_view bytes, const Widen& widen) {
  if (bytes.size() % sizeof(Stored) != 0) throw InputError("its bytes are not a whole number of values");
  std::vector<float> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes.data() + i * sizeof stored, sizeof stored);
    values[i] = static_cast<float>(widen(stored));
  }
  return values;
}

std::vector<float> decode(const std::string& dtype, std::string_view bytes) {
  if (dtype == "F32") return decode_as<float>(bytes, std::identity{});
  if (dtype == "F64") return decode_as<double>(bytes, std::identity{});
  if (dtype == "F16") return decode_as<Float16>(bytes, std::identity{});
  if (dtype == "BF16")
    return decode_as<std::uint16_t>(bytes, [](std::uint16_t bits) { return BFloat16{bits}.to_float(); });
  throw InputError(fmt::format("its type is {}, not F32, F64, F16 or BF16", dtype));
}

std::vector<Index> sizes_in(const nlohmann::json& list) {
  std::vector<Index> sizes;
  for (const nlohmann::json& size : list.get_ref<const nlohmann::json::array_t&>()) {
    if (!size.is_number_unsigned() || size.get<Index>() < 0) throw InputError("a size is not a whole number");
    sizes.push_back(size.get<Index>());
  }
  return sizes;
}

// `unclaimed` is the data that earlier tensors have not used. It keeps a header from naming the same bytes many times.
StoredTensor read_tensor(const nlohmann::json& entry, std::string_view data, Index& unclaimed) {
  const std::vector<Index> offsets = sizes_in(entry.at("data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw InputError("its offsets are not a range");
  if (offsets[1] > std::ssize(data))
    throw InputError("it ends past the end of the file, which may have been cut short");
  unclaimed -= offsets[1] - offsets[0];
  if (unclaimed < 0) throw InputError("it overlaps another tensor");

  StoredTensor tensor{sizes_in(entry.at("shape")),
                      decode(entry.at("dtype").get<std::string>(), data.substr(offsets[0], offsets[1] - offsets[0]))};
  double count = 1;  // cannot overflow into a match
  for (const Index size : tensor.shape) count *= static_cast<double>(size);
  if (count != static_cast<double>(tensor.values.size())) throw InputError("its shape does not match its bytes");
  return tensor;
}

// With its length before it.
std::string header_of(const TensorFile& file, const TensorMetadata& metadata) {
  nlohmann::json header{{kMetadataKey, metadata}};
  std::size_t data_bytes = 0;
  for (const auto& [name, tensor] : file.tensors) {
    const std::size_t end = data_bytes + tensor.values.size() * sizeof(float);
    header[name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {data_bytes, end}}};
    data_bytes = end;
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), 8), ' ');  // aligns the data for readers that map the file
  const std::uint64_t header_bytes = text.size();
  return std::string(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes) + text;
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  const auto fail = [&](const std::string& problem) {
    throw InputError(fmt::format("{}: {}", path.string(), problem));
  };
  if (bytes.starts_with("PK\x03\x04")) {
    fail("this is a torch.save archive; convert it with safetensors.torch.save_file(torch.load(FILE), NEW_FILE)");
  }
  std::uint64_t header_bytes = std::numeric_limits<std::uint64_t>::max();
  if (bytes.size() >= sizeof header_bytes) std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  const std::string_view rest = std::string_view(bytes).substr(std::min(bytes.size(), sizeof header_bytes));
  if (header_bytes > rest.size()) fail("this is not a safetensors file, or it was cut short");
  if (header_bytes > kLargestHeader) fail("its header is over the limit of 100 MB");
  const auto header = nlohmann::json::parse(rest.substr(0, header_bytes), nullptr, false);
  if (!header.is_object()) fail("this is not a safetensors file: its header is not a JSON object");

  const std::string_view data = rest.substr(header_bytes);
  Index unclaimed = std::ssize(data);
  TensorFile file;
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name != kMetadataKey) {
        file.tensors.emplace(name, read_tensor(entry, data, unclaimed));
      } else if (!entry.is_null()) {
        entry.get_to(file.metadata);
      }
    } catch (const InputError& error) {
      fail(fmt::format("the tensor {} cannot be read: {}", name, error.what()));
    } catch (const nlohmann::json::exception&) {
      fail(fmt::format("the header's entry for {} is malformed", name));
    }
  }
  return file;
}

TensorMetadata read_safetensors_metadata(const std::filesystem::path& path) {
  InputFile file(path);
  std::string bytes;
  std::uint64_t header_bytes = 0;
  if (file.read_into(bytes, sizeof header_bytes)) std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  bytes.clear();
  if (header_bytes <= kLargestHeader) file.read_into(bytes, header_bytes);
  try {
    return nlohmann::json::parse(bytes).at(kMetadataKey).get<TensorMetadata>();
  } catch (const nlohmann::json::exception&) {
    throw InputError(fmt::format("{}: this is not a safetensors file with metadata", path.string()));
  }
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& file,
                       const std::function<TensorMetadata()>& final_metadata) {
  write_file_atomically(path, [&](OutputFile& output) {
    const std::string header = header_of(file, file.metadata);
    output.write(header);
    for (const auto& [name, tensor] : file.tensors)
      output.write({reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float)});
    if (!final_metadata) return;
    const std::string final_header = header_of(file, final_metadata());
    require(final_header.size() == header.size(), "the final metadata is as long as the first");
    output.overwrite_start(final_header);
  });
}

}  // namespace lockstep

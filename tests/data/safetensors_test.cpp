#include "engine/io/safetensors.hpp"

#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "tests/data/reader_trials.hpp"
#include "tests/data/reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string file_of(const std::string& header, const std::string& data) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

TEST(Safetensors, WhatIsWrittenIsReadBack) {
  const TemporaryFolder folder;
  write_safetensors(folder.path() / "w", {{{"b", {{2, 1}, {1.5F, -2}}}, {"a", {{1}, {3}}}}, {{"key", "\"quoted\""}}});
  const TensorFile file = read_safetensors(folder.path() / "w");
  EXPECT_THAT(file.tensors.at("b").shape, ElementsAre(2, 1));
  EXPECT_THAT(file.tensors.at("b").values, ElementsAre(1.5, -2));
  EXPECT_THAT(file.tensors.at("a").values, ElementsAre(3));
  EXPECT_EQ(file.metadata.at("key"), "\"quoted\"");
}

TEST(Safetensors, OtherFloatTypesAreWidened) {
  const TemporaryFolder folder;
  const std::string header = R"({"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                             R"("b":{"dtype":"BF16","shape":[1],"data_offsets":[4,6]},)"
                             R"("d":{"dtype":"F64","shape":[],"data_offsets":[6,14]}})";
  const TensorFile file =
      read_safetensors(folder.write("w", file_of(header, {"\0\xc1\1\0\xc0\x3f\0\0\0\0\0\0\x08\x40", 14})));
  EXPECT_THAT(file.tensors.at("h").values, ElementsAre(-2.5, 0x1p-24));
  EXPECT_THAT(file.tensors.at("b").values, ElementsAre(1.5));
  EXPECT_THAT(file.tensors.at("d").values, ElementsAre(3));
}

TEST(Safetensors, MalformedFilesAreRejectedWithTheirCause) {
  const TemporaryFolder folder;
  const auto tensor = [](const std::string& fields) { return file_of("{\"t\":{" + fields + "}}", "12345678"); };
  const std::vector<std::pair<std::string, const char*>> files{
      {"", "not a safetensors file"},
      {"PK\x03\x04 and so on", "torch.save archive"},
      {std::string(8, '\xff') + "{}", "cut short"},
      {file_of("[1]", ""), "not a JSON object"},
      {tensor(R"("dtype":"F32")"), "entry for t is malformed"},
      {tensor(R"("dtype":"I64","shape":[1],"data_offsets":[0,8])"), "its type is I64"},
      {tensor(R"("dtype":"F32","shape":[3],"data_offsets":[0,12])"), "past the end"},
      {tensor(R"("dtype":"F32","shape":[-2],"data_offsets":[0,8])"), "not a whole number"},
      {tensor(R"("dtype":"F32","shape":[4611686018427387905,2,2],"data_offsets":[0,8])"), "does not match its bytes"},
  };
  for (const auto& each : files) {
    EXPECT_THAT(input_error_of([&] { read_safetensors(folder.write("w", each.first)); }), HasSubstr(each.second));
  }
}

TEST(Safetensors, EveryTruncationIsRejected) {
  const TemporaryFolder folder;
  const std::string whole = read_file(fixture("pytorch/regress-1.initial.safetensors"));
  for (std::size_t size = 0; size < whole.size(); size += 13) {
    ASSERT_THAT(input_error_of([&] { read_safetensors(folder.write("w", whole.substr(0, size))); }),
                HasSubstr("cut short"));
  }
}

TEST(Safetensors, RandomTensorsAreReadBack) {
  const TemporaryFolder folder;
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    TensorFile file;
    for (int left = dice.below(5); left > 0; --left) {
      StoredTensor tensor{.values = {0}};
      for (int axes = dice.below(4); axes > 0; --axes) {
        tensor.values.resize(tensor.values.size() * tensor.shape.emplace_back(dice.below(5)));
      }
      for (float& value : tensor.values) value = static_cast<float>(dice.below(1 << 24)) / 7;
      file.tensors[dice.among({"a", "a.b", "\"", "caf\u00e9", ""})] = tensor;
    }
    write_safetensors(folder.path() / "w", file);
    const TensorFile read = read_safetensors(folder.path() / "w");
    ASSERT_EQ(read.tensors.size(), file.tensors.size());
    for (const auto& [name, tensor] : file.tensors) {
      EXPECT_EQ(read.tensors.at(name).shape, tensor.shape);
      EXPECT_EQ(read.tensors.at(name).values, tensor.values);
    }
  }
}

TEST(Safetensors, ADamagedFileIsRejectedOrGivesSoundTensors) {
  const ReaderTrials trials;
  try_damaged({read_file(fixture("format-1/model.safetensors")),
               file_of(R"({"h":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]}})", "12345678")},
              2000, std::bind_front(&ReaderTrials::safetensors, &trials));
}

TEST(Files, AFailedAtomicWriteLeavesTheOldFile) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("w", "old");
  std::filesystem::create_symlink("/dev/full", folder.path() / "w.partial");
  EXPECT_THROW(write_file_atomically(path, "new"), std::system_error);
  EXPECT_EQ(read_file(path), "old");
}

}  // namespace
}  // namespace lockstep::testing

#include "apps/mystery/sealed_answer.hpp"

#include <fmt/format.h>

#include <charconv>
#include <random>

#include "engine/io/files.hpp"
#include "engine/record/json_field.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::mystery {
namespace {

constexpr int kMysteryFormat = 1;
constexpr const char* kMysteryFile = "mystery.json";

// Doing it twice gives the text back.
std::string scrambled(std::string text, std::uint32_t seed) {
  std::mt19937 random(seed);
  for (char& byte : text) byte = static_cast<char>(static_cast<unsigned char>(byte) ^ random());
  return text;
}

std::string to_hex(const std::string& bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

std::string from_hex(const std::string& digits) {
  std::string bytes;
  for (std::size_t place = 0; place < digits.size(); place += 2) {
    unsigned char byte = 0;
    const char* const pair = &digits[place];
    if (place + 1 == digits.size() || std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2)
      throw DamagedField("sealed is not hexadecimal");
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

Json parse_shallow(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    check_nesting(depth);
    return true;
  });
}

// A parser's message would quote the text, and so the answer.
void unseal(const std::string& digits, SealedAnswer& sealed) try {
  Json contents = parse_shallow(scrambled(from_hex(digits), sealed.seed));
  const JsonField json(&contents, JsonField::Direction::read);
  json.required("cause", sealed.answer.cause);
  json.optional("rank", sealed.answer.rank, NumberRange{.most = kRanks - 1});
  json.required("summary", sealed.summary);
  if (find_suspect(sealed.answer.cause) == nullptr) throw DamagedField("its cause is not one that this version has");
} catch (const Json::exception&) {
  throw DamagedField("sealed or seed has been changed");
}

}  // namespace

void write_sealed_answer(const std::filesystem::path& folder, const SealedAnswer& sealed) {
  Json contents{{"cause", sealed.answer.cause}, {"summary", sealed.summary}};
  if (sealed.answer.rank) contents["rank"] = *sealed.answer.rank;
  write_file_atomically(folder / kMysteryFile,
                        json_text({{"format", kMysteryFormat},
                                   {"seed", sealed.seed},
                                   {"sealed", to_hex(scrambled(contents.dump(), sealed.seed))}}));
}

SealedAnswer read_sealed_answer(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / kMysteryFile;
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) {
    throw InputError(
        fmt::format("there is no mystery in {}; make one first, with lockstep mystery SEED", folder.string()));
  }
  const auto damaged = [&](const std::exception& error) {
    return InputError(fmt::format("{} is damaged: {:.200}", file.string(), error.what()));
  };
  try {
    Json document = parse_shallow(read_file(file));
    const JsonField json(&document, JsonField::Direction::read);
    int format = 0;
    json.required("format", format, NumberRange{.least = 1});
    if (format > kMysteryFormat) {
      throw InputError(fmt::format("{} has format {}, and this version reads up to {}; use a later one", file.string(),
                                   format, kMysteryFormat));
    }
    SealedAnswer sealed;
    std::string digits;
    json.required("seed", sealed.seed);
    json.required("sealed", digits);
    unseal(digits, sealed);
    return sealed;
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const DamagedField& error) {
    throw damaged(error);
  }
}

}  // namespace lockstep::mystery

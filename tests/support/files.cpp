#include "tests/support/files.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "engine/io/files.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep::testing {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "lockstep-test-XXXXXX";
  require(mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, const std::string& bytes) const {
  OutputFile file(path_ / name);
  file.write(bytes);
  file.flush();
  return path_ / name;
}

std::string input_error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

std::string sorted_ts_text(int sequences) {
  std::string text = "@problemName Sorted\n@classLabel true a b c\n@data\n";
  for (int sequence = 0; sequence < sequences; ++sequence) {
    const int label = 3 * sequence / sequences;
    const int length = 1 + 24 * sequence / sequences;
    for (int channel = 0; channel < 3; ++channel) {
      const RandomKey key = RandomKey().child(sequence).child(channel);
      for (int step = 0; step < length; ++step) {
        text += fmt::format("{:.3f}{}", key.symmetric(step) + (channel == label ? 1.5F : 0.0F),
                            step + 1 < length ? "," : ":");
      }
    }
    text += fmt::format("{}\n", static_cast<char>('a' + label));
  }
  return text;
}

}  // namespace lockstep::testing

#include "engine/predict/output_file.hpp"

#include <dirent.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

namespace fs = std::filesystem;

void check_output_file(Setting setting, const fs::path& path, const OutputFileRules& rules) {
  const auto fail = [&](const std::string& problem) {
    throw InputError(fmt::format("{} {}: {}; choose another file", setting, path.string(), problem));
  };
  std::error_code absent;
  for (const std::optional<fs::path>& input : rules.inputs) {
    if (input && (fs::equivalent(path, *input, absent) || fs::equivalent(path.string() + ".partial", *input, absent)))
      fail("this run reads it");
  }
  if (!rules.extension.empty() && path.extension() != rules.extension) fail("its name must end in " + rules.extension);
  if (fs::exists(path, absent) && !fs::is_regular_file(path, absent)) fail("it is not a plain file");
  const auto folder_of = [&](const fs::path& file) {
    return fs::weakly_canonical(fs::absolute(file).parent_path() / ".", absent) / "";
  };
  if (rules.future_folder && folder_of(*rules.future_folder / "") == folder_of(path)) return;
  if (access(folder_of(path).c_str(), W_OK) != 0)
    fail(fmt::format("cannot write in {}, which is missing or read-only", folder_of(path).string()));
}

void write_output_file(const fs::path& path, const std::function<void(OutputFile&)>& write) {
  const fs::path partial = path.string() + ".partial";
  try {
    fs::remove(partial);  // it could be a link to another file
    OutputFile file(partial);
    write(file);
    file.close();
    fs::rename(partial, path);
    // The new name outlasts a power cut only once its folder is on the disk.
    const Handle<DIR*, closedir> folder(opendir(fs::absolute(path).parent_path().c_str()));
    if (folder && fsync(dirfd(folder.get())) != 0 && errno == EIO)
      throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  } catch (const std::exception&) {
    std::error_code ignored;  // the first failure is the one to report
    fs::remove(partial, ignored);
    throw;
  }
}

}  // namespace lockstep

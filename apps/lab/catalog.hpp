#pragma once

#include <span>
#include <string>
#include <vector>

#include "labs/harness/checker.hpp"

namespace lockstep::lab {

struct TrainingParts;

// One of the training runs that a lab shows side by side.
struct Contender {
  std::string name;
  std::string meaning;
  void (*use)(const Solution&, TrainingParts&) = nullptr;  // null if only the flags set it apart
  std::string flags;
  bool is_students = false;
};

struct Lab {
  std::string name;
  std::string title;
  Checks checks;
  Checks gpu_checks;       // none, or one for each of those; the lab then trains on a GPU too
  std::string crash_hint;  // the usual cause of a bad address

  int ranks = 1;
  std::string training;  // in words
  std::string flags;
  std::vector<Contender> contenders;  // the student's, the engine's, and then others that help to read those two
  bool same_losses = true;            // the first two must have them

  bool needs_gpu() const { return !gpu_checks.empty(); }
  Checks checks_on(DeviceKind device) const { return device == DeviceKind::cpu ? checks : gpu_checks; }
};

// In the order of the course.
const std::vector<Lab>& all_labs();
// An unknown name is an InputError.
const Lab& lab_named(const std::string& name);

// The files that this program carries: "starters/NAME.cpp", and the headers by the names that include them.
std::string_view starter_of(const Lab& lab);
void write_headers(const std::filesystem::path& folder);

}  // namespace lockstep::lab

#pragma once

#include <fmt/format.h>

#include <cmath>

#include "engine/io/csv_cell.hpp"
#include "engine/io/files.hpp"

namespace lockstep::predict {

// Writes a prediction file cell by cell.
class CsvLines {
 public:
  explicit CsvLines(OutputFile& file) : file_(file) {}

  void add_text(std::string_view text) { line_.append(csv_cell(text)) += ','; }
  // One that is missing leaves its cell empty.
  void add_number(double number) {
    if (std::isfinite(number)) fmt::format_to(std::back_inserter(line_), "{}", static_cast<float>(number));
    line_ += ',';
  }
  void end_line() {
    line_.back() = '\n';
    file_.write(line_);
    line_.clear();
  }

 private:
  OutputFile& file_;
  std::string line_;
};

}  // namespace lockstep::predict

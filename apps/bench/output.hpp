#pragma once

#include "engine/bench/row.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::bench {

std::string text_heading(const Platform& platform, const std::optional<Ceilings>& ceilings);
// Rows of one benchmark at one shape.
std::string text_rows(const std::vector<Row>& rows);
std::string json_report(const Platform& platform, const std::optional<Ceilings>& ceilings,
                        const std::vector<Row>& rows);

struct Listed {
  std::string name;
  std::string summary;
  std::vector<std::string> versions;
};

std::string listing(const std::vector<Listed>& benchmarks, bool json);

}  // namespace lockstep::bench

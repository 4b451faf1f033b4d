// The readers reject a file beyond these limits. Each is far above what real files hold, and docs/data.md states them.
#pragma once

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

constexpr std::size_t kLongestLine = 64 * kMebibyte;
constexpr Index kMostColumns = 65536;  // of a table; also channels, targets and classes
constexpr Index kLongestSample = Index{1} << 24;
constexpr Index kMostTableRows = 4'000'000'000;   // so that a row's number has 32 bits
constexpr Index kMostFiles = 1 << 20;             // in a folder
constexpr Index kMostSavedStaticCells = 250'000;  // a larger static table is not saved with the model
constexpr Index kMostTitleLines = 1000;
constexpr Index kMostLinesInCell = 1000;

}  // namespace lockstep

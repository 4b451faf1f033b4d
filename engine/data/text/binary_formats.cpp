#include "engine/data/text/binary_formats.hpp"

#include <fmt/format.h>

#include <array>

#include "engine/data/text/words.hpp"
#include "engine/io/files.hpp"

namespace lockstep {
namespace {

struct BinaryFormat {
  std::string_view start;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view kFromWorkbook =
    R"(save it as CSV, from the spreadsheet or with pandas.read_excel(FILE).to_csv("table.csv", index=False))";
constexpr std::string_view kUnpack = "unpack it first";
constexpr BinaryFormat kXlsx{"PK\3\4", "an Excel workbook (xlsx)", kFromWorkbook};
constexpr BinaryFormat kOds{"PK\3\4", "an OpenDocument workbook (ods)", kFromWorkbook};
constexpr std::array<BinaryFormat, 12> kFormats{
    {{"PAR1", "a Parquet file", R"(save it as CSV, with pandas.read_parquet(FILE).to_csv("table.csv", index=False))"},
     {"ARROW1", "a Feather file", R"(save it as CSV, with pandas.read_feather(FILE).to_csv("table.csv", index=False))"},
     {"\xd0\xcf\x11\xe0", "an Excel workbook (xls)", kFromWorkbook},
     {"PK\3\4", "a zip archive", "unpack it first, or if it is a workbook, save it as CSV"},
     {"\x1f\x8b", "compressed with gzip", kUnpack},
     {"BZh", "compressed with bzip2", kUnpack},
     {"\3757zXZ", "compressed with xz", kUnpack},
     {"\x28\xb5\x2f\xfd", "compressed with Zstandard", kUnpack},
     {"\211HDF", "an HDF5 or netCDF file",
      R"(save it as CSV, with xarray.open_dataset(FILE).to_dataframe().to_csv("table.csv"))"},
     {"CDF", "a netCDF file", R"(save it as CSV, with xarray.open_dataset(FILE).to_dataframe().to_csv("table.csv"))"},
     {"MATLAB", "a MATLAB file", "save it as CSV, with writetable"},
     {"SQLite", "an SQLite database", "save it as CSV, with sqlite3 -header -csv FILE 'select * from TABLE'"}}};

}  // namespace

std::string describe_binary_file(const std::filesystem::path& path) {
  constexpr std::size_t kEnoughBytes = 65536;
  std::string bytes;
  std::error_code unreadable;
  if (std::filesystem::is_regular_file(path, unreadable)) InputFile(path).read_into(bytes, kEnoughBytes);  // no pipe
  const auto described = [](const BinaryFormat& format) {
    return fmt::format("this is {}; {}", format.name, format.remedy);
  };
  const auto is_workbook = [&](const BinaryFormat& format, std::string_view extension, std::string_view member) {
    return bytes.starts_with(format.start) &&
           (folded(path.extension().string()) == extension || bytes.find(member) != std::string::npos);
  };
  if (is_workbook(kXlsx, ".xlsx", "xl/work")) return described(kXlsx);
  if (is_workbook(kOds, ".ods", "opendocument.spreadsheet")) return described(kOds);
  for (const BinaryFormat& format : kFormats) {
    if (bytes.starts_with(format.start)) return described(format);
  }
  return "this is not a text file in UTF-8, UTF-16 or Windows-1252; if it is compressed, unpack it first, and if it is "
         "a "
         "workbook or a Parquet file, save it as CSV";
}

}  // namespace lockstep

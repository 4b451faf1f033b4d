// The reader of each format, among which read_data_file chooses. `first` has the lines of the first file.
#pragma once

#include "engine/data/read/data_file.hpp"

namespace lockstep {

// The files that the user's paths stand for.
struct FileList {
  std::vector<std::filesystem::path> paths;  // at least one
  std::filesystem::path name;                // of them all, for messages
  bool is_one_named_file = true;
  std::vector<std::string> notes;
};

// A folder stands for the data files in it, in the natural order of their names.
FileList list_data_files(const std::filesystem::path& path, const ReadOptions& options);

// table/stages.hpp says how tables are read.
DataFile read_tables(TextLines& first, const FileList& files, const ReadOptions& options);

// For a file of another format that has ids and columns as a table does.
void join_static_table(DataFile& file, const ReadOptions& options);

// The .ts format of aeon and sktime. After the header, each line is a sequence: ":" separates its channels, ","
// separates a channel's values, and the label or target comes last.
DataFile read_ts(TextLines& first, const FileList& files, const ReadOptions& options);
// Decides by the file's name, or else by its first lines.
bool is_ts_file(TextLines& lines);

// The .tsf format of the Monash forecasting archive. After the header, each line is a series: its attributes, each
// followed by ":", and its values.
DataFile read_tsf(TextLines& first, const FileList& files, const ReadOptions& options);
bool is_tsf_file(TextLines& lines);

// A .npy array of inputs, with the arrays of its targets and lengths. They stay mapped: only class labels and repaired
// sequences are held in memory.
DataFile read_arrays(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace lockstep

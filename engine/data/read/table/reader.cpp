#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/data/read/formats.hpp"
#include "engine/data/read/table/stages.hpp"
#include "engine/data/read/table/statics.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::vector<Channel> channels_of(const TableColumns& columns, const ReadOptions& options) {
  std::vector<Channel> channels;
  channels.reserve(columns.inputs.size() + columns.targets.size());
  for (const Column& column : columns.inputs)
    channels.push_back({column.name, column.known ? ChannelRole::known : ChannelRole::observed, column.categorical});
  for (const Column& column : columns.targets) {
    if (options.forecasts) channels.push_back({column.name, ChannelRole::target});
  }
  return channels;
}

class TableReader {
 public:
  TableReader(const FileList& files, const ReadOptions& options) : files_(files), options_(options), statics_(options) {
    table_.set.path = files.name;
    table_.set.is_table = true;
  }

  DataFile read(TextLines& first) && {
    read_first(first);
    const ReadOptions further = options_for_further_files();
    for (const fs::path& path : std::span(files_.paths).subspan(1)) read_further(path, further);
    if (table_.set.lines.empty())
      throw InputError(fmt::format("{}: no row has both an id and a time", files_.name.string()));

    TableColumns& columns = choice_.columns;
    settle_names(table_, options_);
    if (!columns.rows_are_sequences) {
      group_rows(table_, *times_, options_);
      times_->record(columns);
      note_ids_in_several_files();
      if (statics_.join(table_.set, columns, table_.notes)) table_.has_gaps = true;
    }
    note_guess_at_rows();
    DataFile file{.set = std::move(table_.set), .columns = columns, .notes = std::move(table_.notes)};
    (columns.rows_are_sequences ? turn_rows_into_sequences : finish_sequences)(file, table_, options_);
    file.details = details();
    return file;
  }

 private:
  void read_first(TextLines& lines) {
    TableLayout layout = find_layout(lines, options_, expected_names(options_));
    choice_ = choose_columns(layout, options_, lines, statics_.names());
    TableColumns& columns = choice_.columns;
    const std::optional<TableColumns>& training = options_.training_columns;
    SequenceSet& set = table_.set;
    set.task = choose_task(layout, columns, options_, lines);
    rows_ = meaning_of_rows(layout, columns, set.task, options_);
    if (rows_ == RowMeaning::likely_sequences && files_.paths.size() > 1) rows_ = RowMeaning::doubtful_steps;
    columns.rows_are_sequences = rows_ == RowMeaning::sequences || rows_ == RowMeaning::likely_sequences;
    columns.ids_are_file_names = columns.id.empty() && !columns.rows_are_sequences &&
                                 (!files_.is_one_named_file || options_.forecasts || options_.table.static_file ||
                                  (training && training->ids_are_file_names));
    table_.has_id_column = !columns.id.empty();
    set.id_name = columns.ids_are_file_names ? "id" : fmt::to_string(fmt::join(names_of(columns.id), "/"));
    set.channels = channels_of(columns, options_);
    times_.emplace(columns.time, options_);
    scan(lines, layout, choice_, training ? training->decimal : std::nullopt);
  }

  // They are matched to the training table if there is one, and else to the first file.
  ReadOptions options_for_further_files() const {
    ReadOptions further = options_;
    if (further.training_columns) return further;
    further.training_columns = choice_.columns;
    further.table.id = further.table.time = further.table.target = {};
    return further;
  }

  void read_further(const fs::path& path, const ReadOptions& further) {
    TextLines lines(path);
    TableLayout layout = find_layout(lines, further, expected_names(further));
    const std::string first = files_.paths.front().filename().string();
    ColumnChoice choice = options_.training_columns ? choose_columns(layout, further, lines, statics_.names())
                                                    : choose_columns(layout, further, lines, statics_.names(), first);
    std::erase_if(choice.unmatched, [&](const std::string& name) {
      return std::ranges::count(choice_.ignored, folded(name), folded) > 0;
    });
    if (!choice.unmatched.empty() && !options_.training_columns) {
      table_.notes.push_back(
          fmt::format("{}: ignored {}, which {} lacks.", path.filename().string(), listed(choice.unmatched), first));
      choice_.ignored.insert(choice_.ignored.end(), choice.unmatched.begin(), choice.unmatched.end());
    }
    scan(lines, layout, choice, further.training_columns->decimal);
  }

  void scan(TextLines& lines, TableLayout& layout, ColumnChoice& choice, std::optional<char> remembered_mark) {
    NumberParser numbers(layout, choice.columns, options_, remembered_mark, lines);
    for (HeadRow& row : layout.sample) row.text = {};  // it points into text that the scan moves
    const TableFile file{lines,
                         layout,
                         choice.columns,
                         numbers,
                         id_of_file(lines.path()),
                         options_.forecasts || choice_.columns.rows_are_sequences};
    const Index earlier_notes = std::ssize(table_.notes);
    for (std::string& note : notes_on(file, choice)) table_.notes.push_back(std::move(note));
    scan_table(file, options_, *times_, table_);
    if (const std::string& note = numbers.note_on_thousands(); !note.empty())
      table_.notes.push_back(fmt::format("{}: {}", lines.path().filename().string(), note));
    if (numbers.mark() != '\0') choice.columns.decimal = numbers.mark();

    for (std::string& part : form_of(file)) {
      if (std::ranges::count(form_, part) == 0) form_.push_back(std::move(part));
    }
    // Hundreds of files of one make would each say the same.
    constexpr Index kMostFilesWithNotes = 3;
    if (std::ssize(table_.notes) > earlier_notes && ++files_with_notes_ > kMostFilesWithNotes) {
      table_.notes.resize(earlier_notes);
      if (files_with_notes_ == kMostFilesWithNotes + 1)
        table_.notes.push_back(
            fmt::format("{} and later files have such notes too.", lines.path().filename().string()));
    }
  }

  std::optional<std::string> id_of_file(const fs::path& path) {
    if (!choice_.columns.ids_are_file_names) return std::nullopt;
    const auto [entry, is_new] = files_by_id_.emplace(as_it_looks(path.stem().string()), path);
    if (is_new) return entry->first;
    throw InputError(fmt::format("{} and {} would both have the id {}; rename one, or name a column of ids with {}",
                                 entry->second.string(), path.string(), excerpt(entry->first), setting::kId));
  }

  // Each file may number its sequences from 1, and without times nothing would show that they were joined.
  void note_ids_in_several_files() {
    const SequenceSet& set = table_.set;
    if (set.files.size() < 2 || !choice_.columns.time.empty()) return;
    for (const RowRange& sequence : set.sequences) {
      const fs::path& first = set.file_of(set.place_of(sequence, sequence.first));
      const fs::path& last = set.file_of(set.place_of(sequence, sequence.last()));
      if (&first == &last) continue;
      table_.notes.push_back(fmt::format("The id {} is in both {} and {}. The rows of one id are one sequence.",
                                         excerpt(set.ids[sequence.sequence]), first.filename().string(),
                                         last.filename().string()));
      return;
    }
  }

  void note_guess_at_rows() {
    const SequenceSet& set = table_.set;
    const std::string name = set.path.filename().string();
    if (rows_ == RowMeaning::likely_sequences) {
      table_.notes.push_back(fmt::format(
          "{}: each row is read as a sequence, as in the UCR archive. If it is a time step, pass {} row-per-step.",
          name, setting::kLayout));
    }
    if (rows_ == RowMeaning::doubtful_steps &&
        (!table_.has_id_column || std::ssize(set.sequences) == set.lines.size())) {
      table_.notes.push_back(
          fmt::format("{}: each row is read as a time step. If it is a whole sequence, pass {} row-per-sequence.", name,
                      setting::kLayout));
    }
  }

  std::vector<std::string> details() {
    std::vector<std::string> lines;
    if (!options_.training_columns) {
      lines.push_back(describe_columns(choice_.columns, choice_.ignored));
    } else if (!choice_.ignored.empty()) {
      lines.push_back("ignored: " + listed(choice_.ignored));
    }
    for (std::string& part : form_of(table_, choice_.columns)) form_.push_back(std::move(part));
    if (!form_.empty()) lines.push_back(fmt::to_string(fmt::join(form_, ", ")));
    return lines;
  }

  const FileList& files_;
  const ReadOptions& options_;
  StaticTable statics_;
  ColumnChoice choice_;  // of the first file
  RowMeaning rows_ = RowMeaning::steps;
  std::optional<TimeParser> times_;
  ScannedTable table_;
  std::map<std::string, fs::path> files_by_id_;
  std::vector<std::string> form_;
  Index files_with_notes_ = 0;
};

}  // namespace

DataFile read_tables(TextLines& first, const FileList& files, const ReadOptions& options) {
  return TableReader(files, options).read(first);
}

}  // namespace lockstep

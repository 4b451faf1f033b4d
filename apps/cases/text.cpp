#include "apps/cases/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/explanation.hpp"

namespace lockstep::classic {
namespace {

std::string heading(const std::string& title) {
  return fmt::format("\n{}\n{}\n", title, std::string(title.size(), '-'));
}

std::string table_text(const report::Table& table) {
  std::vector<std::vector<std::string>> lines{table.headings};
  for (const report::TableRow& row : table.rows) lines.push_back(row.cells);
  std::vector<std::size_t> widths(table.headings.size());
  for (const std::vector<std::string>& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column)
      widths.at(column) = std::max(widths.at(column), cells[column].size());
  }

  std::string text = heading(table.title);
  for (const std::vector<std::string>& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      text += column < table.columns_of_words ? fmt::format("{:<{}}  ", cells[column], widths[column])
                                              : fmt::format("{:>{}}  ", cells[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text + (table.caption.empty() ? "" : labelled("", table.caption));
}

std::string run_text(const char* title, const std::string& description, const Run& run) {
  return fmt::format("{}{}\n  {}\n{}", heading(title), labelled("", description), run.command,
                     explanation(run.summary));
}

}  // namespace

std::string story_text(const Story& story) {
  std::string text =
      run_text("The mistake", story.mistake, story.before) + run_text("The cure", story.cure, story.after);
  for (const report::Table& table : story.tables) text += table_text(table);
  text += table_text(before_and_after(story)) + heading("Real and modelled");
  for (const std::string& caveat : story.caveats) text += labelled("* ", caveat);
  text += heading("Conclusions");
  for (const std::string& conclusion : story.conclusions) text += labelled("* ", conclusion);
  return text + "\n" + labelled("", story.verdict);
}

}  // namespace lockstep::classic

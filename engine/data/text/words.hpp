// Comparing and quoting the names, ids and labels in a file. All text is UTF-8.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Removes spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);
// Gives the same text for spellings that differ only in the case of Latin or Cyrillic letters, in how a Western accent
// is stored, or in full-width forms.
std::string folded(std::string_view text);
// Gives the same text for spellings that look the same: they differ in the kind or the number of their spaces, in
// characters without width, or in how an accent is stored.
std::string as_it_looks(std::string_view text);
// The trimmed parts of "a, b,c".
std::vector<std::string> split_list(std::string_view list);
// Puts numbers first, by value, and then text, with "run 9" before "run 10".
bool natural_less(std::string_view one, std::string_view other);

// Shortens the text and removes its control characters, for a message.
std::string printable(std::string_view text);
// The same in quotes.
std::string excerpt(std::string_view text);
// "a, b, c", or for many "a, b, c, ..., z".
std::string listed(std::span<const std::string> names);

}  // namespace lockstep

"""`lockstep lab` on files that go wrong in ways that belong to no one lab."""

import unittest

from lesson import stale_references
from student import PAGES, ROOT, StudentTest, edited, solution_of

BODY_LINE = 5


def allreduce_that_does(body: str) -> str:
    return (
        "#include <cstdio>\n#include <cstdlib>\n#include <lockstep_labs.hpp>\n"
        f"void sum(std::span<float> values, lockstep::lab::Peers& peers) {{\n{body}\n}}\n"
        "LOCKSTEP_LAB(allreduce, sum);\n"
    )


class BrokenCode(StudentTest):
    def test_a_compilers_error_is_shown_with_its_line(self) -> None:
        failure = self.failure_of(allreduce_that_does("undeclared();"))
        self.assertEqual(failure["name"], "The file compiles")
        self.assertIn(f"mine.cpp:{BODY_LINE}:", failure["output"])

    def test_a_bad_index_names_the_rank_and_the_line_and_keeps_what_was_printed(self) -> None:
        failure = self.failure_of(allreduce_that_does('std::puts("got here"); values[4 * peers.rank()] = 0;'))
        self.assertIn(f"Rank 1 crashed at line {BODY_LINE}. An index or a range lies outside", failure["message"])
        self.assertTrue(failure["case"].startswith("2 ranks and 4 values"))
        self.assertIn("got here", failure["output"])

    def test_an_endless_loop_is_stopped(self) -> None:
        failure = self.failure_of(allreduce_that_does("for (int turn = 0; turn < peers.size(); ++turn) --turn;"))
        self.assertIn(f"Rank 0 was still running at line {BODY_LINE}", failure["message"])

    def test_leaving_with_success_does_not_pass(self) -> None:
        failure = self.failure_of(allreduce_that_does("std::exit(0);"))
        self.assertIn("ended the program, with status 0", failure["message"])

    def test_what_the_code_prints_cannot_steer_the_terminal(self) -> None:
        (self.folder / "mine.cpp").write_text(allreduce_that_does('std::puts("\\033[2Jcleared \\xff");'))
        shown = self.lab("check", "mine.cpp").stdout
        self.assertIn("| ?[2Jcleared", shown)
        self.assertNotIn("\033", shown)

    def test_code_that_is_wrong_only_in_training_does_not_pass(self) -> None:
        source = edited(solution_of("backward"), "r < y.rows;", "r < y.rows && r < 16;")
        failure = self.failure_of(source)
        self.assertIn("A model trains", failure["name"])
        self.assertRegex(failure["message"], r"At step \d+ the loss is")


class Files(StudentTest):
    def assert_refused(self, message: str, *arguments: str) -> None:
        done = self.lab(*arguments)
        self.assertEqual((done.returncode, done.stdout), (2, ""), done.stderr)
        self.assertIn(message, done.stderr)

    def test_a_file_from_windows_may_have_any_name(self) -> None:
        source = "\ufeff" + allreduce_that_does("values[9] = 0;").replace("\n", "\r\n")
        failure = self.failure_of(source, name="@my lab $(1); é.txt")
        self.assertIn(f"Rank 0 crashed at line {BODY_LINE}.", failure["message"])

    def test_a_file_that_is_no_labs_is_refused(self) -> None:
        (self.folder / "plain.cpp").write_text("int main() {}\n")
        (self.folder / "other.cpp").write_text("LOCKSTEP_LAB(attention, mine);\n")
        (self.folder / "wide.cpp").write_text(allreduce_that_does(""), encoding="utf-16")
        self.assert_refused("has no LOCKSTEP_LAB line", "check", "plain.cpp")
        self.assert_refused('there is no lab "attention"', "check", "other.cpp")
        self.assert_refused("save it as UTF-8", "check", "wide.cpp")
        self.assert_refused("absent.cpp", "check", "absent.cpp")
        self.assert_refused("is not a file", "check", ".")
        self.assert_refused("give the file", "check")

    def test_a_missing_or_unfit_compiler_is_not_the_students_failure(self) -> None:
        self.lab("start", "buckets")
        self.environment["CXX"] = "no-such-compiler"
        self.assert_refused("there is no compiler no-such-compiler", "check", "buckets.cpp")
        self.environment["CXX"] = "false"
        self.assert_refused("false cannot compile even the starter", "check", "buckets.cpp")

    def test_an_unfit_nvcc_skips_the_checks_that_need_it(self) -> None:
        self.environment["CUDACXX"] = "false"
        verdict = self.verdict_on(solution_of("kernel"))
        self.assertEqual((verdict["passed"], verdict["checks_passed"], verdict["checks_skipped"]), (True, 5, 6))
        self.assertIn("false cannot compile even the starter", verdict["checks"][1]["message"])

    def test_work_is_never_overwritten(self) -> None:
        (self.folder / "buckets.cpp").write_text(solution_of("buckets"))
        self.assert_refused("is there already", "start", "buckets")
        self.assert_refused("is not empty", "check", "buckets.cpp", "--out", ".")
        self.assertEqual((self.folder / "buckets.cpp").read_text(), solution_of("buckets"))

    def test_the_pages_links_lead_somewhere(self) -> None:
        self.assertEqual([fault for page in PAGES.glob("*.md") for fault in stale_references(page)], [])

    def test_the_help_and_the_index_list_every_lab(self) -> None:
        labs = [starter.stem for starter in (ROOT / "labs/starters").glob("*.cpp")]
        self.assertEqual(len(labs), 7)
        for lab in labs:
            self.assertIn(f"\n  {lab} ", self.lab("--help").stdout)
            self.assertIn(f"]({lab}.md)", (PAGES / "README.md").read_text(encoding="utf-8"))


if __name__ == "__main__":
    unittest.main()

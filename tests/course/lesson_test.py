"""The check of a lesson must notice each way in which a page goes stale."""

import json
import tempfile
import unittest
from pathlib import Path

from claims import claim_fault
from lesson import failed_commands, incomplete_exercises, stale_references, write_script


class Lesson(unittest.TestCase):
    def faults_of(self, text: str) -> list[str]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_script(folder / "lockstep", ['echo "ran $*"', '[ "$1" != broken ]'])
            (folder / "step.cpp").write_text("void step() {\n  forward();\n  backward();\n}\n")
            page = folder / "page.md"
            page.write_text(f"# Run `it`, now\n\n{text}\n")
            return [*stale_references(page), *failed_commands(page, folder, "env")]

    def test_a_sound_page_passes(self) -> None:
        text = "[up](#run-it-now) [`Session::step`](step.cpp)\n```cpp\nvoid step() {\n// ...\nbackward();\n```\n"
        self.assertEqual(self.faults_of(text + "```text\nbuild/lockstep broken [a](b)\n```"), [])

    def test_quick_flags_go_to_the_commands_they_name(self) -> None:
        block = "```sh\nfor verb in bench case; do mpirun build/lockstep $verb; done | tr '\\n' ,\n```\n"
        comments = "<!-- quick lockstep case: --quick -->\n<!-- expect: ran bench,ran case --quick, -->"
        self.assertEqual(self.faults_of(block + comments), [])

    def test_each_kind_of_fault_is_named(self) -> None:
        for text, fault in {
            "![a picture](gone.png)": "gone.png does not exist",
            "[a section](page.md#gone)": "no such heading",
            "[`Session::ward`](step.cpp)": "does not contain ward",
            "[it](step.cpp)\n```cpp\nupdate();\n```": "no longer has: update();",
            "```sh\nbuild/lockstep broken | cat\nbuild/lockstep\n```": "exit status 1",
            "```sh\nbuild/lockstep bench\n```\n<!-- expect: ring -->": '"ring" is not in',
        }.items():
            with self.subTest(text):
                (found,) = self.faults_of(text)
                self.assertIn(fault, found)

    def test_a_skipped_command_does_not_run(self) -> None:
        self.assertEqual(self.faults_of("<!-- quick lockstep broken: skip -->\n```sh\nbuild/lockstep broken\n```"), [])

    def test_an_exercise_says_what_it_needs_and_is_checked(self) -> None:
        block = "\n\n```sh\n# a comment\ntrue\n```\n"
        for text, faults in {
            f"*Needs one CPU core.*{block}<!-- claim: 1 < 2 -->": [],
            f"*Needs a GPU.\nWithout one, see [this](a.svg).*{block}": [],
            f"*Needs one CPU core.*{block}": ["nothing checks what this shows"],
            f"*Needs a GPU.*{block}": ["nothing says what to study without a GPU"],
            f"*Needs one CPU core.*\n\n## Later{block}<!-- expect: a -->": ["nothing says what this needs"],
        }.items():
            with self.subTest(text), tempfile.TemporaryDirectory() as name:
                page = Path(name, "page.md")
                page.write_text(text)
                self.assertEqual([fault.partition(":")[0] for fault in incomplete_exercises(page)], faults)

    def test_a_false_claim_is_shown_with_its_figures(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for run, ms in {"one": 8, "two": 5}.items():
                (folder / "runs" / run).mkdir(parents=True)
                (folder / "runs" / run / "summary.json").write_text(json.dumps({"step_ms": {"median": ms}}))
            self.assertIsNone(claim_fault('step("two") < step("one") and "fine" in printed', folder, "all fine"))
            self.assertIn("5 and 4", claim_fault('step("two") < step("one") / 2', folder, "") or "")
            self.assertIn("three", claim_fault('step("three") > 0', folder, "") or "")


if __name__ == "__main__":
    unittest.main()

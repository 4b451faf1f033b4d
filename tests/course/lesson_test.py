"""The check of a lesson must notice each way in which a page goes stale."""

import tempfile
import unittest
from pathlib import Path

from lesson import failed_commands, stale_references, write_script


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


if __name__ == "__main__":
    unittest.main()

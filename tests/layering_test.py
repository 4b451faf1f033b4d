"""Checks that layering.py finds the faults that are planted in a small made-up tree, and nothing else."""

import tempfile
import unittest
from pathlib import Path

from layering import LAYERS, find_violations

SOUND_TREE = {f"{layer}/base.hpp": "#include <vector>\n" for layer in LAYERS} | {
    "kernels/gpu/stream.hpp": '#include <cuda_runtime_api.h>\n#include "kernels/base.hpp"\n',
    "engine/read/file.hpp": '#include "engine/base.hpp"\n#include "kernels/base.hpp"\n',
    "engine/feed/loader.hpp": '#include "engine/read/file.hpp"\n',
    "engine/train/step.cpp": '#include "engine/feed/loader.hpp"\nchar c = \'"\'; --left; f(1\'000, --i, "a--b");\n',
    "engine/report/page.cpp": 'auto s = "<b style=\\"--width: 3; --ink: var(--blue)\\">";\n',
    "engine/report/page.css": ":root { --ink: black; }\np { color: var(--ink); }\n",
    "engine/report/page.js": 'style.getPropertyValue("--ink");\n',
    "apps/cli/flags.cpp": '#include "engine/train/step.hpp"\nauto flag = "--batch";\n',
}


def violations_with(planted: dict[str, str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (SOUND_TREE | planted).items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return find_violations(Path(folder))


class Layering(unittest.TestCase):
    def assert_only(self, planted: dict[str, str], *expected: str) -> None:
        violations = violations_with(planted)
        self.assertEqual(len(violations), 1, violations)
        for text in expected:
            self.assertIn(text, violations[0])

    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(violations_with({}), [])

    def test_a_cycle_is_shown_with_its_includes(self) -> None:
        self.assert_only(
            {"engine/read/table.cpp": '\n#include "engine/train/step.hpp"\n'},
            "engine/read -> engine/train",
            "engine/train -> engine/feed",
            "engine/feed -> engine/read",
            "engine/read/table.cpp:2 includes engine/train/step.hpp",
        )

    def test_a_folder_and_its_subfolder_can_form_a_cycle(self) -> None:
        self.assert_only({"kernels/choice.cpp": '#include "kernels/gpu/stream.hpp"\n'}, "kernels -> kernels/gpu")

    def test_every_cycle_is_reported(self) -> None:
        planted = {"kernels/a.cpp": '#include "kernels/gpu/stream.hpp"', "engine/a.cpp": '#include "engine/read/a.hpp"'}
        self.assertEqual(len(violations_with(planted)), 2)

    def test_includes_point_down(self) -> None:
        self.assert_only({"comm/a.cpp": '#include "models/base.hpp"\n'}, "comm/ may not include models/base.hpp")
        self.assert_only({"api/a.cpp": '#include "tests/a.hpp"\n'}, "api/ may not include tests/a.hpp")
        self.assert_only({"comm/a.cpp": '#include "../models/base.hpp"\n'}, "not a path from the project's root")

    def test_cuda_stays_below_the_engine(self) -> None:
        self.assert_only({"models/a.cpp": "#include <cudnn.h>\n"}, "models/a.cpp:1", "CUDA's header cudnn.h")

    def test_flags_are_found_in_strings_and_comments(self) -> None:
        for text in ['f("lower --batch");', "// See --batch.", "/* --batch */", 'f("--batch: too large");']:
            self.assert_only({"kernels/a.cu": "\n" + text}, "kernels/a.cu:2: the flag --batch is spelt out")
        self.assert_only({"engine/a.cpp": 'f(R"(pass\n"--pad-to")");'}, "engine/a.cpp:2: the flag --pad-to")
        self.assert_only({"engine/a.cpp": 'format("--{}", name);'}, "engine/a.cpp:1")


if __name__ == "__main__":
    unittest.main()

"""What the labs' tests share: an empty folder, in which the program that $LOCKSTEP names is run as a student would."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PAGES = ROOT / "docs/course/labs"
LOCKSTEP = Path(os.environ.get("LOCKSTEP", ROOT / "build/lockstep")).resolve()


def solution_of(lab: str) -> str:
    return (ROOT / f"labs/solutions/{lab}.cpp").read_text(encoding="utf-8")


def edited(text: str, old: str, new: str) -> str:
    if text.count(old) != 1:
        raise ValueError(f"this is in the file {text.count(old)} times, and not once: {old}")
    return text.replace(old, new)


class StudentTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = dict(os.environ)

    def run_words(self, *words: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            words,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )

    def lab(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run_words(LOCKSTEP, "lab", *arguments)

    def verdict_on(self, source: str | bytes, *flags: str, name: str = "mine.cpp") -> dict[str, Any]:
        (self.folder / name).write_bytes(source.encode() if isinstance(source, str) else source)
        done = self.lab("check", name, "--json", *flags)
        self.assertIn(done.returncode, (0, 1), done.stderr)
        self.assertTrue(done.stdout, done.stderr)
        verdict: dict[str, Any] = json.loads(done.stdout)
        self.assertEqual(done.returncode, 0 if verdict["passed"] else 1)
        return verdict

    def failure_of(self, source: str | bytes, name: str = "mine.cpp") -> dict[str, str]:
        verdict = self.verdict_on(source, name=name)
        failed: list[dict[str, str]] = [check for check in verdict["checks"] if check["status"] == "failed"]
        self.assertEqual((verdict["passed"], len(failed)), (False, 1), verdict)
        return failed[0]
